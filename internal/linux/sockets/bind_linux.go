package sockets

import (
	"cmp"
	"errors"
	"net/netip"
	"path"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// bindings remembers what each socket was bound to, as the caller asked for it. A listen is judged by that request:
// getsockname can show an address that the socket will not keep, and cannot show that any port would have done.
type bindings struct {
	mu       sync.Mutex // keeps a bind and a listen of the same socket apart
	byCookie *lru.Cache[uint64, grant.Endpoint]
}

// get must be called with mu locked. A socket that has been forgotten counts as unbound.
func (b *bindings) get(cookie uint64) grant.Endpoint {
	if endpoint, found := b.byCookie.Peek(cookie); found {
		return endpoint
	}
	return grant.Endpoint{Host: "0.0.0.0"} // where listen puts an unbound socket
}

func bind(c call) error {
	s, err := c.borrowSocket()
	if _, isSettled := errors.AsType[Settled](err); isSettled {
		return unix.EINVAL
	} else if err != nil {
		return err
	}
	to, err := c.address()
	switch {
	case err != nil:
		return err
	case s.family == unix.AF_UNIX && to.family == unix.AF_INET && c.net.resolvers.has(s):
		return c.Reply(c.bindResolverSocket())
	case s.family == unix.AF_UNIX && to.path != "":
		return c.bindPath(s, to)
	case s.family == unix.AF_NETLINK || s.family == unix.AF_UNIX:
		return c.Reply(c.AsCaller(func() trap.Reply { return trap.Done(c.bindTo(s, to.raw)) }))
	case !s.isInternet():
		return c.Refuse()
	case to.family != s.family:
		return unix.EAFNOSUPPORT
	case c.isConfined(s):
		return c.useConfined(s, to, unix.SYS_BIND)
	}
	return c.bindInternet(s, to)
}

func (c call) bindTo(s socket, raw []byte) error {
	err := c.UnderOwnRules(func() error { return s.callWith(unix.SYS_BIND, raw) })
	if errors.Is(err, unix.EADDRINUSE) && s.kept != nil {
		s.kept.Sweep() // the port may be held only by our copy of a socket that the caller has closed
		err = s.callWith(unix.SYS_BIND, raw)
	}
	if err == nil && s.family != unix.AF_NETLINK {
		if s.kept != nil {
			s.kept.NoteBound()
		}
		c.noteBound(s)
	}
	return err
}

func (c call) bindInternet(s socket, to address) error {
	name := c.net.hosts.Name(to.ip.Addr())
	isNamed := name != ""
	endpoint := grant.Endpoint{Host: cmp.Or(name, to.ip.Addr().String()), Port: to.ip.Port()}
	action := func() trap.Reply {
		raw := to.raw
		if isNamed {
			var err error
			if raw, err = c.resolveForBind(s, endpoint); err != nil {
				return trap.Failure(err)
			}
		}
		b := &c.net.bindings
		b.mu.Lock()
		defer b.mu.Unlock()
		// A stream socket is restricted when it listens, since until then it may be a client.
		if s.option(unix.SO_TYPE) == unix.SOCK_DGRAM && endpoint.Port != 0 {
			if err := c.restrictToLoopback(s, endpoint); err != nil {
				return trap.Failure(err)
			}
		}
		err := c.bindTo(s, raw)
		if err == nil {
			b.byCookie.Add(s.cookie(), endpoint)
		}
		return trap.Done(err)
	}
	if endpoint.Port != 0 || isNamed {
		c.Event.Endpoint = endpoint
		return c.Perform(esauth.Listen, action)
	}
	// A link-local address ties the socket to an interface, even if the bind fails.
	if ip := to.ip.Addr(); ip.Is6() && ip.IsLinkLocalUnicast() {
		if _, mayListen := c.Session.Policy.AllowsNet(grant.Listen, endpoint); !mayListen {
			c.describeAnyHost(interfaceChoice)
			return c.Perform(esauth.Connect, action)
		}
	}
	// With any port, a client is choosing its source address, or Go is probing IPv6. A server is judged at listen.
	return c.Reply(c.AsCaller(action))
}

func (c call) resolveForBind(s socket, endpoint grant.Endpoint) ([]byte, error) {
	addrs, err := c.net.hosts.Resolve(c.newDial(s), endpoint.Host)
	if err != nil {
		return nil, err
	}
	for _, addr := range addrs {
		if raw, fits := internetAddress(s.family, netip.AddrPortFrom(addr, endpoint.Port), 0); fits {
			return raw, nil
		}
	}
	return nil, unix.EADDRNOTAVAIL
}

func (c call) bindPath(s socket, to address) error {
	o := &c.Object
	c.Event.Object, c.Event.Change.Kind = o, unix.S_IFSOCK
	c.ExcludeChanges()
	if err := c.View().Lookup(o, unix.AT_FDCWD, to.path, resolve.Entry); err != nil {
		return err
	}
	if o.Exists() && !c.Session.Policy.Hides(o) {
		return unix.EADDRINUSE
	}
	return c.Perform(esauth.Create, func() trap.Reply {
		if o.CutShort || o.WantsDir && !o.Exists() {
			return trap.Failure(o.Missing)
		}
		err := c.bindChecked(spawn.Binding{Socket: s.fd, Address: to.raw, Umask: c.Umask()})
		if err == nil && o.Redirected && c.net.OnMappedBind != nil {
			c.net.OnMappedBind(s.fd, to.path)
		}
		return trap.Done(err)
	})
}

func (c call) bindChecked(binding spawn.Binding) (err error) {
	o := &c.Object
	if c.Session.Policy.Performs.Changes || o.Redirected {
		return c.bindInDirectory(binding)
	}
	// A path through /proc would lead elsewhere in the process that binds.
	// So that process binds the bare name in the directory that was checked.
	layers := c.Session
	floor := landlock.Floor{Session: c.Session}
	if o.PID != 0 || o.Strays || !floor.Enforces(landlock.ChangeName, o) {
		layers, binding.Address = nil, unixAddress(path.Base(o.Path))
		binding.Dir, err = resolve.OpenCanonical(resolve.Dir(o.Path), unix.O_PATH, 0)
	} else {
		binding.Dir, err = procfs.OpenDescriptor(c.Thread(), unix.AT_FDCWD)
	}
	if err != nil {
		return err
	}
	defer unix.Close(binding.Dir)
	return c.UnderOwnRules(func() error { return bindUnderLayers(layers, binding) })
}

// bindInDirectory is for a mapping, and for a session whose changes are performed. It binds under a layer for
// that one directory, and not the session's. The address keeps its spelling, which programs read back.
// No process of the session can change what the path means before the call is answered.
func (c call) bindInDirectory(binding spawn.Binding) error {
	o := &c.Object
	dir, err := resolve.OpenCanonical(resolve.Dir(o.Path), unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	binding.Dir = dir
	if o.Redirected && familyBytes+len(o.Path) < unix.SizeofSockaddrUnix {
		binding.Address = unixAddress(o.Path) // the socket's peers see this path, and can use it too
	} else if o.PID != 0 || o.Redirected {
		binding.Address = unixAddress(path.Base(o.Path))
	} else if o.Base != "" {
		if binding.Dir, err = resolve.OpenCanonical(o.Base, unix.O_PATH, 0); err != nil {
			return err
		}
		defer unix.Close(binding.Dir)
	}
	if !c.Session.Learning {
		layer, err := landlock.SocketsIn(dir) // against a process of an enclosing session
		if err != nil {
			return err
		}
		defer unix.Close(layer)
		binding.Layers = []int{layer}
	}
	return c.UnderOwnRules(func() error { return spawn.Bind(binding) })
}

// bindUnderLayers binds under the layer of the session and of each ancestor. The session's own layer is not enough:
// the launcher of a child session is sent that layer, and can add rules to it.
func bindUnderLayers(s *session.Session, binding spawn.Binding) error {
	if s == nil || s.Learning {
		return spawn.Bind(binding)
	}
	return landlock.Lend(s, func(ruleset int) error {
		binding.Layers = append(binding.Layers, ruleset)
		return bindUnderLayers(s.Parent, binding)
	})
}

func listen(c call) error {
	s, err := c.borrowSocket()
	if fate, isSettled := errors.AsType[Settled](err); isSettled && fate.IsListening {
		return c.Reply(trap.Done(nil))
	} else if isSettled {
		return unix.EINVAL
	} else if err != nil {
		return err
	}
	start := func(name string) trap.Reply {
		c.forgetListener(s.cookie())
		err := unix.Listen(s.fd, c.Int(1))
		if err == nil {
			c.noteListener(s, name)
			if s.kept != nil {
				s.kept.LetGo(true)
			}
		}
		return trap.Done(err)
	}
	switch {
	case s.family == unix.AF_UNIX:
		return c.Reply(c.AsCaller(func() trap.Reply { return start("") }))
	case !s.isInternet() || !s.IsStream():
		return unix.EOPNOTSUPP
	}
	b := &c.net.bindings
	b.mu.Lock()
	c.Event.Endpoint = b.get(s.cookie())
	b.mu.Unlock()
	return c.Perform(esauth.Listen, func() trap.Reply {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.get(s.cookie()) != c.Event.Endpoint {
			return trap.Failure(unix.EINVAL) // another thread has bound it since
		}
		if err := c.restrictToLoopback(s, c.Event.Endpoint); err != nil {
			return trap.Failure(err)
		}
		return start(c.Event.Endpoint.Host)
	})
}
