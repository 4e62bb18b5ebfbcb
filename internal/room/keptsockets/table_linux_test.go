package keptsockets

import (
	"errors"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/sockets"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/test/jobtest"
)

func TestRoomServesOnlyAHostThatCannotCopyDescriptors(t *testing.T) {
	for _, cannotCopy := range []bool{false, true} {
		site := job.Site{Host: jobtest.Linux, Find: resolve.Find}
		site.Host.NoDescriptorCopies = cannotCopy
		j, err := jobtest.PrepareIn(t, jobtest.Request(t, plan.Default, new(Settings)), site)
		require.NoError(t, err)
		assert.Equal(t, cannotCopy, seccomp.HooksOf(j.Session).NewKeeper != nil)
	}
}

// newSocket returns a socket of this thread's, and a table that has a copy of the socket.
func newSocket(t *testing.T) (*table, int) {
	k := newTable(new(trap.Server)).(*table)
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	copied, err := procfs.Dup(fd)
	require.NoError(t, err)
	require.NoError(t, k.makeRoom())
	k.add(copied)
	return k, fd
}

func borrow(t *testing.T, k *table, fd int) (sockets.Kept, error) {
	duplicate, kept, err := k.Borrow(unix.Getpid(), fd)
	if err == nil {
		require.NoError(t, unix.Close(duplicate))
	}
	return kept, err
}

func TestListeningSocketIsLetGo(t *testing.T) {
	k, fd := newSocket(t)
	kept, err := borrow(t, k, fd)
	require.NoError(t, err)
	kept.LetGo(true)
	_, err = borrow(t, k, fd)
	settled, _ := errors.AsType[sockets.Settled](err)
	assert.True(t, settled.IsListening)
}

func TestConnectInTheBackgroundIsCollectedOnce(t *testing.T) {
	server, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer server.Close()
	k, fd := newSocket(t)
	kept, err := borrow(t, k, fd)
	require.NoError(t, err)
	to := &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: server.Addr().(*net.TCPAddr).Port}
	require.NoError(t, unix.Connect(fd, to))
	kept.LetGoWhenConnected()
	_, err = borrow(t, k, fd)
	settled, isSettled := errors.AsType[sockets.Settled](err)
	require.True(t, isSettled)
	assert.Equal(t, []bool{true, false}, []bool{settled.Collect(), settled.Collect()})
}

func TestSweepForgetsASocketThatNoSessionHas(t *testing.T) {
	k, fd := newSocket(t)
	k.isMember = func(uint64) bool { return true }
	k.sweep()
	_, err := borrow(t, k, fd)
	require.NoError(t, err)
	k.isMember = func(uint64) bool { return false }
	k.sweep()
	_, err = borrow(t, k, fd)
	assert.ErrorIs(t, err, unix.EISCONN)
}
