package seccomp

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/linux/filter"
)

// A session gets only sockets that can reach nobody until they are connected:
// TCP and Unix streams. Every connect, bind and listen is then made by the
// supervisor. A datagram socket names its peer in memory at each send, which
// cannot be checked, so it takes a grant of the whole network.

const socketTypeMask = 0xf

func ofType(kind uint32) filter.Test { return filter.Masked(1, socketTypeMask, kind) }

// connectedKinds are the tests that single out each socket that is always allowed.
func connectedKinds() (kinds [][]filter.Test) {
	local := filter.Is(0, unix.AF_UNIX)
	for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
		for _, protocol := range []uint32{0, unix.IPPROTO_TCP} {
			kinds = append(kinds, []filter.Test{filter.Is(0, family), ofType(unix.SOCK_STREAM), filter.Is(2, protocol)})
		}
	}
	return append(kinds, []filter.Test{local, ofType(unix.SOCK_STREAM)}, []filter.Test{local, ofType(unix.SOCK_SEQPACKET)},
		// Lists the interfaces. Changing them takes a capability.
		[]filter.Test{filter.Is(0, unix.AF_NETLINK), filter.Is(2, unix.NETLINK_ROUTE)})
}

func (t table) addSockets(keepsCopies bool) {
	// Go asks for MPTCP first, and on this error falls back on TCP.
	rule := filter.Rule{filter.When(filter.Fail(unix.EPROTONOSUPPORT), filter.Is(2, unix.IPPROTO_MPTCP))}
	if !keepsCopies {
		for _, tests := range connectedKinds() {
			rule = append(rule, filter.When(filter.Allow, tests...))
		}
	}
	t.trap(unix.SYS_SOCKET, "socket", newSocket, append(rule, notifyIf())...)
	t.trap(unix.SYS_SOCKETPAIR, "socketpair", newPair,
		filter.When(filter.Allow, filter.Is(0, unix.AF_UNIX), ofType(unix.SOCK_STREAM)),
		filter.When(filter.Allow, filter.Is(0, unix.AF_UNIX), ofType(unix.SOCK_SEQPACKET)), notifyIf())
	t.trap(unix.SYS_CONNECT, "connect", connect)
	t.trap(unix.SYS_BIND, "bind", bind)
	t.trap(unix.SYS_LISTEN, "listen", listen)

	// Fast Open connects in a send. This is the answer of a kernel that has it off.
	for number, flagsArg := range map[int]int{unix.SYS_SENDTO: 3, unix.SYS_SENDMSG: 2, unix.SYS_SENDMMSG: 3} {
		t[number].rule = filter.Rule{filter.When(filter.Fail(unix.EOPNOTSUPP), filter.HasAny(flagsArg, unix.MSG_FASTOPEN))}
	}
}

func newSocket(c *call) error {
	family, kind, protocol := c.int(0), c.int(1)&socketTypeMask, c.int(2)
	isInternet := family == unix.AF_INET || family == unix.AF_INET6
	e := &c.event
	switch {
	case isInternet && kind == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP),
		family == unix.AF_UNIX && (kind == unix.SOCK_STREAM || kind == unix.SOCK_SEQPACKET),
		family == unix.AF_NETLINK && protocol == unix.NETLINK_ROUTE:
		return c.answer(c.makeSocket())
	case isInternet && kind == unix.SOCK_DGRAM && (protocol == 0 || protocol == unix.IPPROTO_UDP || protocol == unix.IPPROTO_ICMP || protocol == unix.IPPROTO_ICMPV6):
		if c.followsResolverConfig && family == unix.AF_INET {
			return c.answer(c.giveResolverSocket())
		}
		if c.needsInertSocket() {
			return c.answer(c.giveInertSocket())
		}
		c.describeDatagrams()
		e.Routine = e.Routine || c.mayBeCurlProbe()
	case family == unix.AF_UNIX:
		e.Target, e.Refusal = "Unix datagram socket", "it could send to any socket on the machine"
	default:
		// The C library and login tools ask the kernel's audit service unprompted.
		e.Target, e.Refusal, e.Routine = "raw or special socket", "no facet grants this kind of socket", family == unix.AF_NETLINK
	}
	if e.Routine && c.sandbox.session.Advisory {
		return c.answer(c.makeSocket())
	}
	return c.authorize(esauth.Connect, func(c *call, _ event.Verdict) reply { return c.makeSocket() })
}

// describeAnyHost is for a call after which packets can go anywhere.
func (c *call) describeAnyHost(target string) {
	c.event.Endpoint, c.event.Target = grant.Endpoint{Host: "*"}, target
}

func (c *call) describeDatagrams() {
	c.describeAnyHost("UDP")
	// After a lookup, libc makes such sockets only to sort the addresses.
	c.event.Routine = c.hasLookedUpNames()
}

// makeSocket leaves it to the kernel, unless the supervisor must keep a copy.
func (c *call) makeSocket() reply {
	if c.source.kept == nil {
		return passOn
	}
	c.repeatable = true // as an open is
	return c.asCaller(func() reply {
		fd, err := unix.Socket(c.int(0), c.int(1)|unix.SOCK_CLOEXEC, c.int(2))
		if err != nil {
			return failure(err)
		}
		return c.giveSocket(fd)
	})
}

// giveSocket answers a call to socket with one that was made here.
func (c *call) giveSocket(fd int) reply {
	closeOnExec := c.int(1)&unix.SOCK_CLOEXEC != 0
	if c.source.kept == nil {
		return c.give(fd, nil, closeOnExec)
	}
	number, err := c.source.listener.Install(c.ID, fd, closeOnExec)
	if err != nil {
		_ = unix.Close(fd)
		return failure(err)
	}
	c.source.kept.add(fd)
	return result(number, nil)
}

// newPair makes a datagram pair out of sequenced packets, which keep the bounds
// of messages too but ignore any address that a send names.
func newPair(c *call) error {
	if c.int(0) != unix.AF_UNIX || c.int(1)&socketTypeMask != unix.SOCK_DGRAM {
		return unix.EOPNOTSUPP
	}
	flags := c.int(1) &^ socketTypeMask
	return c.answer(c.asCaller(func() reply {
		numbers := make([]byte, 8)
		if err := c.write(3, numbers); err != nil {
			return failure(err) // found out before the caller has anything to lose
		}
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|flags, c.int(2))
		if err != nil {
			return failure(err)
		}
		for i, end := range ends {
			given := c.give(end, nil, flags&unix.SOCK_CLOEXEC != 0)
			if binary.NativeEndian.PutUint32(numbers[4*i:], uint32(given.value)); given.errno != 0 {
				err = given.errno
			}
		}
		if err != nil {
			return failure(err)
		}
		return done(c.write(3, numbers))
	}))
}
