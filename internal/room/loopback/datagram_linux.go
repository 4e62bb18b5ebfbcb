package loopback

import (
	"errors"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/sockets"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// confinement implements sockets.Loopback. Its state is in each session.
type confinement struct{}

// state is a session's network namespace, which is made on first use. No other lock is taken under mu.
type state struct {
	mu        sync.Mutex
	namespace *namespace // nil if the host allows none, or the session has ended
	isTried   bool
}

// ConfinesUDP is false for a session that may use UDP on the whole network anyway.
func (confinement) ConfinesUDP(s *session.Session) bool {
	return s.Policy.Loopback && !s.Policy.OpenNetwork() && !s.Learning
}

// UDPSocket makes a socket in the session's namespace, or else a mute socket.
func (confinement) UDPSocket(s *session.Session, family, kind, protocol int) (int, error) {
	st := session.State[state](s)
	st.mu.Lock()
	defer st.mu.Unlock()
	if !st.isTried {
		st.namespace, _ = newNamespace()
		st.isTried = true
	}
	if st.namespace == nil {
		return muteSocket(family, kind, protocol)
	}
	return st.namespace.socket(family, kind, protocol)
}

// Release lets the session's namespace end with its last socket.
func (confinement) Release(s *session.Session) {
	st := session.State[state](s)
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.namespace != nil {
		st.namespace.close()
	}
	st.namespace, st.isTried = nil, true
}

// muteSocket makes a socket that can neither send nor receive. Nothing undoes a shutdown, or a locked filter.
func muteSocket(family, kind, protocol int) (int, error) {
	fd, err := unix.Socket(family, kind, protocol)
	if err != nil {
		return -1, err
	}
	_ = unix.Shutdown(fd, unix.SHUT_WR) // the shutdown takes effect, although it fails with ENOTCONN
	dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	err = errors.Join(
		unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_LOCK_FILTER, 1))
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

var hostNamespace = sync.OnceValue(func() uint64 {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	return namespaceOf(fd)
})

func namespaceOf(fd int) uint64 {
	cookie, _ := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	return cookie
}

// isInOwnNamespace is false if the kernel does not say.
func isInOwnNamespace(fd int) bool {
	host, own := hostNamespace(), namespaceOf(fd)
	return host != 0 && own != 0 && own != host
}

// AllowsUDP lets a socket in the session's namespace bind any address, and reach loopback. A socket on the host's
// network may take a free port, as Gradle's does, but no service's port, and may make musl's probe.
func (confinement) AllowsUDP(fd int, number uintptr, to netip.AddrPort) bool {
	isLocal := to.Addr().IsLoopback() || to.Addr().IsUnspecified()
	switch {
	case isInOwnNamespace(fd):
		return isLocal || number == unix.SYS_BIND
	case number == unix.SYS_BIND:
		return isLocal && to.Port() == 0
	case number == unix.SYS_CONNECT:
		return isLocal && to.Port() == sockets.MuslProbePort
	}
	return false
}

// addCalls keeps a program from administering the namespace, as the namespace's owner could through any of its
// sockets. The rules refuse what the kernel refuses to an ordinary user anyway.
func addCalls(t trap.Table) {
	refuse := func(level uint32, option filter.Test) filter.Case {
		return filter.When(filter.Fail(unix.EPERM), filter.Is(1, level), option)
	}
	const firstFirewallOption = 64
	firewall := filter.Rule{
		refuse(unix.IPPROTO_IP, filter.HasAny(2, ^uint32(firstFirewallOption-1))),
		refuse(unix.IPPROTO_IPV6, filter.Masked(2, ^uint32(1), firstFirewallOption)),
	}
	revisions := filter.Rule{refuse(unix.IPPROTO_IPV6, filter.Masked(2, ^uint32(1), firstFirewallOption+4))}
	ipsec := filter.Rule{
		refuse(unix.IPPROTO_IP, filter.Is(2, unix.IP_IPSEC_POLICY)),
		refuse(unix.IPPROTO_IP, filter.Is(2, unix.IP_XFRM_POLICY)),
		refuse(unix.IPPROTO_IPV6, filter.Is(2, unix.IPV6_IPSEC_POLICY)),
		refuse(unix.IPPROTO_IPV6, filter.Is(2, unix.IPV6_XFRM_POLICY)),
	}
	t[unix.SYS_SETSOCKOPT].Rule = slices.Concat(firewall, ipsec, t[unix.SYS_SETSOCKOPT].Rule)
	t[unix.SYS_GETSOCKOPT].Rule = slices.Concat(firewall, revisions, t[unix.SYS_GETSOCKOPT].Rule)
	addInterfaceRequests(&t[unix.SYS_IOCTL])
}

// confine has the sockets of an outermost session, and of all the sessions in it, confined.
func confine(s *session.Session) {
	hooks := seccomp.HooksOf(s)
	hooks.Loopback = confinement{}
	hooks.Calls = append(hooks.Calls, func(source *seccomp.Source) { addCalls(source.Server().Table) })
}
