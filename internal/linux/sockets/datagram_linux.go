package sockets

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// Under --loopback a session's UDP sockets are made in a network namespace of its own, where they can reach only
// each other. On a host that allows none it gets mute ones, since Java needs one to list the interfaces.

// island is a session's namespace, made on first use.
type island struct {
	mu      sync.Mutex
	network *spawn.Network // nil if there is none
	isTried bool
}

func (c call) confinesDatagrams() bool {
	p := c.Session.Policy
	return p.Loopback && !p.OpenNetwork() && !c.Session.Learning
}

func (c call) giveConfinedSocket() trap.Reply {
	family, kind, protocol := c.Int(0), c.Int(1)|unix.SOCK_CLOEXEC, c.Int(2)
	i := session.State[island](c.Session)
	i.mu.Lock()
	defer i.mu.Unlock()
	if !i.isTried {
		i.network, _ = spawn.NewNetwork()
		i.isTried = true
	}
	if i.network != nil {
		return c.giveSocket(i.network.Socket(family, kind, protocol))
	}
	return c.giveSocket(muteSocket(family, kind, protocol))
}

func (i *island) close() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.network != nil {
		i.network.Close()
	}
	i.network, i.isTried = nil, true
}

// muteSocket makes one that can neither send nor receive. Nothing undoes a shutdown, or a locked filter.
func muteSocket(family, kind, protocol int) (int, error) {
	fd, err := unix.Socket(family, kind, protocol)
	if err != nil {
		return -1, err
	}
	_ = unix.Shutdown(fd, unix.SHUT_WR) // it takes effect, though it says that there is no connection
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
	return socket{fd: fd}.namespace()
})

func (s socket) namespace() uint64 {
	cookie, _ := unix.GetsockoptUint64(s.fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	return cookie
}

func (s socket) isOnIsland() bool {
	return hostNamespace() != 0 && s.namespace() != 0 && s.namespace() != hostNamespace()
}

func (c call) isConfined(s socket) bool {
	return c.confinesDatagrams() && s.isInternet() && s.option(unix.SO_TYPE) == unix.SOCK_DGRAM
}

// useConfined handles a bind or a connect. A mute socket may take a free port, as Gradle's does, but no service's.
func (c call) useConfined(s socket, to address, number uintptr) error {
	isHarmless := number == unix.SYS_BIND && to.ip.Port() == 0 || number == unix.SYS_CONNECT && to.ip.Port() == muslProbePort
	if isLocal(to) && (s.isOnIsland() || isHarmless) || number == unix.SYS_BIND && s.isOnIsland() {
		return c.makeUnjudged(s, number, to)
	}
	return c.refuseDatagrams()
}

func isLocal(to address) bool { return to.ip.Addr().IsLoopback() || to.ip.Addr().IsUnspecified() }

func (c call) refuseDatagrams() error {
	c.describeDatagrams()
	return c.Authorize(esauth.Connect, func() trap.Reply { return trap.Failure(unix.ENETUNREACH) })
}

// sendTo only explains. The kernel would send nothing out of the session either.
func sendTo(c call) error {
	if s, err := c.borrowSocket(); err == nil && c.isConfined(s) {
		if to, err := c.addressAt(4); err == nil && to.ip.IsValid() && (!isLocal(to) || !s.isOnIsland()) {
			return c.refuseDatagrams()
		}
	}
	c.MayBlock()
	return c.Reply(trap.PassOn)
}

// confinementRules keep a program from administering the namespace, as its owner could through any of its sockets.
// They refuse what the kernel refuses to an ordinary user anyway.
func confinementRules() (set, get filter.Rule) {
	on := func(level uint32, option filter.Test) filter.Case {
		return filter.When(filter.Fail(unix.EPERM), filter.Is(1, level), option)
	}
	const firstFirewallOption = 64
	for _, firewall := range []filter.Case{
		on(unix.IPPROTO_IP, filter.HasAny(2, ^uint32(firstFirewallOption-1))),
		on(unix.IPPROTO_IPV6, filter.Masked(2, ^uint32(1), firstFirewallOption)),
	} {
		set, get = append(set, firewall), append(get, firewall)
	}
	get = append(get, on(unix.IPPROTO_IPV6, filter.Masked(2, ^uint32(1), firstFirewallOption+4)))
	return append(set,
		on(unix.IPPROTO_IP, filter.Is(2, unix.IP_IPSEC_POLICY)), on(unix.IPPROTO_IP, filter.Is(2, unix.IP_XFRM_POLICY)),
		on(unix.IPPROTO_IPV6, filter.Is(2, unix.IPV6_IPSEC_POLICY)), on(unix.IPPROTO_IPV6, filter.Is(2, unix.IPV6_XFRM_POLICY))), get
}
