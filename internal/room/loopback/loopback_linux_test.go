package loopback

import (
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/sockets"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/test/filtertest"
	"github.com/contain/contain/session"
)

const udp = unix.SOCK_DGRAM | unix.SOCK_CLOEXEC

func newSession(t *testing.T, isLoopback bool) *session.Session {
	s := &session.Session{Policy: &policy.Policy{Loopback: isLoopback}}
	t.Cleanup(func() { confinement{}.Release(s) })
	return s
}

// closing returns a function that checks a new socket, and has it closed when the test ends.
func closing(t *testing.T) func(int, error) int {
	return func(fd int, err error) int {
		require.NoError(t, err)
		t.Cleanup(func() { _ = unix.Close(fd) })
		return fd
	}
}

func TestOnlyALoopbackSessionIsConfined(t *testing.T) {
	s := newSession(t, true)
	assert.True(t, confinement{}.ConfinesUDP(s))
	s.Learning = true
	assert.False(t, confinement{}.ConfinesUDP(s))
	assert.False(t, confinement{}.ConfinesUDP(newSession(t, false)))
}

func TestConfinedSocketsDoNotReachTheHost(t *testing.T) {
	host := closing(t)(unix.Socket(unix.AF_INET, udp, 0))
	require.NoError(t, unix.Bind(host, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := unix.Getsockname(host)
	require.NoError(t, err)

	s := newSession(t, true)
	confined := closing(t)(confinement{}.UDPSocket(s, unix.AF_INET, udp, 0))
	_ = unix.Sendto(confined, []byte("x"), unix.MSG_NOSIGNAL, address) // it fails if the host allows no namespace
	hasNamespace := session.State[state](s).namespace != nil
	servicePort := netip.MustParseAddrPort("0.0.0.0:53")
	assert.Equal(t, hasNamespace, confinement{}.AllowsUDP(confined, unix.SYS_BIND, servicePort))
	assert.False(t, confinement{}.AllowsUDP(confined, unix.SYS_SENDTO, netip.MustParseAddrPort("192.0.2.1:53")))

	confinement{}.Release(s)
	mute := closing(t)(confinement{}.UDPSocket(s, unix.AF_INET, udp, 0))
	assert.Equal(t, unix.EPIPE, unix.Sendto(mute, []byte("x"), unix.MSG_NOSIGNAL, address))

	_, _, err = unix.Recvfrom(host, make([]byte, 1), unix.MSG_DONTWAIT)
	assert.Equal(t, unix.EAGAIN, err)
}

func TestMuteSocketMayTakeOnlyAFreePort(t *testing.T) {
	mute := closing(t)(muteSocket(unix.AF_INET, udp, 0))
	for _, c := range []struct {
		call      uintptr
		to        string
		isAllowed bool
	}{
		{unix.SYS_BIND, "0.0.0.0:0", true},
		{unix.SYS_BIND, "127.0.0.1:53", false},
		{unix.SYS_BIND, "192.0.2.1:0", false},
		{unix.SYS_CONNECT, "127.0.0.1:65535", true},
		{unix.SYS_CONNECT, "127.0.0.1:53", false},
		{unix.SYS_CONNECT, "192.0.2.1:65535", false},
		{unix.SYS_SENDTO, "127.0.0.1:65535", false},
	} {
		assert.Equal(t, c.isAllowed, confinement{}.AllowsUDP(mute, c.call, netip.MustParseAddrPort(c.to)), "%v", c)
	}
}

func TestRestrictTiesAWildcardToLoopback(t *testing.T) {
	for isLoopback, want := range map[bool]int{true: sockets.LoopbackIndex, false: 0} {
		fd := closing(t)(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
		for range 2 { // the kernel would refuse to tie a socket again
			require.NoError(t, confinement{}.Restrict(newSession(t, isLoopback), fd, grant.Endpoint{Host: "0.0.0.0"}))
		}
		index, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX)
		require.NoError(t, err)
		assert.Equal(t, want, index)
	}
}

func TestAPortInUseIsNotFree(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	s := newSession(t, true)
	assert.False(t, confinement{}.CouldListenOn(s, listener.Addr().(*net.TCPAddr).AddrPort().Port()))
	assert.True(t, confinement{}.CouldListenOn(s, 0), "nothing listens on port 0")
	assert.False(t, confinement{}.CouldListenOn(newSession(t, false), 0))
}

func TestFilterRefusesToAdministerTheNamespace(t *testing.T) {
	const arch = unix.AUDIT_ARCH_X86_64
	table := make(trap.Table, 512)
	addCalls(table)
	var rules []filter.Rule
	for _, entry := range table {
		rules = append(rules, entry.Rule)
	}
	program := filtertest.Load(t, filter.Compile(arch, rules))
	refused := filter.Fail(unix.EPERM)
	assert.Equal(t, refused, program.Run(arch, unix.SYS_SETSOCKOPT, 3, unix.IPPROTO_IP, unix.IP_XFRM_POLICY))
	assert.Equal(t, refused, program.Run(arch, unix.SYS_GETSOCKOPT, 3, unix.IPPROTO_IP, 64))
	assert.Equal(t, filter.Allow, program.Run(arch, unix.SYS_SETSOCKOPT, 3, unix.IPPROTO_IP, unix.IP_TTL))
	assert.Equal(t, filter.Notify, program.Run(arch, unix.SYS_IOCTL, 3, unix.SIOCGIFFLAGS))
	assert.Equal(t, filter.Fail(unix.EOPNOTSUPP), program.Run(arch, unix.SYS_IOCTL, 3, unix.SIOCSIFFLAGS))
}
