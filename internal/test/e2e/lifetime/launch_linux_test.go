package lifetime

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestArgumentsArriveUnchanged(t *testing.T) {
	f := NewFixture(t)
	args := []string{
		"a b", "$HOME", "", "--grant", "--", "*", "'\"\\", "two\nlines", "\xff", strings.Repeat("x", 100_000),
	}
	f.Contain().Run(append([]string{ProbePath, "args"}, args...)...).Answers(fmt.Sprintf("ok %q", args))
	f.Contain().Run("sh", "-c", `echo "$0"`).Answers("sh")
	f.Outside().Run(ContainPath, "run", "-g", "fs:ro:.", "--", ProbePath, "args", "-q").Answers(`ok ["-q"]`)
}

func TestStandardStreamsArriveUnchanged(t *testing.T) {
	f := NewFixture(t)
	r := f.Contain().With(func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader("in\n") }).
		Sh(`read -r line; printf '%s\000out' "$line"; printf err >&2`).Succeeds().Prints("in\x00out")
	assert.Equal(t, "err", r.Stderr)
}

func TestExitStatusIsTheCommands(t *testing.T) {
	f := NewFixture(t)
	for _, status := range []int{0, 1, 42, 125, 255} {
		f.Contain().Sh(fmt.Sprint("exit ", status)).Exits(status)
	}
	f.Contain().Sh(`kill -TERM $$`).Exits(128 + int(unix.SIGTERM))
	f.Contain().Sh(`kill -KILL $$`).Exits(128 + int(unix.SIGKILL))
}

func TestCommandThatCannotStart(t *testing.T) {
	f := NewFixture(t)
	for command, status := range map[string]int{
		"no-such-command":                 127,
		"./no-such-file":                  127,
		f.Write("not-executable", "text"): 126,
		f.Mkdir("directory"):              126,
	} {
		r := f.Contain().Run(command).Exits(status).Prints("")
		assert.Contains(t, r.Stderr, filepath.Base(command))
	}
}

func TestScriptStartsWithNoExecFacet(t *testing.T) {
	f := NewFixture(t)
	f.Contain().Run(f.WriteProgram(f.Decoy+"/script", "#!/bin/sh\necho \"ran $1\"\n"), "it").Answers("ran it")
}

func TestBadRequestStopsBeforeAnythingRuns(t *testing.T) {
	f := NewFixture(t)
	for _, bad := range []struct {
		flags []string
		cause string
	}{
		{[]string{"--grant", "fs:rx:/"}, "fs:rx"},
		{[]string{"--grant", "disk:on"}, "disk"},
		{[]string{"--grant", "unknown:on"}, "unknown"},
		{[]string{RO(f.Root + "/absent")}, "absent"},
		{[]string{"--audit", f.Root + "/absent/log"}, "absent/log"},
		{[]string{"--audit", f.Decoy}, "decoy"},
		{[]string{"-C", f.Root + "/absent"}, "absent"},
		{[]string{"--hardlinks", "sometimes"}, "sometimes"},
		{[]string{"--no-such-flag"}, "no-such-flag"},
	} {
		r := f.Contain(bad.flags...).Unaudited().Probe("create", "ran", "").Exits(125).Prints("")
		assert.Contains(t, r.Stderr, bad.cause)
		assert.NoFileExists(t, f.Path("ran"))
	}
	f.Contain().Run().Exits(125)
}

func TestKernelWithoutLandlockStopsTheLaunch(t *testing.T) {
	f := NewFixture(t)
	// A kernel gives the first if it was built without Landlock, and the second if it was booted without it.
	for _, errno := range []unix.Errno{unix.ENOSYS, unix.EOPNOTSUPP} {
		r := f.Outside().Probe("disable", unix.SYS_LANDLOCK_CREATE_RULESET, int(errno), "then",
			"exec", ContainPath, RW(f.Project), "--", ProbePath, "create", "ran", "").Exits(125)
		assert.Contains(t, r.Stderr, "Landlock")
		assert.NoFileExists(t, f.Path("ran"))
	}
}

func TestSignalsReachTheCommand(t *testing.T) {
	t.Parallel()
	for _, signal := range []unix.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH,
	} {
		t.Run(unix.SignalName(signal), func(t *testing.T) {
			f := NewFixture(t)
			p := f.Contain().Start(ProbePath, "catch", unix.SignalName(signal), "0s", "7").Await("ready")
			require.NoError(t, p.Cmd.Process.Signal(signal))
			p.Wait().Answers("ok caught 1").Exits(7)
		})
	}
}

func TestInterruptedCommandMayCleanUp(t *testing.T) {
	f := NewFixture(t)
	p := f.Contain().Start(ProbePath, "catch", "SIGINT", "1s", "3").Await("ready")
	// A terminal sends Ctrl-C to the whole foreground group.
	require.NoError(t, unix.Kill(-p.PID(), unix.SIGINT))
	p.Wait().Answers("ok caught 1").Exits(3)
}

func TestEnvironmentIsScrubbed(t *testing.T) {
	f := NewFixture(t)
	kept := []string{
		"USER=u", "LOGNAME=u", "SHELL=/bin/sh", "TERM=dumb", "COLORTERM=x", "NO_COLOR=1", "LC_TIME=C", "TZ=UTC",
	}
	r := f.Contain("--env", "PASSED", "-e", "SET=a=b, c", "--env", "EMPTY=", "--env", "UNSET", "--env", "LANG=POSIX").
		Env(kept...).Env("PASSED=through", "TOKEN=decoy", "SSH_AUTH_SOCK=decoy", "LD_LIBRARY_PATH=decoy").
		Probe("env")
	var got map[string]string
	require.NoError(t, json.Unmarshal([]byte(r.Value()), &got))

	var specs []string
	require.NoError(t, json.Unmarshal([]byte(got["CONTAIN_GRANT"]), &specs))
	assert.Contains(t, specs, "fs:rw:"+f.Project)
	assert.Contains(t, specs, "fs:rw:"+got["TMPDIR"])

	want := map[string]string{
		"PATH": SystemPath, "HOME": f.Home, "LANG": "POSIX", "PASSED": "through", "SET": "a=b, c", "EMPTY": "",
		"TMPDIR": got["TMPDIR"], "TMUX_TMPDIR": got["TMPDIR"], "TMPPREFIX": got["TMPDIR"] + "/zsh",
		"CONTAIN_GRANT": got["CONTAIN_GRANT"],
	}
	for _, variable := range kept {
		name, value, _ := strings.Cut(variable, "=")
		want[name] = value
	}
	assert.Equal(t, want, got)
}

func TestWorkingDirectory(t *testing.T) {
	f := NewFixture(t)
	assert.Empty(t, f.Contain().Probe("getcwd").Answers("ok "+f.Project).Stderr)
	f.Contain("-C", f.Mkdir("below")).Probe("getcwd").Answers("ok " + f.Path("below"))

	inDecoy := f.Contain().With(func(cmd *exec.Cmd) { cmd.Dir = f.Decoy })
	assert.Contains(t, inDecoy.Probe("getcwd").Answers("ok "+f.Decoy).Stderr, "-C")
	inDecoy.Probe("read", "secret").Answers("ENOENT")
	inDecoy.Probe("list", ".").Exits(1)
}

func TestTemporaryDirectoryIsPrivate(t *testing.T) {
	f := NewFixture(t)
	first := f.Contain().Start("/bin/sh", "-c", `echo text >"$TMPDIR/file" && echo "$TMPDIR" ready && read -r line`).
		Await("ready\n")
	dir := strings.Fields(first.Stdout.String())[0]
	assert.Equal(t, "text\n", f.Read(dir+"/file"))
	f.Outside().Probe("stat", dir).Answers("ok 40700")
	f.Contain().Probe("read", dir+"/file").Answers("ENOENT")
	f.Contain().Probe("getenv", "TMPDIR", "then", "list", "@1").Answers("ok []")
	first.Wait()
	assert.NoDirExists(t, dir)

	f.Contain().Probe("create", f.Root+"/tmp/file", "text").Answers("EACCES")
	f.Contain().Probe("open", "/tmp", unix.O_TMPFILE|unix.O_RDWR).Succeeds()
	f.Outside().Probe("list", f.Root+"/tmp").Answers("ok []")
	f.Outside().Probe("list", f.Project).Answers("ok []")
}

func TestTemporaryDirectoryIsRemovedWhateverItHolds(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Decoy)()
	r := f.Contain().Probe("getenv", "TMPDIR", "then", "chdir", "@1", "then", "symlink", f.Decoy, "link",
		"then", "mkdir", "locked",
		"then", "create", "locked/file", "text", "then", "chmod", "locked", 0, "then", "getcwd")
	assert.NoDirExists(t, r.Value())
}

func TestSharedMemoryIsPrivate(t *testing.T) {
	f := NewFixture(t)
	hosts := "/dev/shm/" + filepath.Base(f.Root)
	f.Need(os.WriteFile(hosts, []byte(SecretText), 0o600) == nil, "a writable /dev/shm")
	defer os.Remove(hosts)
	defer f.ExpectUnchanged(hosts)()
	own := hosts + "-own"

	f.Contain().Probe("read", hosts).Answers("ENOENT")
	f.Contain().Probe("unlink", hosts).Exits(1)
	f.Contain().Probe("create", hosts, "inside", "then", "read", hosts).Answers("ok inside")
	f.Contain().Probe(Call(unix.SYS_STATFS, "str:/dev/shm", "buf")...).Succeeds()

	first := f.Contain().Start(ProbePath, "create", own+"0", "text", "then", "link", own+"0", own,
		"then", "unlink", own+"0",
		"then", "wait", "then", "stat", own, "then", "read", own).Await("ready")
	assert.NoFileExists(t, own)
	f.Contain().Probe("read", own).Answers("ENOENT")
	first.Wait().Answers("ok text")
}

func TestSystemProfileIsReadOnlyAndNarrow(t *testing.T) {
	f := NewFixture(t)
	r := f.Contain().Probe("write", "/dev/null", "x", "then", "open", "/dev/zero", unix.O_RDONLY, "then",
		"open", "/dev/urandom", unix.O_RDONLY, "then", "stat", "/bin/sh",
		"then", "open", ContainPath, unix.O_RDONLY).Succeeds()
	require.NotEmpty(t, r.Records)
	for _, facet := range r.Records[0].Grant {
		assert.NotRegexp(t, `^fs:r[ow]:(/|/etc|/dev|/sys|/tmp|/var|/run|/home|/root)$`, facet.Spec)
		assert.NotRegexp(t, `^fs:rw:/(usr|bin|lib|etc|sys)`, facet.Spec)
		assert.NotRegexp(t, `^(exec|net|pty):`, facet.Spec)
	}
}

func TestBareLeavesOutTheSystemProfile(t *testing.T) {
	f := NewFixture(t)
	f.Contain("--bare").Probe("create", "file", "text", "then", "read", "file").Answers("ok text")
	f.Contain("--bare").Probe("getenv", "TMPDIR", "then", "chdir", "@1", "then", "create", "file", "text").Answers("ok")
	f.Contain("--bare").Probe("open", "/bin/sh", unix.O_RDONLY).Answers("ENOENT")
	f.Contain("--bare").Probe("write", "/dev/null", "x").Answers("EACCES")
	f.Contain().Probe("open", "/bin/sh", unix.O_RDONLY).Succeeds()
}

func TestFastWithNoViewLeavesReadsToTheKernel(t *testing.T) {
	f := NewFixture(t)
	r := f.Contain(Fast, NoView).Probe("read", f.Secret).Answers("EACCES")
	assert.Empty(t, r.Decisions("", f.Secret))
	f.Contain(Fast, NoView).Probe("list", f.Decoy).Answers("EACCES")
	f.Contain(Fast, NoView).Probe(Call(unix.SYS_FACCESSAT, unix.AT_FDCWD, "str:"+f.Secret, unix.R_OK)...).
		Answers("ENOENT")
	f.Contain(Fast, NoView, RO(f.Decoy)).Probe("read", f.Secret).Answers("ok " + SecretText)
	f.Contain(Fast, NoView).Probe("create", "file", "text", "then", "chmod", "file", 0o600, "then", "read", "file").
		Answers("ok text")
}

func TestDryRunShowsTheGrantAndRunsNothing(t *testing.T) {
	f := NewFixture(t)
	r := f.Contain("--dry-run", ExecFull).Unaudited().Probe("create", "ran", "").Succeeds()
	assert.NoFileExists(t, f.Path("ran"))
	for _, word := range []string{
		"Projects/app", "exec:full", "system", "/dev/null", "metadataWrite", "kernel", "authorizer",
	} {
		assert.Contains(t, r.Stdout+r.Stderr, word)
	}
	f.Outside().Probe("list", f.Root+"/tmp").Answers("ok []")
}

func TestBinaryIsStatic(t *testing.T) {
	t.Parallel()
	binary, err := elf.Open(ContainPath)
	require.NoError(t, err)
	defer binary.Close()
	for _, segment := range binary.Progs {
		assert.NotEqual(t, elf.PT_INTERP, segment.Type)
	}
}
