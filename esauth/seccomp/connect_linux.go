package seccomp

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/names"
)

func connect(c *call) error {
	s, err := c.borrowSocket()
	if fate, isSettled := errors.AsType[settled](err); isSettled && fate.collect() {
		return c.answer(done(nil))
	} else if err != nil {
		return err
	}
	to, err := c.address()
	switch {
	case err != nil:
		return err
	case s.family == unix.AF_NETLINK, s.isInternet() && to.family == unix.AF_UNSPEC:
		// The second disconnects. Whatever comes next is judged afresh.
		return c.answer(c.asCaller(func() reply { return done(s.callWith(unix.SYS_CONNECT, to.raw)) }))
	case s.family == unix.AF_UNIX && to.ip.IsValid() && s.option(unix.SO_TYPE) == unix.SOCK_SEQPACKET:
		return c.connectInert(to)
	case s.family == unix.AF_UNIX && to.path == "" && to.abstract == "":
		return unix.EINVAL
	case s.family == unix.AF_UNIX:
		return c.connectLocal(s, to)
	case !s.isInternet():
		return refuse(c)
	case to.family != s.family && (to.family != unix.AF_INET || s.option(unix.SO_TYPE) == unix.SOCK_STREAM):
		return unix.EAFNOSUPPORT
	case to.ip == names.Nameserver:
		return c.answer(c.connectResolver(s))
	}
	return c.connectInternet(s, to)
}

func (c *call) connectLocal(s socket, to address) error {
	if to.path == "" {
		c.event.Target = "@" + to.abstract[1:]
		c.event.Own = c.sandbox.listensOn(func(l *listener) bool { return l.abstract == to.abstract && l.kind == s.option(unix.SO_TYPE) })
		if !c.event.Own && c.sandbox.hasBound(boundName{abstract: to.abstract}) {
			return unix.ECONNREFUSED
		}
		return c.perform(esauth.Connect, func() reply { return c.dialLocal(s, to.raw) })
	}
	o := &c.object
	c.event.Object = o
	if err := c.view().Lookup(o, unix.AT_FDCWD, to.path, resolve.Exact); err != nil {
		return err
	}
	return c.perform(esauth.Connect, func() reply {
		if !o.Exists() {
			return failure(o.Missing)
		}
		return c.dialLocal(s, unixAddress(o.HandlePath()))
	})
}

func (c *call) connectInternet(s socket, to address) error {
	ip, port := to.ip.Addr(), to.ip.Port()
	// The kernel takes these for "this machine", at an address of its choosing.
	if ip == netip.IPv4Unspecified() {
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	} else if ip == netip.IPv6Unspecified() {
		ip = netip.IPv6Loopback()
	}
	name, isNamed := c.source.names.Name(ip)
	if !isNamed {
		name = ip.String()
	}
	c.event.Endpoint = grant.Endpoint{Host: name, Port: port}

	b, target := c.sandbox, netip.AddrPortFrom(ip, port)
	if _, isGranted := b.session.Policy.AllowsNet(grant.Connect, c.event.Endpoint); !isGranted && s.option(unix.SO_TYPE) == unix.SOCK_STREAM {
		c.event.Own = b.listensOn(func(l *listener) bool { return l.accepts(target, isNamed, name) })
		if !c.event.Own && ip.IsLoopback() && !isNamed && b.hasBound(boundName{port: port}) && !b.session.Advisory {
			return unix.ECONNREFUSED // its own server, not up yet or gone again
		}
	}
	if c.sandbox.session.Advisory && s.option(unix.SO_TYPE) != unix.SOCK_STREAM {
		// The socket itself was the finding.
		return c.answer(c.asCaller(func() reply { return done(s.callWith(unix.SYS_CONNECT, to.raw)) }))
	}
	return c.perform(esauth.Connect, func() reply {
		d, candidates := c.newDial(s), []netip.Addr{ip}
		if isNamed {
			var err error
			if candidates, err = d.resolve(name); err != nil {
				return failure(err)
			}
		}
		var targets [][]byte
		for _, candidate := range candidates {
			// The name may have other addresses than the one that the session listens on.
			real := netip.AddrPortFrom(candidate, port)
			if isNamed && c.event.Own && !b.listensOn(func(l *listener) bool { return l.accepts(real, false, "") }) {
				continue
			}
			if raw, reachable := internetAddress(to.family, real, to.scope); reachable {
				targets = append(targets, raw)
			}
		}
		return d.dialInternet(targets)
	})
}
