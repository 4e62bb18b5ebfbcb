//go:build transparency

package transparency

import (
	"context"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	// unprivileged is the overflow id, which owns no files.
	unprivileged = 65534
	hangGuard    = 6 * time.Minute
)

// A host holds what the suites share: programs, and a build cache for the tests that compile.
type host struct {
	root, goroot string
}

func newHost(t *testing.T) host {
	require.Zero(t, os.Getuid(), "it takes root to make a network namespace and change user")
	// A descriptor that the test's own caller left open would reach only the side that is not contained.
	require.NoError(t, unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC))
	// The names that t.TempDir makes are too long for socket addresses.
	root, err := os.MkdirTemp("", "tr")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(root)) })
	require.NoError(t, os.Chmod(root, 0o755))
	h := host{root: root, goroot: goTool(t, "env", "GOROOT")}
	goTool(t, "build", "-buildvcs=false", "-o", root+"/bin/", "../../../cmd/contain")
	giveAway(t, root+"/cache")
	return h
}

// goTool returns the one line that a go command prints, if any.
func goTool(t *testing.T, args ...string) string {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	output, err := cmd.Output()
	require.NoError(t, err, "go %q", args)
	return string(output[:max(len(output)-1, 0)])
}

func giveAway(t *testing.T, dir string) {
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.Chown(dir, unprivileged, unprivileged))
}

// A run is one side of a comparison.
type run struct {
	host
	t         *testing.T
	scratch   string
	contained bool
}

func (h host) newRun(t *testing.T, contained bool) run {
	scratch, err := os.MkdirTemp(h.root, "")
	require.NoError(t, err)
	giveAway(t, scratch)
	return run{h, t, scratch, contained}
}

// output runs a command to its end, whatever its status: failing tests are results too.
func (r run) output(dir string, argv ...string) string {
	env := []string{
		"PATH=/usr/bin:/bin:" + filepath.Join(r.goroot, "bin"), "HOME=" + r.scratch,
		"TMPDIR=" + r.scratch, "LANG=C.UTF-8",
		"GOCACHE=" + r.root + "/cache", "GOPROXY=off", "GOTOOLCHAIN=local", "CGO_ENABLED=0",
	}
	if r.contained {
		prefix := []string{
			r.root + "/bin/contain", "--grant=fs:ro:/", "--grant=fs:rw:" + r.scratch,
			"--grant=fs:rw:" + r.root + "/cache",
			"--grant=exec:full", "--grant=pty:on", "--grant=net:listen:localhost",
		}
		for _, variable := range env {
			prefix = append(prefix, "--env="+variable)
		}
		argv = slices.Concat(prefix, []string{"--"}, argv)
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), hangGuard)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, env, 10*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid: true, Credential: &syscall.Credential{Uid: unprivileged, Gid: unprivileged},
	}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

	var output []byte
	require.NoError(r.t, withOnlyLoopback(func() { output, _ = cmd.CombinedOutput() }))
	require.NoError(r.t, ctx.Err(), "%q hung:\n%s", argv, output)
	require.NotNil(r.t, cmd.ProcessState, "%q did not start", argv)
	return string(output)
}

// withOnlyLoopback calls f on a thread in a new network namespace, which the processes that f starts inherit.
func withOnlyLoopback(f func()) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			err = raiseLoopback()
		}
		if err == nil {
			f()
		}
		result <- err
	}()
	return <-result
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
