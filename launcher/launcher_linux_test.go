package launcher_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/launcher"
)

// shell returns a script under the system profile and these specs.
func shell(ctx context.Context, script string, specs ...string) *launcher.Cmd {
	cmd := launcher.Command(ctx, grant.MustParse(specs...), "/bin/sh", "-c", script)
	cmd.Profiles = []launcher.Profile{launcher.SystemProfile()}
	return cmd
}

// decoy returns the canonical path of a new file that holds "secret".
func decoy(t *testing.T) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(dir+"/file", []byte("secret\n"), 0o600))
	return dir + "/file"
}

func printFile(path string) string { return "read -r line <" + path + " && echo $line" }

// startWaiting starts a command whose input stays open, and returns a reader of its lines.
func startWaiting(t *testing.T, cmd *launcher.Cmd) (nextLine func() string) {
	t.Helper()
	stdin, input, err := os.Pipe()
	require.NoError(t, err)
	output, stdout, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { input.Close(); output.Close() })
	defer stdin.Close()
	defer stdout.Close()
	cmd.Stdin, cmd.Stdout = stdin, stdout
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(output)
	return func() string {
		t.Helper()
		require.True(t, lines.Scan(), "the output has ended")
		return lines.Text()
	}
}

func exitOf(t *testing.T, err error) *launcher.ExitError {
	t.Helper()
	var exit *launcher.ExitError
	require.ErrorAs(t, err, &exit)
	return exit
}

func TestStreamsAreConnected(t *testing.T) {
	var stdout, stderr bytes.Buffer
	input := strings.Repeat("\x00\xff text\n", 1<<17)
	cmd := shell(t.Context(), "echo warning >&2; exec cat", "exec:full")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	require.NoError(t, cmd.Run())
	assert.True(t, input == stdout.String())
	assert.Equal(t, "warning\n", stderr.String())

	out, err := shell(t.Context(), "echo 1; echo 2 >&2; read -r line || echo 3").CombinedOutput()
	require.NoError(t, err)
	assert.Equal(t, "1\n2\n3\n", string(out))

	cmd = shell(t.Context(), "exit 0")
	cmd.Stdin = strings.NewReader(input)
	require.NoError(t, cmd.Run(), "a command need not read its input")

	cmd = shell(t.Context(), "read -r line; exit 0")
	cmd.Stdin = iotest.ErrReader(io.ErrNoProgress)
	assert.ErrorIs(t, cmd.Run(), io.ErrNoProgress)
}

func TestDirectoryAndEnvironment(t *testing.T) {
	t.Setenv("TOKEN", "secret")
	dir := filepath.Dir(decoy(t))
	cmd := shell(t.Context(), `echo "$(pwd) $TOKEN$CONTAIN_INTERNAL_ROLE"`, "fs:ro:"+dir)
	cmd.Dir = dir
	out, err := cmd.Output()
	require.NoError(t, err)
	assert.Equal(t, dir+" \n", string(out))

	cmd = shell(t.Context(), `printf %s "$A"`)
	cmd.Env = []string{"A=first", "A=not \xff UTF-8"}
	out, err = cmd.Output()
	require.NoError(t, err)
	assert.Equal(t, "not \xff UTF-8", string(out))
}

func TestContextEndsTheSession(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip("this host lacks setsid")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cmd := shell(ctx, "(setsid sh -c 'echo $$; exec sleep 300' &); read -r line", "exec:full")
	daemon := startWaiting(t, cmd)()
	require.DirExists(t, "/proc/"+daemon)
	cancel()
	err := cmd.Wait()
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, syscall.SIGTERM, exitOf(t, err).Signal)
	assert.NoDirExists(t, "/proc/"+daemon)

	assert.ErrorIs(t, shell(ctx, "exit 0").Run(), context.Canceled)
}

func TestSignalReachesTheCommand(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	const script = "trap 'echo user' USR1; trap 'echo term' TERM; echo $$; while :; do sleep 0.01; done"
	cmd := shell(ctx, script, "exec:full")
	assert.Zero(t, cmd.PID())
	require.Error(t, cmd.Signal(syscall.SIGUSR1))
	nextLine := startWaiting(t, cmd)
	assert.Equal(t, strconv.Itoa(cmd.PID()), nextLine())
	require.Error(t, cmd.Signal(syscall.Signal(1000)))
	require.NoError(t, cmd.Signal(syscall.SIGUSR1))
	assert.Equal(t, "user", nextLine())

	// Also while the session is being ended.
	cancel()
	assert.Equal(t, "term", nextLine())
	require.NoError(t, cmd.Signal(syscall.SIGUSR2))
	assert.Equal(t, syscall.SIGUSR2, exitOf(t, cmd.Wait()).Signal)
	assert.ErrorIs(t, cmd.Signal(syscall.SIGUSR1), os.ErrProcessDone)
}

func TestExitErrors(t *testing.T) {
	cmd := shell(t.Context(), "exit 3")
	err := cmd.Run()
	assert.Equal(t, 3, exitOf(t, err).Status)
	assert.Same(t, err, cmd.Wait())
	assert.ErrorContains(t, cmd.Run(), "already been started")

	exit := exitOf(t, shell(t.Context(), "kill -9 $$").Run())
	assert.Equal(t, []any{137, syscall.SIGKILL}, []any{exit.Status, exit.Signal})
}

func TestStartErrors(t *testing.T) {
	file := decoy(t)
	for name, c := range map[string]struct {
		change func(*launcher.Cmd)
		status int
		is     error
		says   string
	}{
		"not found": {
			func(c *launcher.Cmd) { c.Args = []string{"no-such-program"} },
			127, launcher.ErrNotFound, "no-such-program",
		},
		"not a program": {
			func(c *launcher.Cmd) { c.Args, c.Grant = []string{file}, grant.MustParse("fs:ro:"+file) },
			126, launcher.ErrCannotRun, file,
		},
		"missing path": {
			func(c *launcher.Cmd) { c.Grant = grant.MustParse("fs:ro:" + file + "s") },
			125, fs.ErrNotExist, "does not exist",
		},
		"missing dir": {func(c *launcher.Cmd) { c.Dir = file + "s" }, 125, fs.ErrNotExist, "cannot enter"},
		"no command":  {func(c *launcher.Cmd) { c.Args = nil }, 125, nil, "no command"},
		"too long": {
			func(c *launcher.Cmd) { c.Env = []string{strings.Repeat("x", 8<<20)} },
			125, nil, "too long",
		},
		"unknown mode":   {func(c *launcher.Cmd) { c.Mode = "quick" }, 125, nil, "quick"},
		"unknown detail": {func(c *launcher.Cmd) { c.Detail = 9 }, 125, nil, "detail"},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := shell(t.Context(), "exit 0")
			cmd.Stdin, _ = io.Pipe() // a failed start must not wait for it
			c.change(cmd)
			err := cmd.Start()
			var start *launcher.StartError
			require.ErrorAs(t, err, &start)
			assert.Equal(t, c.status, start.Status)
			assert.ErrorContains(t, err, c.says)
			assert.True(t, c.is == nil || errors.Is(err, c.is))
			assert.ErrorContains(t, cmd.Wait(), "not been started")
		})
	}
}

func blockedPaths(records []esauth.Record) (paths []string) {
	for _, r := range records {
		if r.Enforcement.Outcome == esauth.Blocked {
			paths = append(paths, r.Observation.Resource.CanonicalPath.Value)
		}
	}
	return paths
}

func TestRecordsAreCollected(t *testing.T) {
	file := decoy(t)
	cmd := shell(t.Context(), printFile(file)+"; exit 4")
	out, _ := cmd.Output()
	assert.Empty(t, out)
	records := cmd.Records()
	assert.Equal(t, esauth.StartRecord, records[0].Type)
	assert.Contains(t, blockedPaths(records), file)
	assert.Equal(t, 4, *records[len(records)-1].Status)

	cmd = shell(t.Context(), printFile(file), "fs:ro:"+file)
	cmd.Detail = launcher.DetailNone
	out, _ = cmd.Output()
	assert.Equal(t, "secret\n", string(out))
	assert.Len(t, cmd.Records(), 2)
}

func TestRecordsAreStreamedWhileTheCommandRuns(t *testing.T) {
	file := decoy(t)
	// Only the callback can end it.
	cmd := shell(t.Context(), printFile(file)+"; read -r line")
	cmd.OnRecord = func(r esauth.Record) {
		if r.Observation.Resource.CanonicalPath.Value == file {
			assert.NoError(t, cmd.Signal(os.Kill))
		}
	}
	startWaiting(t, cmd)
	assert.Equal(t, syscall.SIGKILL, exitOf(t, cmd.Wait()).Signal)
	assert.Empty(t, cmd.Records())
}

func TestNoFacetIsAdded(t *testing.T) {
	file := decoy(t)
	cmd := launcher.Command(t.Context(), grant.MustParse("fs:ro:"+file), "/bin/sh", "-c", "exit 0")
	require.ErrorIs(t, cmd.Run(), launcher.ErrCannotRun, "not even the command's own file")
	assert.Equal(t, []esauth.Granted{{Spec: "fs:ro:" + file, Origin: "grant"}}, cmd.Records()[0].Grant)

	out, err := shell(t.Context(), `echo "$TMPDIR"`).Output()
	require.NoError(t, err)
	assert.Equal(t, "\n", string(out))
}

func TestChildrenAreNarrowed(t *testing.T) {
	file := decoy(t)
	cmd := shell(t.Context(), printFile(file)+"; cat "+file+" || echo refused", "exec:full", "fs:ro:"+file)
	cmd.Children = &launcher.Children{Profiles: cmd.Profiles}
	out, err := cmd.Output()
	require.NoError(t, err)
	assert.Equal(t, "secret\nrefused\n", string(out))
}
