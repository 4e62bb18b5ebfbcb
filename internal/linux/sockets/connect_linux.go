package sockets

import (
	"cmp"
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/trap"
)

func connect(c call) error {
	s, err := c.borrowSocket()
	if fate, isSettled := errors.AsType[Settled](err); isSettled && fate.Collect != nil && fate.Collect() {
		return c.Reply(trap.Done(nil))
	} else if err != nil {
		return err
	}
	to, err := c.address()
	switch {
	case err != nil:
		return err
	case s.family == unix.AF_NETLINK, s.isInternet() && to.family == unix.AF_UNSPEC:
		// Neither reaches a host: netlink talks to the kernel, and AF_UNSPEC disconnects.
		return c.makeUnjudged(s, unix.SYS_CONNECT, to)
	case s.family == unix.AF_UNIX && to.ip.IsValid() && s.option(unix.SO_TYPE) == unix.SOCK_SEQPACKET:
		return c.connectInert(to)
	case s.family == unix.AF_UNIX && to.path == "" && to.abstract == "":
		return unix.EINVAL
	case s.family == unix.AF_UNIX:
		return c.connectLocal(s, to)
	case !s.isInternet():
		return c.Refuse()
	case to.family != s.family && (to.family != unix.AF_INET || s.IsStream()):
		return unix.EAFNOSUPPORT
	case to.ip == Nameserver:
		return c.Reply(c.connectResolver(s))
	case c.isConfined(s):
		return c.useConfined(s, to, unix.SYS_CONNECT)
	}
	return c.connectInternet(s, to)
}

// makeUnjudged makes a connect or a bind that raises no question of policy.
func (c call) makeUnjudged(s socket, number uintptr, to address) error {
	return c.Reply(c.AsCaller(func() trap.Reply { return trap.Done(s.callWith(number, to.raw)) }))
}

func (c call) connectLocal(s socket, to address) error {
	if to.path == "" {
		c.Event.Target = "@" + to.abstract[1:]
		c.Event.Own = c.listensOn(func(l *listener) bool {
			return l.abstract == to.abstract && l.kind == s.option(unix.SO_TYPE)
		})
		c.Event.WasOwn = !c.Event.Own && c.hasBound(boundName{abstract: to.abstract})
		return c.Perform(esauth.Connect, func() trap.Reply { return c.dialLocal(s, to.raw) })
	}
	o := &c.Object
	c.Event.Object = o
	if err := c.View().Lookup(o, unix.AT_FDCWD, to.path, resolve.Exact); err != nil {
		return err
	}
	return c.Perform(esauth.Connect, func() trap.Reply {
		if !o.Exists() {
			return trap.Failure(o.Missing)
		}
		return c.dialLocal(s, unixAddress(o.HandlePath()))
	})
}

func (c call) connectInternet(s socket, to address) error {
	ip, port := to.ip.Addr(), to.ip.Port()
	// To the kernel 0.0.0.0 and :: mean any address of this machine. Loopback is chosen, so that it can be checked.
	if ip == netip.IPv4Unspecified() {
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	} else if ip == netip.IPv6Unspecified() {
		ip = netip.IPv6Loopback()
	}
	e, name, isStream := &c.Event, c.net.hosts.Name(ip), s.IsStream()
	e.Endpoint = grant.Endpoint{Host: cmp.Or(name, ip.String()), Port: port}
	if _, isGranted := c.Session.Policy.AllowsNet(grant.Connect, e.Endpoint); !isGranted && isStream {
		e.Own = c.listensOn(func(l *listener) bool { return l.accepts(netip.AddrPortFrom(ip, port), name) })
		isOtherLoopback := !e.Own && ip.IsLoopback() && name == ""
		e.WasOwn = isOtherLoopback && (c.hasBound(boundName{port: port}) || c.couldListenOn(port))
	}
	if c.Session.Learning && !isStream {
		// Making this UDP socket was already recorded as needing every host.
		return c.makeUnjudged(s, unix.SYS_CONNECT, to)
	}
	if !e.Own {
		e.Refusal = c.net.hosts.Refusal(c.Session, e.Endpoint)
	}
	d := c.newDial(s)
	d.asked, d.Addr, d.IsNamed = to, ip, name != ""
	connect := c.net.hosts.Prepare(d)
	return c.Perform(esauth.Connect, func() trap.Reply { return trap.Done(connect()) })
}
