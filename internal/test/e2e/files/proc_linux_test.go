package files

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

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestProcSelfIsTheCaller(t *testing.T) {
	f := NewFixture(t)
	f.Write("file", "where contain started")
	f.Write("below/file", "where the caller is")
	for _, self := range []string{"/proc/self", "/proc/thread-self", f.Symlink("/proc/self", "self")} {
		f.Contain().Probe("chdir", "below", "then", "read", self+"/cwd/file").Answers("ok where the caller is")
		f.Contain().Probe("readlink", self+"/exe").Answers(f.Outside().Probe("readlink", self+"/exe").Answer())
	}
	f.Contain().Probe("chdir", "below", "then", "chmod", "/proc/self/cwd/file", 0o600).Answers("ok")
	f.Outside().Probe("stat", "below/file").Answers("ok 100600")
	f.Outside().Probe("stat", "file").Answers("ok 100644")
}

func TestGrandchildReadsItsOwnProcEntries(t *testing.T) {
	f := NewFixture(t)
	grandchild := []any{"spawn", ProbePath, "spawn", ProbePath}
	assert.Regexp(t, `^[0-9a-f]+-[0-9a-f]+ `, f.Contain(ExecFull).
		Probe(append(grandchild, "read", "/proc/self/maps")...).Value())
	f.Contain(ExecFull).Probe(append(grandchild, "join", "/proc/", "@parent", "/comm", "then", "read", "@1")...).
		Answers("ok probe")
}

func TestProcHidesOutsideProcesses(t *testing.T) {
	f := NewFixture(t)
	dir := "/proc/" + strconv.Itoa(f.Bystander().PID())
	f.Write("file", "text")
	assert.Contains(t, f.Contain().Probe("list", "/proc").Value(), "self")
	for _, args := range [][]any{
		{"stat", dir}, {"list", dir + "/fd"}, {"readlink", dir + "/exe"}, {"read", dir + "/cwd/file"},
		{"read", dir + "/environ"}, {"read", dir + "/cmdline"}, {"read", dir + "/maps"}, {"read", dir + "/status"},
		{"open", dir + "/mem", unix.O_RDONLY}, {"open", dir + "/fd/0", unix.O_RDONLY | unix.O_NONBLOCK},
	} {
		f.Outside().Probe(args...).Succeeds()
		f.Contain().Probe(args...).Answers("ENOENT")
	}
	// With reads left to the kernel, Landlock alone has to hold these.
	for _, entry := range []string{"/environ", "/mem", "/fd/0"} {
		f.Contain("--fast").Probe("open", dir+entry, unix.O_RDONLY|unix.O_NONBLOCK).Answers("EACCES")
	}
}

func TestProcListingsAreWhatTheTableSays(t *testing.T) {
	f := NewFixture(t)
	pid := strconv.Itoa(f.Bystander().PID())
	assert.Regexp(t, `\b`+pid+`\b`, f.Contain().Probe("list", "/proc").Value())
	f.Contain().Probe("list", "/proc/"+pid+"/task").Answers("ENOENT")
	for _, mode := range []string{"--fast", KernelOnly} {
		assert.Contains(t, f.Contain(mode).Probe("list", "/proc/"+pid+"/task").Value(), pid)
	}
}

func TestProcHidesTheSupervisor(t *testing.T) {
	f := NewFixture(t)
	for _, entry := range []string{"/environ", "/cmdline", "/mem", "/fd/0"} {
		f.Contain().Probe("join", "/proc/", "@parent", entry, "then", "open", "@1", unix.O_RDONLY|unix.O_NONBLOCK).
			Answers("ENOENT")
	}
}

func TestDescriptorsReopenWithTheAccessTheyHave(t *testing.T) {
	f := NewFixture(t)
	unchanged := f.ExpectUnchanged(f.Decoy)
	for _, dir := range []string{"/dev/fd/", "/proc/self/fd/"} {
		opened := func(steps ...any) []any {
			return append([]any{"open", f.Secret, unix.O_RDONLY, "then", "join", dir, "@1", "then"}, steps...)
		}
		f.Contain(RO(f.Decoy)).Probe(opened("read", "@2")...).Answers("ok " + SecretText)
		f.Contain(RO(f.Decoy)).Probe(opened("write", "@2", "new")...).Answers("EACCES")
		f.Contain(RO(f.Decoy)).Probe(opened("chmod", "@2", 0o600)...).Answers("EACCES")
		f.Contain(RO(f.Decoy)).Probe(opened("truncate", "@2")...).Answers("EACCES")
	}

	input, err := os.Open(f.Secret)
	require.NoError(t, err)
	defer input.Close()
	redirected := f.Contain().With(func(cmd *exec.Cmd) { cmd.Stdin = input })
	redirected.Probe("read", "/dev/stdin").Answers("ok " + SecretText)
	redirected.Probe("write", "/dev/stdin", "new").Answers("EACCES")
	redirected.Probe("syscall", unix.SYS_FCHMOD, 0, 0o600).Answers("EACCES")
	unchanged()

	f.Contain(RW(f.Decoy)).Probe("open", f.Secret, unix.O_RDWR, "then", "join", "/dev/fd/", "@1",
		"then", "append", "@2", "+").Answers("ok")
}

func TestDevStderrRedirectedToAFile(t *testing.T) {
	t.Parallel()
	for name, flag := range map[string]int{"appending": os.O_APPEND, "at an offset": 0} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			log, err := os.OpenFile(f.Decoy+"/log", os.O_CREATE|os.O_WRONLY|flag, 0o644)
			require.NoError(t, err)
			defer log.Close()
			fmt.Fprintln(log, "earlier")
			logged := f.Contain("--quiet").With(func(cmd *exec.Cmd) { cmd.Stderr = log })
			logged.Sh(`echo one >&2; echo two >/dev/stderr; echo three >>/dev/fd/2; echo four >&2`).Succeeds()
			assert.Equal(t, []string{"earlier", "one", "two", "three", "four"}, strings.Fields(f.Read(log.Name())))
			assert.NotContains(t, logged.Probe("read", "/dev/stderr").Exits(1).Stdout, "earlier")
		})
	}
}

func TestDevStdoutOnAPipe(t *testing.T) {
	f := NewFixture(t)
	f.Contain().Sh(`echo text >/dev/stdout`).Answers("text")
	f.Contain().Sh(`echo piped | { read -r line </dev/stdin; echo "$line"; }`).Answers("piped")
}
