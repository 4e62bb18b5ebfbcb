// Package sockets handles a session's socket calls, and the lookups of its names.
//
// A session gets only sockets that can reach nobody until they are connected: TCP and Unix streams. Every connect, bind
// and listen is then made by the supervisor. A datagram socket names its peer in memory at each send, which cannot be
// checked, so a datagram socket takes a grant of the whole network, or is confined to the session.
package sockets

import (
	"cmp"
	"encoding/binary"
	"os"
	"strconv"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// Network is what a supervisor keeps about the sockets of all its sessions.
//
// The lock order is bindings.mu, then either the Keeper's lock or one session's own.mu.
type Network struct {
	// OnMappedBind, if not nil, is told of each socket that is bound in a mapping, with the path that the caller gave.
	OnMappedBind func(socket int, spelling string)

	server    *trap.Server
	keeper    Keeper // nil if sockets can be copied from the caller
	bindings  bindings
	resolvers resolvers
	hosts     Hosts
	loopback  Loopback // or nil
}

// These bound the tables of sockets and of processes. Closing is never trapped, so only age removes an entry.
const maxBindings, maxReaders = 16384, 4096

type call struct {
	*trap.Call
	net *Network
}

const socketTypeMask = 0xf

// OfType tests the type that a call to socket asks for.
func OfType(kind uint32) filter.Test { return filter.Masked(1, socketTypeMask, kind) }

// connectedKinds are the tests that single out each socket that is always allowed.
func connectedKinds() (kinds [][]filter.Test) {
	local := filter.Is(0, unix.AF_UNIX)
	for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
		for _, protocol := range []uint32{0, unix.IPPROTO_TCP} {
			tcp := []filter.Test{filter.Is(0, family), OfType(unix.SOCK_STREAM), filter.Is(2, protocol)}
			kinds = append(kinds, tcp)
		}
	}
	return append(kinds,
		[]filter.Test{local, OfType(unix.SOCK_STREAM)},
		[]filter.Test{local, OfType(unix.SOCK_SEQPACKET)},
		// Lists the interfaces. Changing them takes a capability.
		[]filter.Test{filter.Is(0, unix.AF_NETLINK), filter.Is(2, unix.NETLINK_ROUTE)})
}

// New adds the socket calls to a server's table. Any of the other arguments may be nil.
func New(server *trap.Server, hosts Hosts, loopback Loopback, newKeeper func(*trap.Server) Keeper) *Network {
	n, t := &Network{server: server, hosts: cmp.Or[Hosts](hosts, noHosts{}), loopback: loopback}, server.Table
	n.bindings.byCookie, _ = lru.New[uint64, grant.Endpoint](maxBindings) // only a size below one fails
	n.resolvers.readers, _ = lru.New[int, bool](maxReaders)
	with := func(handle func(call) error) func(*trap.Call) error {
		return func(c *trap.Call) error { return handle(call{c, n}) }
	}
	// Go asks for MPTCP first, and on this error falls back on TCP.
	rule := filter.Rule{filter.When(filter.Fail(unix.EPROTONOSUPPORT), filter.Is(2, unix.IPPROTO_MPTCP))}
	if newKeeper != nil {
		n.keeper = newKeeper(server)
	} else {
		for _, tests := range connectedKinds() {
			rule = append(rule, filter.When(filter.Allow, tests...))
		}
	}
	t.Trap(unix.SYS_SOCKET, "socket", with(newSocket), append(rule, trap.If())...)
	t.Trap(unix.SYS_SOCKETPAIR, "socketpair", with(newPair),
		filter.When(filter.Allow, filter.Is(0, unix.AF_UNIX), OfType(unix.SOCK_STREAM)),
		filter.When(filter.Allow, filter.Is(0, unix.AF_UNIX), OfType(unix.SOCK_SEQPACKET)), trap.If())
	t.Trap(unix.SYS_CONNECT, "connect", with(connect))
	t.Trap(unix.SYS_BIND, "bind", with(bind))
	t.Trap(unix.SYS_LISTEN, "listen", with(listen))

	t.Trap(unix.SYS_SETSOCKOPT, "setsockopt", with(setSteeringOption), steeringRule()...)
	// TCP Fast Open connects in a send. EOPNOTSUPP is the answer of a kernel that has the feature off.
	for number, flagsArg := range map[int]int{unix.SYS_SENDTO: 3, unix.SYS_SENDMSG: 2, unix.SYS_SENDMMSG: 3} {
		isFastOpen := filter.HasAny(flagsArg, unix.MSG_FASTOPEN)
		t[number].Rule = filter.Rule{filter.When(filter.Fail(unix.EOPNOTSUPP), isFastOpen)}
	}
	t[unix.SYS_GETSOCKNAME] = trap.Entry{}
	if loopback != nil {
		hasAddress := filter.Not(filter.Is(5, 0))
		t.Trap(unix.SYS_SENDTO, "sendto", with(sendTo), append(t[unix.SYS_SENDTO].Rule, trap.If(hasAddress))...)
	}
	return n
}

func newSocket(c call) error {
	family, kind, protocol := c.Int(0), c.Int(1)&socketTypeMask, c.Int(2)
	isInternet := family == unix.AF_INET || family == unix.AF_INET6
	isUDP := protocol == 0 || protocol == unix.IPPROTO_UDP
	isPing := protocol == unix.IPPROTO_ICMP || protocol == unix.IPPROTO_ICMPV6
	e := &c.Event
	switch {
	case isInternet && kind == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP),
		family == unix.AF_UNIX && (kind == unix.SOCK_STREAM || kind == unix.SOCK_SEQPACKET),
		family == unix.AF_NETLINK && protocol == unix.NETLINK_ROUTE:
		return c.Reply(c.makeSocket())
	case isInternet && kind == unix.SOCK_DGRAM && (isUDP || isPing):
		if c.FollowsMark && family == unix.AF_INET {
			return c.Reply(c.giveResolverSocket())
		}
		if c.confinesUDP() && isUDP {
			fd, err := c.net.loopback.UDPSocket(c.Session, family, c.Int(1)|unix.SOCK_CLOEXEC, protocol)
			return c.Reply(c.giveSocket(fd, err))
		}
		if c.needsInertSocket() {
			return c.Reply(c.giveSocket(unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)))
		}
		c.describeDatagrams()
		e.Routine = e.Routine || c.mayBeCurlProbe()
	case family == unix.AF_UNIX:
		e.Target, e.Refusal = "Unix datagram socket", "it could send to any socket on the machine"
	default:
		e.Target, e.Refusal = "raw or special socket", "no facet grants this kind of socket"
		// The C library and login tools ask the kernel's audit service unprompted.
		e.Routine = family == unix.AF_NETLINK
	}
	if e.Routine && c.Session.Learning {
		return c.Reply(c.makeSocket())
	}
	return c.Authorize(esauth.Connect, c.makeSocket)
}

// describeAnyHost is for a call after which packets can go anywhere.
func (c call) describeAnyHost(target string) {
	c.Event.Endpoint, c.Event.Target = grant.Endpoint{Host: "*"}, target
}

func (c call) describeDatagrams() {
	c.describeAnyHost("UDP")
	// After a lookup, libc makes such sockets only to sort the addresses.
	c.Event.Routine = c.net.resolvers.readers.Contains(procfs.Leader(c.Thread()))
}

// makeSocket leaves the call to the kernel, unless the supervisor must keep a copy.
func (c call) makeSocket() trap.Reply {
	if c.net.keeper == nil {
		return trap.PassOn
	}
	c.Repeatable = true // a socket that is not handed over is only closed
	return c.AsCaller(func() trap.Reply {
		return c.giveSocket(unix.Socket(c.Int(0), c.Int(1)|unix.SOCK_CLOEXEC, c.Int(2)))
	})
}

// giveSocket answers a call to socket with a socket that the supervisor has made.
func (c call) giveSocket(fd int, err error) trap.Reply {
	if err != nil {
		descriptors.NoteError(err)
		return trap.Failure(err)
	}
	closeOnExec := c.Int(1)&unix.SOCK_CLOEXEC != 0
	if c.net.keeper == nil {
		return c.Give(fd, nil, closeOnExec)
	}
	return c.net.keeper.Give(c.Call, fd, closeOnExec)
}

// newPair makes a datagram pair out of sequenced packets, which keep the bounds of messages too, but ignore any
// address that a send names.
func newPair(c call) error {
	if c.Int(0) != unix.AF_UNIX || c.Int(1)&socketTypeMask != unix.SOCK_DGRAM {
		return unix.EOPNOTSUPP
	}
	flags := c.Int(1) &^ socketTypeMask
	return c.Reply(c.AsCaller(func() trap.Reply {
		numbers := make([]byte, 8)
		if err := c.Write(3, numbers); err != nil {
			return trap.Failure(err) // a bad pointer must fail before the caller is given descriptors
		}
		if _, err := c.NeedRoom(2); err != nil {
			return trap.Failure(err) // if the second descriptor failed, the first could not be taken back
		}
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|flags, c.Int(2))
		if err != nil {
			return trap.Failure(err)
		}
		for i, end := range ends {
			given := c.Give(end, nil, flags&unix.SOCK_CLOEXEC != 0)
			binary.NativeEndian.PutUint32(numbers[4*i:], uint32(given.Value))
			if given.Errno != 0 {
				err = given.Errno
			}
		}
		if err != nil {
			return trap.Failure(err)
		}
		return trap.Done(c.Write(3, numbers))
	}))
}

// Some libraries make a UDP socket only to learn whether an address family works. If the socket is refused, curl gives
// up IPv6 and musl fails the whole lookup. They get a Unix socket, which no send can give a peer, so a wrong guess at
// the caller opens nothing.

// MuslProbePort is where musl connects, on loopback, to serve AI_ADDRCONFIG.
const MuslProbePort = 65535

func (c call) needsInertSocket() bool {
	s := c.Session
	return !s.Learning && s.Policy.HasNet() && !s.Policy.OpenNetwork() && (c.mayBeCurlProbe() || c.mayBeMuslProbe())
}

func (c call) mayBeCurlProbe() bool {
	return c.Int(0) == unix.AF_INET6 && c.Int(1) == unix.SOCK_DGRAM && c.Int(2) == 0
}

func (c call) mayBeMuslProbe() bool {
	if c.Int(1) != unix.SOCK_DGRAM|unix.SOCK_CLOEXEC || c.Int(2) != unix.IPPROTO_UDP {
		return false
	}
	maps, err := os.ReadFile("/proc/" + strconv.Itoa(c.Thread()) + "/maps")
	return err == nil && !strings.Contains(string(maps), "/libc.so.6")
}

// connectInert lets musl's probe succeed, and refuses any other use as UDP.
func (c call) connectInert(to address) error {
	if to.ip.Addr().IsLoopback() && to.ip.Port() == MuslProbePort {
		return c.Reply(trap.Done(nil))
	}
	c.describeDatagrams()
	return c.Perform(esauth.Connect, func() trap.Reply { return trap.Failure(unix.EINVAL) })
}
