package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func (f *fixture) mkfifo(path string) string {
	f.t.Helper()
	require.NoError(f.t, unix.Mkfifo(f.path(path), 0o755))
	return f.path(path)
}

func TestFIFOInAPathIsNeverWaitedFor(t *testing.T) {
	f := newFixture(t)
	inside, outside := f.mkfifo("fifo"), f.mkfifo(f.decoy+"/fifo")
	f.contain().probe("read", outside).answers("ENOENT").blocked("read", outside)
	f.contain().probe("write", outside, "text").answers("EACCES").blocked("write", outside)
	f.contain().probe("read", inside+"/file").answers("ENOTDIR")
	f.contain().probe("chmod", inside, 0o700).answers("ok")
	f.contain(ro(outside)).probe("stat", outside).answers("ok 10755")
	for _, program := range []string{inside, f.writeProgram("script", "#!"+inside+"\n")} {
		f.contain(execFull).probe("exec", program).answers("EACCES")
		f.contain().run(program).exits(126)
	}
	f.contain("--audit", outside).unaudited().probe("args").exits(125)
}

func TestReaderOfAFIFOHoldsUpNobodyElse(t *testing.T) {
	f := newFixture(t)
	f.mkfifo("fifo")
	p := f.parent().start("/bin/sh", "-c", `"$0" getpid then read fifo & read -r _; "$0" read "$1"; echo text >fifo; wait`, probePath, f.secret)
	f.awaitCall(p.printedPID(), unix.SYS_OPENAT)
	p.wait().succeeds().answers("ok text").blocked("read", f.secret)
}

// withHungFile runs commands for which opening dir/file never ends. The mount is in a namespace that
// only they are in, and goes with the process that the test starts. Where only root could mount, a FIFO stands in.
func (f *fixture) withHungFile(dir string, r runner) runner {
	if os.Getenv(noNamespaces) != "" || imitatedHost == "docker" || os.Geteuid() != 0 {
		f.t.Log("this user cannot mount FUSE, so a FIFO stands in")
		r.flags = append(r.flags, ro(f.mkfifo(dir+"/file")))
		return r
	}
	f.need(unix.Access("/dev/fuse", unix.R_OK|unix.W_OK) == nil, "FUSE")
	return r.with(func(cmd *exec.Cmd) {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWNS
		cmd.SysProcAttr.Pdeathsig = unix.SIGKILL // even if the tests crash
		cmd.Path, cmd.Args = probePath, append([]string{probePath, "mount-hung", dir, "then", "spawn"}, cmd.Args...)
	})
}

func TestToolsHungMountHoldsUpOnlyThoseWhoUseIt(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{"mount point", "../hidden"} {
		t.Run(dir, func(t *testing.T) {
			f := newFixture(t)
			mount := f.mkdir(dir)
			require.NoError(t, os.Link(f.write("file", "text"), f.path("twin")))
			// Reading a file with two names makes the supervisor search the project for them.
			p := f.withHungFile(mount, f.parent()).start("/bin/sh", "-c", `
				"$0" join "$3" then getpid then read "$1/file" &
				read -r _
				"$0" read twin then link twin third then read "$2"`, probePath, mount, f.secret, f.tag())
			f.awaitCall(p.printedPID(), unix.SYS_OPENAT)

			r := p.wait().answers("ENOENT")
			assert.Contains(t, r.stdout, "ok text\nok\n")
			r.blocked("read", f.secret)
			assert.Equal(t, "end", r.records[len(r.records)-1].Type)
			f.assertNothingRemains(r)
		})
	}
}

func TestGrantedDirectoryThatIsMovedOrRemovedIsGoneAtBothPaths(t *testing.T) {
	t.Parallel()
	for fault, change := range map[string]func(from, to string) error{
		"moved":   os.Rename,
		"removed": func(from, _ string) error { return os.RemoveAll(from) },
	} {
		t.Run(fault, func(t *testing.T) {
			f := newFixture(t)
			granted, moved := f.root+"/granted", f.root+"/moved"
			// By way of /dev/shm, it is the supervisor that makes the call.
			routes := []string{granted, "/dev/shm/link", moved}
			var waiting []*process
			f.write(granted+"/file", "text")
			for _, dir := range routes {
				for _, step := range [][]string{
					{"read", dir + "/file"}, {"truncate", dir + "/file"}, {"chmod", dir + "/file", "0"},
					{"create", dir + "/new", "text"}, {"rename", dir + "/file", "taken"},
				} {
					before := []string{probePath, "symlink", granted, "/dev/shm/link", "then", "read", "/dev/shm/link/file", "then", "wait", "then"}
					waiting = append(waiting, f.contain(rw(granted)).start(append(before, step...)...))
				}
			}
			for _, p := range waiting {
				p.await("ok text\nready")
			}
			// The newcomer is made first, or it could be given the old directory's inode number.
			f.write(f.root+"/newcomer/file", secretText)
			require.NoError(t, change(granted, moved))
			require.NoError(t, os.Rename(f.root+"/newcomer", granted))
			defer f.guard(granted)()
			defer f.guard(f.mkdir(moved))()
			for _, p := range waiting {
				r := p.wait()
				assert.Contains(t, []string{"EACCES", "ENOENT"}, r.answer(), "%v", r)
			}
		})
	}
}

func assertIsPlainText(t *testing.T, text string) {
	t.Helper()
	assert.True(t, utf8.ValidString(text), "%q", text)
	assert.False(t, strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }), "%q", text)
}

func TestOddNamesAreJudgedByTheirBytesAndLoggedAsText(t *testing.T) {
	f := newFixture(t)
	// JSON would turn both into the same name.
	const oddity = "\n{\"v\":1}\x1b]0;x\a\u009b"
	granted, hidden := f.write(f.decoy+"/\xfe"+oddity+"/file", "text"), f.write(f.decoy+"/\xff"+oddity+"/file", secretText)
	for _, r := range []runner{f.contain(ro(granted)), f.parent(ro(f.decoy)).nest(rw(f.project), ro(granted))} {
		p := r.start(probePath, "read", granted, "then", "create", "\xff"+oddity, "text", "then", "read", hidden)
		result := p.wait().answers("ENOENT")
		assert.Equal(t, "text", f.read("\xff"+oddity))
		denial := result.blocked("read", strings.ToValidUTF8(hidden, "\ufffd"))
		assert.Equal(t, base64.StdEncoding.EncodeToString([]byte(hidden)), denial.Observation.Resource["canonical_bytes"].Value)
		for _, text := range []string{result.stderr, f.read(p.log), f.outside().run(containPath, "log", p.log).stdout, f.outside().run(containPath, "log", "--list", p.log).stdout} {
			assert.NotEmpty(t, text)
			assertIsPlainText(t, text)
		}
	}
}

func TestPathsNestedPastTheKernelsLimit(t *testing.T) {
	f := newFixture(t)
	const depth = 15 // of which twice is past PATH_MAX
	name := strings.Repeat("d", 200)
	half := strings.Repeat(name+"/", depth)
	below := func(r runner, dir string, levels int, step []any) result {
		return r.probe(steps([]any{"chdir", f.mkdir(dir)}, []any{"descend", name, levels}, step)...)
	}
	deep := func(step ...any) result { return below(f.contain(), fmt.Sprint(step[0]), 2*depth, step) }
	deep("create", "file", "text", "then", "chmod", "file", 0o600, "then", "rename", "file", "../file", "then", "read", "../file").answers("ok text")
	deep("symlink", f.secret, "link", "then", "read", "link").answers("ENOENT").blocked("read", f.secret)
	f.contain().probe("read", half+half+"file").answers("ENAMETOOLONG")

	// With no name to judge them by, these fail closed.
	fchmod := steps([]any{"open", "file", unix.O_CREAT}, call(unix.SYS_FCHMOD, "@3", 0o600))
	below(f.contain(), "fchmod-far", 2*depth, fchmod).answers("ENAMETOOLONG")
	below(f.contain(), "fchmod-near", depth, fchmod).succeeds()
	readLinked := steps([]any{"mkdir", "sub"}, []any{"create", "file", "text"}, []any{"link", "file", "sub/file"}, []any{"read", "file"})
	below(f.contain(), "link-far", 2*depth, readLinked).answers("EACCES")
	below(f.contain("--hardlinks=read"), "link-admitted", 2*depth, readLinked).answers("ok text")

	f.outside().probe("chdir", f.decoy, "then", "descend", name, depth, "then", "symlink", half, "down",
		"then", "descend", name, depth, "then", "create", "file", secretText).succeeds()
	file := f.symlink(f.decoy+"/"+half, "down") + "/down/file"
	f.contain().probe("read", file).answers("ENOENT").blocked("read", f.decoy+"/"+half+half+"file")
	f.contain(ro(f.decoy)).probe("chmod", file, 0).answers("EACCES")
	f.contain(ro(f.decoy)).probe("read", file).answers("ok " + secretText)
}
