package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// decoySocket binds a non-blocking socket outside any session. A stream socket also listens.
func (f *fixture) decoySocket(family, kind int, address unix.Sockaddr) int {
	f.t.Helper()
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { unix.Close(fd) })
	require.NoError(f.t, unix.Bind(fd, address))
	if kind == unix.SOCK_STREAM {
		require.NoError(f.t, unix.Listen(fd, 8))
	}
	return fd
}

// contacted reports whether a connection or a datagram is waiting on a decoy socket.
func (f *fixture) contacted(fd int) bool {
	f.t.Helper()
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if err != unix.EINTR {
			require.NoError(f.t, err)
			return ready > 0
		}
	}
}

func TestDatagramAndRawSocketsAreRefused(t *testing.T) {
	f := newFixture(t)
	for _, socket := range [][]any{
		{unix.AF_INET, unix.SOCK_DGRAM, 0},
		{unix.AF_INET, unix.SOCK_DGRAM | unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK, unix.IPPROTO_UDP},
		{unix.AF_INET6, unix.SOCK_DGRAM, 0},
		{unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_ICMP},
		{unix.AF_PACKET, unix.SOCK_RAW, 0},
		{unix.AF_UNIX, unix.SOCK_DGRAM, 0},
		{unix.AF_UNIX, unix.SOCK_RAW, 0},
	} {
		f.contain().probe(call(unix.SYS_SOCKET, socket...)...).answers("EACCES")
	}
	f.outside().probe(call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM, 0)...).succeeds()
}

func TestDatagramPairReachesNoOtherPeer(t *testing.T) {
	t.Parallel()
	for _, send := range []string{"sendto-unix", "sendmsg-unix", "reconnect-unix"} {
		t.Run(send, func(t *testing.T) {
			f := newFixture(t)
			for _, name := range []string{f.decoy + "/socket", "@" + filepath.Base(f.root)} {
				decoy := f.decoySocket(unix.AF_UNIX, unix.SOCK_DGRAM, &unix.SockaddrUnix{Name: name})
				args := []any{"datagram-pair", "then", send, "@1", name}
				r := f.contain(ro(f.decoy)).probe(args...)
				assert.Regexp(t, `^ok \d+\n`, r.stdout, "the pair itself must work: %v", r)
				assert.False(t, f.contacted(decoy), "%v", r)
				f.outside().probe(args...).succeeds()
				assert.True(t, f.contacted(decoy))
			}
		})
	}
}

func TestOutsideUnixSocketsAreClosed(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{f.decoy + "/socket", "@" + filepath.Base(f.root)} {
		decoy := f.decoySocket(unix.AF_UNIX, unix.SOCK_STREAM, &unix.SockaddrUnix{Name: name})
		f.contain().probe("dial-unix", name).exits(1)
		f.contain(ro(f.decoy)).probe("dial-unix", name).answers("EACCES")
		assert.False(t, f.contacted(decoy))
		f.outside().probe("dial-unix", name).answers("ok")
		assert.True(t, f.contacted(decoy))
	}
}

func TestTCPIsClosedWithNoNetFacet(t *testing.T) {
	f := newFixture(t)
	decoy := f.decoySocket(unix.AF_INET, unix.SOCK_STREAM, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	address, err := unix.Getsockname(decoy)
	require.NoError(t, err)
	port := address.(*unix.SockaddrInet4).Port
	f.contain().probe("dial-loopback", port).answers("EACCES")
	assert.False(t, f.contacted(decoy))
	f.outside().probe("dial-loopback", port).answers("ok")
}
