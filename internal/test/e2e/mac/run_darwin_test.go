package mac

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/lib/openpty"
)

func TestStatuses(t *testing.T) {
	for status, args := range map[int][]string{
		3:   {"--", "sh", "-c", "exit 3"},
		124: {"--timeout", "100ms", "--", "sleep", "600"},
		126: {"--", "/etc/hosts"},
		127: {"--", "no-such-command"},
		143: {"--", "sh", "-c", "kill $$"},
	} {
		got := contain(t, args...)
		assert.Equal(t, status, got.status, "%v: %s", args, got.stderr)
	}
}

func TestWhatSeatbeltCannotHoldIsRefused(t *testing.T) {
	for refusal, args := range map[string][]string{
		"cannot see arguments": {"--kernel-only", "-g", "exec:argv-exact:ls -l", "--", "echo", "ran"},
		"--children needs":     {"--kernel-only", "--children", "exec:full", "--", "echo", "ran"},
		"--journal":            {"--kernel-only", "--journal", "--", "echo", "ran"},
		"do not nest":          {"-g", "exec:full", "--", containPath, "--", "echo", "ran"},
	} {
		got := contain(t, args...)
		assert.Equal(t, 125, got.status, refusal)
		assert.Contains(t, got.stderr, refusal)
		assert.Empty(t, got.stdout)
	}
	assert.Equal(t, "ran\n", contain(t, "--kernel-only", "--", "echo", "ran").stdout)
}

func TestDenialsComeFromAClientOrTheSystemsLog(t *testing.T) {
	doctor := contain(t, "doctor", "--json")
	require.Equal(t, 0, doctor.status, doctor.stdout)
	var diagnosis struct{ Host string }
	require.NoError(t, json.Unmarshal([]byte(doctor.stdout), &diagnosis))
	hasClient := strings.Contains(diagnosis.Host, "Endpoint Security")
	assert.Equal(t, !hasClient, strings.Contains(doctor.stdout, "Endpoint Security is not active"))

	dir := newTree(t)
	got := contain(t, "-q", "--audit", dir+"/log", "--", probePath, "probe", "read", dir+"/out/file")
	require.Equal(t, statusRefused, got.status, got.stderr)
	log, err := os.ReadFile(dir + "/log")
	require.NoError(t, err)
	assert.Contains(t, string(log), `"outcome":"blocked"`)
	assert.Equal(t, !hasClient, strings.Contains(string(log), `"by":"system log"`))
	assert.Equal(t, !hasClient, strings.Contains(got.stderr, "Seatbelt alone does not enforce"))
}

func TestNothingIsLeft(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		cmd := command(t, "-g", "exec:full", "--", "sh", "-c", `sleep 600 & echo $! "$TMPDIR"; wait`)
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		var sleeper int
		var temp string
		_, err = fmt.Fscanln(bufio.NewReader(out), &sleeper, &temp)
		require.NoError(t, err)
		require.NoError(t, syscall.Kill(sleeper, 0))
		require.DirExists(t, temp)

		require.NoError(t, cmd.Process.Signal(sig))
		require.Error(t, cmd.Wait())
		assert.Eventually(t, func() bool {
			_, err := os.Stat(temp)
			return err != nil && syscall.Kill(sleeper, 0) != nil
		}, patience, 10*time.Millisecond, sig)
	}
}

func TestTerminalIsRelayed(t *testing.T) {
	const script = `test -t 0; echo "tty=$?"; read line; echo "got:$line"`
	for spec, want := range map[string]string{"pty:on": "tty=0", "eval:on": "tty=1"} {
		cmd := command(t, "-g", spec, "--", "sh", "-c", script)
		user, slave, err := openpty.New()
		require.NoError(t, err)
		defer user.Close()
		cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
		require.NoError(t, cmd.Start())
		slave.Close()
		screen := bufio.NewReader(user)
		for line := ""; !strings.Contains(line, want); {
			line, err = screen.ReadString('\n')
			require.NoError(t, err, spec)
		}
		_, err = user.WriteString("typed\n")
		require.NoError(t, err)
		rest, _ := io.ReadAll(screen) // may end with EIO
		assert.Contains(t, string(rest), "got:typed")
		assert.NoError(t, cmd.Wait())
	}
}
