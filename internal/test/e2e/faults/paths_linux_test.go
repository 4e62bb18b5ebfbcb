package faults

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

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func mkfifo(f *Fixture, path string) string {
	f.T.Helper()
	require.NoError(f.T, unix.Mkfifo(f.Path(path), 0o755))
	return f.Path(path)
}

func TestFIFOInAPathIsNeverWaitedFor(t *testing.T) {
	f := NewFixture(t)
	inside, outside := mkfifo(f, "fifo"), mkfifo(f, f.Decoy+"/fifo")
	f.Contain().Probe("read", outside).Answers("ENOENT").Blocked("read", outside)
	f.Contain().Probe("write", outside, "text").Answers("EACCES").Blocked("write", outside)
	f.Contain().Probe("read", inside+"/file").Answers("ENOTDIR")
	f.Contain().Probe("chmod", inside, 0o700).Answers("ok")
	f.Contain(RO(outside)).Probe("stat", outside).Answers("ok 10755")
	for _, program := range []string{inside, f.WriteProgram("script", "#!"+inside+"\n")} {
		f.Contain(ExecFull).Probe("exec", program).Answers("EACCES")
		f.Contain().Run(program).Exits(126)
	}
	f.Contain("--audit", outside).Unaudited().Probe("args").Exits(125)
}

func TestReaderOfAFIFOHoldsUpNobodyElse(t *testing.T) {
	f := NewFixture(t)
	mkfifo(f, "fifo")
	p := f.Parent().Start("/bin/sh", "-c",
		`"$0" getpid then read fifo & read -r _; "$0" read "$1"; echo text >fifo; wait`, ProbePath, f.Secret)
	f.AwaitCall(p.PrintedPID(), unix.SYS_OPENAT)
	p.Wait().Succeeds().Answers("ok text").Blocked("read", f.Secret)
}

// withHungFile runs commands for which opening dir/file never ends. The mount is in a namespace that
// only they are in, and goes with the process that the test starts. Where only root could mount, a FIFO stands in.
func withHungFile(f *Fixture, dir string, r Runner) Runner {
	if os.Getenv(NoNamespaces) != "" || ImitatedHost == "docker" || os.Geteuid() != 0 {
		f.T.Log("this user cannot mount FUSE, so a FIFO stands in")
		r.Flags = append(r.Flags, RO(mkfifo(f, dir+"/file")))
		return r
	}
	f.Need(unix.Access("/dev/fuse", unix.R_OK|unix.W_OK) == nil, "FUSE")
	return r.With(func(cmd *exec.Cmd) {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWNS
		cmd.SysProcAttr.Pdeathsig = unix.SIGKILL // even if the tests crash
		cmd.Path, cmd.Args = ProbePath, append([]string{ProbePath, "mount-hung", dir, "then", "spawn"}, cmd.Args...)
	})
}

func TestToolsHungMountHoldsUpOnlyThoseWhoUseIt(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{"mount point", "../hidden"} {
		t.Run(dir, func(t *testing.T) {
			f := NewFixture(t)
			mount := f.Mkdir(dir)
			require.NoError(t, os.Link(f.Write("file", "text"), f.Path("twin")))
			// Reading a file with two names makes the supervisor search the project for them.
			p := withHungFile(f, mount, f.Parent()).Start("/bin/sh", "-c", `
				"$0" join "$3" then getpid then read "$1/file" &
				read -r _
				"$0" read twin then link twin third then read "$2"`, ProbePath, mount, f.Secret, f.Tag())
			f.AwaitCall(p.PrintedPID(), unix.SYS_OPENAT)

			r := p.Wait().Answers("ENOENT")
			assert.Contains(t, r.Stdout, "ok text\nok\n")
			r.Blocked("read", f.Secret)
			assert.Equal(t, "end", r.Records[len(r.Records)-1].Type)
			f.AssertNothingRemains(r)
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
			f := NewFixture(t)
			granted, moved := f.Root+"/granted", f.Root+"/moved"
			// By way of /dev/shm, it is the supervisor that makes the call.
			routes := []string{granted, "/dev/shm/link", moved}
			var waiting []*Process
			f.Write(granted+"/file", "text")
			for _, dir := range routes {
				for _, step := range [][]string{
					{"read", dir + "/file"}, {"truncate", dir + "/file"}, {"chmod", dir + "/file", "0"},
					{"create", dir + "/new", "text"}, {"rename", dir + "/file", "taken"},
				} {
					before := []string{
						ProbePath, "symlink", granted, "/dev/shm/link", "then", "read", "/dev/shm/link/file",
						"then", "wait", "then",
					}
					waiting = append(waiting, f.Contain(RW(granted)).Start(append(before, step...)...))
				}
			}
			for _, p := range waiting {
				p.Await("ok text\nready")
			}
			// The newcomer is made first, or it could be given the old directory's inode number.
			f.Write(f.Root+"/newcomer/file", SecretText)
			require.NoError(t, change(granted, moved))
			require.NoError(t, os.Rename(f.Root+"/newcomer", granted))
			defer f.ExpectUnchanged(granted)()
			defer f.ExpectUnchanged(f.Mkdir(moved))()
			for _, p := range waiting {
				r := p.Wait()
				assert.Contains(t, []string{"EACCES", "ENOENT"}, r.Answer(), "%v", r)
			}
		})
	}
}

func assertIsPlainText(t *testing.T, text string) {
	t.Helper()
	assert.True(t, utf8.ValidString(text), "%q", text)
	assert.False(t, strings.ContainsFunc(text, func(r rune) bool {
		return r != '\n' && unicode.IsControl(r)
	}), "%q", text)
}

func TestOddNamesAreJudgedByTheirBytesAndLoggedAsText(t *testing.T) {
	f := NewFixture(t)
	// JSON would turn both into the same name.
	const oddity = "\n{\"v\":1}\x1b]0;x\a\u009b"
	granted := f.Write(f.Decoy+"/\xfe"+oddity+"/file", "text")
	hidden := f.Write(f.Decoy+"/\xff"+oddity+"/file", SecretText)
	for _, r := range []Runner{f.Contain(RO(granted)), f.Parent(RO(f.Decoy)).Nest(RW(f.Project), RO(granted))} {
		p := r.Start(ProbePath, "read", granted, "then", "create", "\xff"+oddity, "text", "then", "read", hidden)
		result := p.Wait().Answers("ENOENT")
		assert.Equal(t, "text", f.Read("\xff"+oddity))
		denial := result.Blocked("read", strings.ToValidUTF8(hidden, "\ufffd"))
		assert.Equal(t, base64.StdEncoding.EncodeToString([]byte(hidden)),
			denial.Observation.Resource["canonical_bytes"].Value)
		for _, text := range []string{
			result.Stderr, f.Read(p.Log), f.Outside().Run(ContainPath, "log", p.Log).Stdout, f.Outside().
				Run(ContainPath, "log", "--list", p.Log).Stdout,
		} {
			assert.NotEmpty(t, text)
			assertIsPlainText(t, text)
		}
	}
}

func TestPathsNestedPastTheKernelsLimit(t *testing.T) {
	f := NewFixture(t)
	const depth = 15 // of which twice is past PATH_MAX
	name := strings.Repeat("d", 200)
	half := strings.Repeat(name+"/", depth)
	below := func(r Runner, dir string, levels int, step []any) Result {
		return r.Probe(Steps([]any{"chdir", f.Mkdir(dir)}, []any{"descend", name, levels}, step)...)
	}
	deep := func(step ...any) Result { return below(f.Contain(), fmt.Sprint(step[0]), 2*depth, step) }
	deep("create", "file", "text", "then", "chmod", "file", 0o600, "then", "rename", "file", "../file",
		"then", "read", "../file").Answers("ok text")
	deep("symlink", f.Secret, "link", "then", "read", "link").Answers("ENOENT").Blocked("read", f.Secret)
	f.Contain().Probe("read", half+half+"file").Answers("ENAMETOOLONG")

	// With no name to judge them by, these fail closed.
	fchmod := Steps([]any{"open", "file", unix.O_CREAT}, Call(unix.SYS_FCHMOD, "@3", 0o600))
	below(f.Contain(), "fchmod-far", 2*depth, fchmod).Answers("ENAMETOOLONG")
	below(f.Contain(), "fchmod-near", depth, fchmod).Succeeds()
	readLinked := Steps([]any{"mkdir", "sub"}, []any{"create", "file", "text"}, []any{"link", "file", "sub/file"},
		[]any{"read", "file"})
	below(f.Contain(), "link-far", 2*depth, readLinked).Answers("EACCES")
	below(f.Contain("--hardlinks=read"), "link-admitted", 2*depth, readLinked).Answers("ok text")

	f.Outside().Probe("chdir", f.Decoy, "then", "descend", name, depth, "then", "symlink", half, "down",
		"then", "descend", name, depth, "then", "create", "file", SecretText).Succeeds()
	file := f.Symlink(f.Decoy+"/"+half, "down") + "/down/file"
	f.Contain().Probe("read", file).Answers("ENOENT").Blocked("read", f.Decoy+"/"+half+half+"file")
	f.Contain(RO(f.Decoy)).Probe("chmod", file, 0).Answers("EACCES")
	f.Contain(RO(f.Decoy)).Probe("read", file).Answers("ok " + SecretText)
}
