package e2e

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
)

func TestArgumentsArriveUnchanged(t *testing.T) {
	f := newFixture(t)
	args := []string{"a b", "$HOME", "", "--grant", "--", "*", "'\"\\", "two\nlines", "\xff", strings.Repeat("x", 100_000)}
	f.contain().run(append([]string{probePath, "args"}, args...)...).answers(fmt.Sprintf("ok %q", args))
	f.contain().run("sh", "-c", `echo "$0"`).answers("sh")
	f.outside().run(containPath, "run", "-g", "fs:ro:.", "--", probePath, "args", "-q").answers(`ok ["-q"]`)
}

func TestStandardStreamsArriveUnchanged(t *testing.T) {
	f := newFixture(t)
	r := f.contain().with(func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader("in\n") }).
		sh(`read -r line; printf '%s\000out' "$line"; printf err >&2`).succeeds().prints("in\x00out")
	assert.Equal(t, "err", r.stderr)
}

func TestExitStatusIsTheCommands(t *testing.T) {
	f := newFixture(t)
	for _, status := range []int{0, 1, 42, 125, 255} {
		f.contain().sh(fmt.Sprint("exit ", status)).exits(status)
	}
	f.contain().sh(`kill -TERM $$`).exits(128 + int(unix.SIGTERM))
	f.contain().sh(`kill -KILL $$`).exits(128 + int(unix.SIGKILL))
}

func TestCommandThatCannotStart(t *testing.T) {
	f := newFixture(t)
	for command, status := range map[string]int{
		"no-such-command":                 127,
		"./no-such-file":                  127,
		f.write("not-executable", "text"): 126,
		f.mkdir("directory"):              126,
	} {
		r := f.contain().run(command).exits(status).prints("")
		assert.Contains(t, r.stderr, filepath.Base(command))
	}
}

func TestScriptStartsWithNoExecFacet(t *testing.T) {
	f := newFixture(t)
	f.contain().run(f.writeProgram(f.decoy+"/script", "#!/bin/sh\necho \"ran $1\"\n"), "it").answers("ran it")
}

func TestBadRequestStopsBeforeAnythingRuns(t *testing.T) {
	f := newFixture(t)
	for _, bad := range []struct {
		flags []string
		cause string
	}{
		{[]string{"--grant", "fs:rx:/"}, "fs:rx"},
		{[]string{"--grant", "disk:on"}, "disk"},
		{[]string{"--grant", "unknown:on"}, "unknown"},
		{[]string{ro(f.root + "/absent")}, "absent"},
		{[]string{"--audit", f.root + "/absent/log"}, "absent/log"},
		{[]string{"--audit", f.decoy}, "decoy"},
		{[]string{"-C", f.root + "/absent"}, "absent"},
		{[]string{"--hardlinks", "sometimes"}, "sometimes"},
		{[]string{"--no-such-flag"}, "no-such-flag"},
	} {
		r := f.contain(bad.flags...).unaudited().probe("create", "ran", "").exits(125).prints("")
		assert.Contains(t, r.stderr, bad.cause)
		assert.NoFileExists(t, f.path("ran"))
	}
	f.contain().run().exits(125)
}

func TestKernelWithoutLandlockStopsTheLaunch(t *testing.T) {
	f := newFixture(t)
	// A kernel gives the first if it was built without Landlock, and the second if it was booted without it.
	for _, errno := range []unix.Errno{unix.ENOSYS, unix.EOPNOTSUPP} {
		r := f.outside().probe("disable", unix.SYS_LANDLOCK_CREATE_RULESET, int(errno), "then",
			"exec", containPath, rw(f.project), "--", probePath, "create", "ran", "").exits(125)
		assert.Contains(t, r.stderr, "Landlock")
		assert.NoFileExists(t, f.path("ran"))
	}
}

func TestSignalsReachTheCommand(t *testing.T) {
	t.Parallel()
	for _, signal := range []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH} {
		t.Run(unix.SignalName(signal), func(t *testing.T) {
			f := newFixture(t)
			p := f.contain().start(probePath, "catch", unix.SignalName(signal), "0s", "7").await("ready")
			require.NoError(t, p.cmd.Process.Signal(signal))
			p.wait().answers("ok caught 1").exits(7)
		})
	}
}

func TestInterruptedCommandMayCleanUp(t *testing.T) {
	f := newFixture(t)
	p := f.contain().start(probePath, "catch", "SIGINT", "1s", "3").await("ready")
	// A terminal sends Ctrl-C to the whole foreground group.
	require.NoError(t, unix.Kill(-p.pid(), unix.SIGINT))
	p.wait().answers("ok caught 1").exits(3)
}

func TestEnvironmentIsScrubbed(t *testing.T) {
	f := newFixture(t)
	kept := []string{"USER=u", "LOGNAME=u", "SHELL=/bin/sh", "TERM=dumb", "COLORTERM=x", "NO_COLOR=1", "LC_TIME=C", "TZ=UTC"}
	r := f.contain("--env", "PASSED", "-e", "SET=a=b, c", "--env", "EMPTY=", "--env", "UNSET", "--env", "LANG=POSIX").
		env(kept...).env("PASSED=through", "TOKEN=decoy", "SSH_AUTH_SOCK=decoy", "LD_LIBRARY_PATH=decoy").
		probe("env")
	var got map[string]string
	require.NoError(t, json.Unmarshal([]byte(r.value()), &got))

	var specs []string
	require.NoError(t, json.Unmarshal([]byte(got["CONTAIN_GRANT"]), &specs))
	assert.Contains(t, specs, "fs:rw:"+f.project)
	assert.Contains(t, specs, "fs:rw:"+got["TMPDIR"])

	want := map[string]string{
		"PATH": systemPath, "HOME": f.home, "LANG": "POSIX", "PASSED": "through", "SET": "a=b, c", "EMPTY": "",
		"TMPDIR": got["TMPDIR"], "TMUX_TMPDIR": got["TMPDIR"], "TMPPREFIX": got["TMPDIR"] + "/zsh", "CONTAIN_GRANT": got["CONTAIN_GRANT"],
	}
	for _, variable := range kept {
		name, value, _ := strings.Cut(variable, "=")
		want[name] = value
	}
	assert.Equal(t, want, got)
}

func TestWorkingDirectory(t *testing.T) {
	f := newFixture(t)
	assert.Empty(t, f.contain().probe("getcwd").answers("ok "+f.project).stderr)
	f.contain("-C", f.mkdir("below")).probe("getcwd").answers("ok " + f.path("below"))

	inDecoy := f.contain().with(func(cmd *exec.Cmd) { cmd.Dir = f.decoy })
	assert.Contains(t, inDecoy.probe("getcwd").answers("ok "+f.decoy).stderr, "-C")
	inDecoy.probe("read", "secret").answers("ENOENT")
	inDecoy.probe("list", ".").exits(1)
}

func TestTemporaryDirectoryIsPrivate(t *testing.T) {
	f := newFixture(t)
	first := f.contain().start("/bin/sh", "-c", `echo text >"$TMPDIR/file" && echo "$TMPDIR" ready && read -r line`).await("ready\n")
	dir := strings.Fields(first.stdout.String())[0]
	assert.Equal(t, "text\n", f.read(dir+"/file"))
	f.outside().probe("stat", dir).answers("ok 40700")
	f.contain().probe("read", dir+"/file").answers("ENOENT")
	f.contain().probe("getenv", "TMPDIR", "then", "list", "@1").answers("ok []")
	first.wait()
	assert.NoDirExists(t, dir)

	f.contain().probe("create", f.root+"/tmp/file", "text").answers("EACCES")
	f.contain().probe("open", "/tmp", unix.O_TMPFILE|unix.O_RDWR).succeeds()
	f.outside().probe("list", f.root+"/tmp").answers("ok []")
	f.outside().probe("list", f.project).answers("ok []")
}

func TestTemporaryDirectoryIsRemovedWhateverItHolds(t *testing.T) {
	f := newFixture(t)
	defer f.guard(f.decoy)()
	r := f.contain().probe("getenv", "TMPDIR", "then", "chdir", "@1", "then", "symlink", f.decoy, "link", "then", "mkdir", "locked",
		"then", "create", "locked/file", "text", "then", "chmod", "locked", 0, "then", "getcwd")
	assert.NoDirExists(t, r.value())
}

func TestSharedMemoryIsPrivate(t *testing.T) {
	f := newFixture(t)
	hosts := "/dev/shm/" + filepath.Base(f.root)
	f.need(os.WriteFile(hosts, []byte(secretText), 0o600) == nil, "a writable /dev/shm")
	defer os.Remove(hosts)
	defer f.guard(hosts)()
	own := hosts + "-own"

	f.contain().probe("read", hosts).answers("ENOENT")
	f.contain().probe("unlink", hosts).exits(1)
	f.contain().probe("create", hosts, "inside", "then", "read", hosts).answers("ok inside")
	f.contain().probe(call(unix.SYS_STATFS, "str:/dev/shm", "buf")...).succeeds()

	first := f.contain().start(probePath, "create", own+"0", "text", "then", "link", own+"0", own, "then", "unlink", own+"0",
		"then", "wait", "then", "stat", own, "then", "read", own).await("ready")
	assert.NoFileExists(t, own)
	f.contain().probe("read", own).answers("ENOENT")
	first.wait().answers("ok text")
}

func TestSystemProfileIsReadOnlyAndNarrow(t *testing.T) {
	f := newFixture(t)
	r := f.contain().probe("write", "/dev/null", "x", "then", "open", "/dev/zero", unix.O_RDONLY, "then",
		"open", "/dev/urandom", unix.O_RDONLY, "then", "stat", "/bin/sh", "then", "open", containPath, unix.O_RDONLY).succeeds()
	require.NotEmpty(t, r.records)
	for _, facet := range r.records[0].Grant {
		assert.NotRegexp(t, `^fs:r[ow]:(/|/etc|/dev|/sys|/tmp|/var|/run|/home|/root)$`, facet.Spec)
		assert.NotRegexp(t, `^fs:rw:/(usr|bin|lib|etc|sys)`, facet.Spec)
		assert.NotRegexp(t, `^(exec|net|pty):`, facet.Spec)
	}
}

func TestBareLeavesOutTheSystemProfile(t *testing.T) {
	f := newFixture(t)
	f.contain("--bare").probe("create", "file", "text", "then", "read", "file").answers("ok text")
	f.contain("--bare").probe("getenv", "TMPDIR", "then", "chdir", "@1", "then", "create", "file", "text").answers("ok")
	f.contain("--bare").probe("open", "/bin/sh", unix.O_RDONLY).answers("ENOENT")
	f.contain("--bare").probe("write", "/dev/null", "x").answers("EACCES")
	f.contain().probe("open", "/bin/sh", unix.O_RDONLY).succeeds()
}

func TestFastWithNoViewLeavesReadsToTheKernel(t *testing.T) {
	f := newFixture(t)
	r := f.contain(fast, noView).probe("read", f.secret).answers("EACCES")
	assert.Empty(t, r.decisions("", f.secret))
	f.contain(fast, noView).probe("list", f.decoy).answers("EACCES")
	f.contain(fast, noView).probe(call(unix.SYS_FACCESSAT, unix.AT_FDCWD, "str:"+f.secret, unix.R_OK)...).answers("ENOENT")
	f.contain(fast, noView, ro(f.decoy)).probe("read", f.secret).answers("ok " + secretText)
	f.contain(fast, noView).probe("create", "file", "text", "then", "chmod", "file", 0o600, "then", "read", "file").answers("ok text")
}

func TestDryRunShowsTheGrantAndRunsNothing(t *testing.T) {
	f := newFixture(t)
	r := f.contain("--dry-run", execFull).unaudited().probe("create", "ran", "").succeeds()
	assert.NoFileExists(t, f.path("ran"))
	for _, word := range []string{"Projects/app", "exec:full", "system", "/dev/null", "metadataWrite", "kernel", "authorizer"} {
		assert.Contains(t, r.stdout+r.stderr, word)
	}
	f.outside().probe("list", f.root+"/tmp").answers("ok []")
}

func TestBinaryIsStatic(t *testing.T) {
	t.Parallel()
	binary, err := elf.Open(containPath)
	require.NoError(t, err)
	defer binary.Close()
	for _, segment := range binary.Progs {
		assert.NotEqual(t, elf.PT_INTERP, segment.Type)
	}
}
