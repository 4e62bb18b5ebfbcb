package trace

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
)

// Only arm64 needs it, but the kernel's part is the same everywhere.
func TestFirstArgumentOutlastsTheCall(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	unread, full, err := os.Pipe()
	require.NoError(t, err)
	defer unread.Close()
	defer full.Close()
	writer := exec.Command("dd", "if=/dev/zero", "bs=4M", "count=1")
	writer.Stdout = full
	require.NoError(t, writer.Start())
	defer writer.Process.Kill() //nolint:errcheck // it is gone if the test has passed
	pid := writer.Process.Pid
	require.Eventually(t, func() bool {
		call, _ := procfs.Read(pid, "syscall")
		return strings.HasPrefix(call, strconv.Itoa(unix.SYS_WRITE)+" ")
	}, time.Minute, time.Millisecond)
	require.NoError(t, ptrace(unix.PTRACE_SEIZE, pid, execOptions))
	require.NoError(t, unix.Kill(pid, unix.SIGTERM))
	var status unix.WaitStatus
	_, err = unix.Wait4(pid, &status, 0, nil)
	require.NoError(t, err)

	fd, isKnown := firstArgument(pid)
	assert.True(t, isKnown)
	assert.EqualValues(t, 1, fd)
	require.NoError(t, ptrace(unix.PTRACE_DETACH, pid, uintptr(unix.SIGTERM)))
	assert.EqualError(t, writer.Wait(), "signal: terminated")
}
