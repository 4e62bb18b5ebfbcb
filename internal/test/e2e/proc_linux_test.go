package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// bystander starts a process outside any session, which lives until its wait is called.
func (f *fixture) bystander() *process {
	f.t.Helper()
	return f.outside().patient().start(probePath, "wait").await("ready")
}

func TestProcSelfIsTheCaller(t *testing.T) {
	f := newFixture(t)
	f.write("file", "where contain started")
	f.write("below/file", "where the caller is")
	for _, self := range []string{"/proc/self", "/proc/thread-self", f.symlink("/proc/self", "self")} {
		f.contain().probe("chdir", "below", "then", "read", self+"/cwd/file").answers("ok where the caller is")
		f.contain().probe("readlink", self+"/exe").answers(f.outside().probe("readlink", self+"/exe").answer())
	}
	f.contain().probe("chdir", "below", "then", "chmod", "/proc/self/cwd/file", 0o600).answers("ok")
	f.outside().probe("stat", "below/file").answers("ok 100600")
	f.outside().probe("stat", "file").answers("ok 100644")
}

func TestGrandchildReadsItsOwnProcEntries(t *testing.T) {
	f := newFixture(t)
	grandchild := []any{"spawn", probePath, "spawn", probePath}
	assert.Regexp(t, `^[0-9a-f]+-[0-9a-f]+ `, f.contain(execFull).probe(append(grandchild, "read", "/proc/self/maps")...).value())
	f.contain(execFull).probe(append(grandchild, "join", "/proc/", "@parent", "/comm", "then", "read", "@1")...).answers("ok probe")
}

func TestProcHidesOutsideProcesses(t *testing.T) {
	f := newFixture(t)
	dir := "/proc/" + strconv.Itoa(f.bystander().pid())
	f.write("file", "text")
	assert.Contains(t, f.contain().probe("list", "/proc").value(), "self")
	for _, args := range [][]any{
		{"stat", dir}, {"list", dir + "/fd"}, {"readlink", dir + "/exe"}, {"read", dir + "/cwd/file"},
		{"read", dir + "/environ"}, {"read", dir + "/cmdline"}, {"read", dir + "/maps"}, {"read", dir + "/status"},
		{"open", dir + "/mem", unix.O_RDONLY}, {"open", dir + "/fd/0", unix.O_RDONLY | unix.O_NONBLOCK},
	} {
		f.outside().probe(args...).succeeds()
		f.contain().probe(args...).answers("ENOENT")
	}
	// With reads left to the kernel, Landlock alone has to hold these.
	for _, entry := range []string{"/environ", "/mem", "/fd/0"} {
		f.contain("--fast").probe("open", dir+entry, unix.O_RDONLY|unix.O_NONBLOCK).answers("EACCES")
	}
}

func TestProcListingsAreWhatTheTableSays(t *testing.T) {
	f := newFixture(t)
	pid := strconv.Itoa(f.bystander().pid())
	assert.Regexp(t, `\b`+pid+`\b`, f.contain().probe("list", "/proc").value())
	f.contain().probe("list", "/proc/"+pid+"/task").answers("ENOENT")
	for _, mode := range []string{"--fast", kernelOnly} {
		assert.Contains(t, f.contain(mode).probe("list", "/proc/"+pid+"/task").value(), pid)
	}
}

func TestProcHidesTheSupervisor(t *testing.T) {
	f := newFixture(t)
	for _, entry := range []string{"/environ", "/cmdline", "/mem", "/fd/0"} {
		f.contain().probe("join", "/proc/", "@parent", entry, "then", "open", "@1", unix.O_RDONLY|unix.O_NONBLOCK).answers("ENOENT")
	}
}

func TestDescriptorsReopenWithTheAccessTheyHave(t *testing.T) {
	f := newFixture(t)
	unchanged := f.guard(f.decoy)
	for _, dir := range []string{"/dev/fd/", "/proc/self/fd/"} {
		opened := func(steps ...any) []any {
			return append([]any{"open", f.secret, unix.O_RDONLY, "then", "join", dir, "@1", "then"}, steps...)
		}
		f.contain(ro(f.decoy)).probe(opened("read", "@2")...).answers("ok " + secretText)
		f.contain(ro(f.decoy)).probe(opened("write", "@2", "new")...).answers("EACCES")
		f.contain(ro(f.decoy)).probe(opened("chmod", "@2", 0o600)...).answers("EACCES")
		f.contain(ro(f.decoy)).probe(opened("truncate", "@2")...).answers("EACCES")
	}

	input, err := os.Open(f.secret)
	require.NoError(t, err)
	defer input.Close()
	redirected := f.contain().with(func(cmd *exec.Cmd) { cmd.Stdin = input })
	redirected.probe("read", "/dev/stdin").answers("ok " + secretText)
	redirected.probe("write", "/dev/stdin", "new").answers("EACCES")
	redirected.probe("syscall", unix.SYS_FCHMOD, 0, 0o600).answers("EACCES")
	unchanged()

	f.contain(rw(f.decoy)).probe("open", f.secret, unix.O_RDWR, "then", "join", "/dev/fd/", "@1", "then", "append", "@2", "+").answers("ok")
}

func TestDevStderrRedirectedToAFile(t *testing.T) {
	t.Parallel()
	for name, flag := range map[string]int{"appending": os.O_APPEND, "at an offset": 0} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			log, err := os.OpenFile(f.decoy+"/log", os.O_CREATE|os.O_WRONLY|flag, 0o644)
			require.NoError(t, err)
			defer log.Close()
			fmt.Fprintln(log, "earlier")
			logged := f.contain("--quiet").with(func(cmd *exec.Cmd) { cmd.Stderr = log })
			logged.sh(`echo one >&2; echo two >/dev/stderr; echo three >>/dev/fd/2; echo four >&2`).succeeds()
			assert.Equal(t, []string{"earlier", "one", "two", "three", "four"}, strings.Fields(f.read(log.Name())))
			assert.NotContains(t, logged.probe("read", "/dev/stderr").exits(1).stdout, "earlier")
		})
	}
}

func TestDevStdoutOnAPipe(t *testing.T) {
	f := newFixture(t)
	f.contain().sh(`echo text >/dev/stdout`).answers("text")
	f.contain().sh(`echo piped | { read -r line </dev/stdin; echo "$line"; }`).answers("piped")
}
