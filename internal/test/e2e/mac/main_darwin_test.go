// Package mac tests enforcement on macOS.
package mac

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/lib/openpty"
)

const (
	patience  = time.Minute
	decoyText = "decoy\n"
	// statusRefused is how the probe exits if, and only if, the system refused it.
	statusRefused = 77
)

// The command under test, and this test binary, which is its own probe.
var containPath, probePath string

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "probe" {
		err := probe(os.Args[2], os.Args[3:])
		if err == nil {
			syscall.Exit(0)
		}
		if fmt.Fprintln(os.Stderr, err); errors.Is(err, os.ErrPermission) {
			syscall.Exit(statusRefused)
		}
		syscall.Exit(1)
	}
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) (err error) {
	dir := os.Getenv("CONTAIN_TEST_BIN")
	if dir == "" {
		if dir, err = os.MkdirTemp("", "e2e-bin"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", dir+"/", "../../../../cmd/contain")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("go build: %w\n%s", err, output)
		}
	}
	if containPath, err = filepath.Abs(dir + "/contain"); err != nil {
		return err
	}
	if probePath, err = os.Executable(); err == nil {
		m.Run()
	}
	return err
}

func probe(action string, args []string) (err error) {
	switch action {
	case "read":
		_, err = os.ReadFile(args[0])
	case "list":
		_, err = os.ReadDir(args[0])
	case "stat":
		_, err = os.Stat(args[0])
	case "write":
		err = os.WriteFile(args[0], []byte("changed\n"), 0o644)
	case "remove":
		err = syscall.Unlink(args[0])
	case "chmod":
		err = os.Chmod(args[0], 0o600)
	case "rename":
		err = os.Rename(args[0], args[1])
	case "link":
		err = os.Link(args[0], args[1])
	case "exec":
		err = syscall.Exec(args[0], args, nil)
	case "dial":
		_, err = net.Dial(args[0], args[1])
	case "listen":
		_, err = net.Listen(args[0], args[1])
	case "pty":
		_, _, err = openpty.New()
	case "open":
		_, err = os.OpenFile(args[0], os.O_RDWR|syscall.O_NOCTTY, 0)
	case "signal":
		pid, _ := strconv.Atoi(args[0])
		err = syscall.Kill(pid, syscall.SIGCONT)
	default:
		err = fmt.Errorf("no action %q", action)
	}
	return err
}

// newTree returns a directory with in/file and out/file. Its path is short
// enough for a socket, and leads through the symlink /tmp.
func newTree(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "e2e")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	for _, sub := range []string{"/in", "/out"} {
		require.NoError(t, os.Mkdir(dir+sub, 0o755))
		require.NoError(t, os.WriteFile(dir+sub+"/file", []byte(decoyText), 0o644))
	}
	return dir
}

func command(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, containPath, args...)
	cmd.Dir, cmd.WaitDelay = "/usr", patience
	return cmd
}

type outcome struct {
	status         int
	stdout, stderr string
}

func contain(t *testing.T, args ...string) outcome {
	var stdout, stderr bytes.Buffer
	cmd := command(t, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(t, cmd.Start())
	_ = cmd.Wait() // the status says it
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// expect runs the probe under a grant.
func expect(t *testing.T, status int, specs []string, action ...string) {
	t.Helper()
	var args []string
	for _, spec := range specs {
		args = append(args, "-g", spec)
	}
	got := contain(t, append(append(args, "--", probePath, "probe"), action...)...)
	require.Equal(t, status, got.status, "%v under %v: %s", action, specs, got.stderr)
}
