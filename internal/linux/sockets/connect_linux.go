package sockets

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/names"
	"github.com/contain/contain/internal/linux/trap"
)

func connect(c call) error {
	s, err := c.borrowSocket()
	if fate, isSettled := errors.AsType[settled](err); isSettled && fate.collect() {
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
	case to.family != s.family && (to.family != unix.AF_INET || s.option(unix.SO_TYPE) == unix.SOCK_STREAM):
		return unix.EAFNOSUPPORT
	case to.ip == names.Nameserver:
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
	// To the kernel 0.0.0.0 and :: mean any address of this machine. Pick loopback, so that it can be checked.
	if ip == netip.IPv4Unspecified() {
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	} else if ip == netip.IPv6Unspecified() {
		ip = netip.IPv6Loopback()
	}
	name, isNamed := c.net.names.Name(ip)
	c.Event.Endpoint = grant.Endpoint{Host: name, Port: port}

	target := netip.AddrPortFrom(ip, port)
	facet, isGranted := c.Session.Policy.AllowsNet(grant.Connect, c.Event.Endpoint)
	if !isGranted && s.option(unix.SO_TYPE) == unix.SOCK_STREAM {
		c.Event.Own = c.listensOn(func(l *listener) bool { return l.accepts(target, isNamed, name) })
		c.Event.WasOwn = !c.Event.Own && ip.IsLoopback() && !isNamed &&
			(c.hasBound(boundName{port: port}) || c.couldListenOn(port))
	}
	if c.Session.Learning && s.option(unix.SO_TYPE) != unix.SOCK_STREAM {
		// Making this UDP socket was already recorded as needing every host, which covers this one.
		return c.makeUnjudged(s, unix.SYS_CONNECT, to)
	}
	way := c.chooseRoute(s)
	return c.Perform(esauth.Connect, func() trap.Reply {
		d := c.newDial(s)
		if way != nil {
			return d.dialRoute(way)
		}
		r := d.dialHost(to, ip, isNamed)
		// With every host granted, a program has the same network as outside.
		if isGranted && policy.HostOf(facet) != policy.AnyHost {
			c.Authorizer.NoteDial(c.Session, c.Event.Endpoint, d.failure(r.Errno))
		}
		return r
	})
}

// dialHost connects to the endpoint of the event. If the endpoint has a name, ip is its placeholder address.
func (d *dial) dialHost(to address, ip netip.Addr, isNamed bool) trap.Reply {
	candidates := []netip.Addr{ip}
	if isNamed {
		var err error
		if candidates, err = d.resolve(d.Event.Endpoint.Host); err == nil {
			candidates, err = d.vet(candidates)
		}
		if err != nil {
			return trap.Failure(err)
		}
	}
	var targets [][]byte
	for _, candidate := range candidates {
		// The name may have other addresses than the one that the session listens on.
		real := netip.AddrPortFrom(candidate, to.ip.Port())
		if isNamed && d.Event.Own && !d.listensOn(func(l *listener) bool { return l.accepts(real, false, "") }) {
			continue
		}
		if raw, reachable := internetAddress(to.family, real, to.scope); reachable {
			targets = append(targets, raw)
		}
	}
	return d.dialInternet(targets)
}
