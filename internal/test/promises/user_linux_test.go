package promises

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// user has a scratch home, with a copy of a release's folder in ~/stored, and works in ~/project.
type user struct{ home, bin string }

// result is what a command did.
type result struct {
	stdout, stderr string
	status         int
}

// newUser furnishes an empty home, for a user who has the contain in bin.
func newUser(t *testing.T, release, home, bin string) user {
	home, err := filepath.EvalSymlinks(home)
	require.NoError(t, err)
	require.NoError(t, os.CopyFS(home+"/stored", os.DirFS(release)))
	require.NoError(t, os.Mkdir(home+"/project", 0o755))
	u := user{home, bin}
	u.succeeds(t, "/bin/sh", "-eu", home+"/stored/home.sh")
	u.restoreKept(t, release)
	return u
}

func (u user) contain() string { return u.bin + "/contain" }

func (u user) run(t *testing.T, argv ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = u.home+"/project", &stdout, &stderr, 5*time.Second
	cmd.Env = []string{"HOME=" + u.home, "PATH=" + u.bin + ":/usr/bin:/bin", "TZ=UTC0"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the terminal of whoever runs the tests
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err, "%q", argv)
	}
	require.NoError(t, ctx.Err(), "%q", argv)
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// succeeds returns what the command printed.
func (u user) succeeds(t *testing.T, argv ...string) string {
	t.Helper()
	r := u.run(t, argv...)
	require.Zero(t, r.status, "%q\n%s", argv, r.stderr)
	return r.stdout
}
