package seccomp

import (
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/linux/names"
	"github.com/contain/contain/internal/linux/procfs"
)

// Unless its network is open, a session sees a hosts file of its granted names,
// and a resolver configuration that leads here. So every other lookup is learnt
// of, and none leaves the machine.

const (
	// resolverLife bounds how long one client can hold a goroutine.
	resolverLife = time.Minute
	maxLookers   = 4096
	// maxClients bounds the descriptors that the resolver holds for callers.
	maxClients = 1024
)

// resolvers is what the source keeps about lookups.
type resolvers struct {
	configReaders [256]atomic.Uint32 // threads whose last call opened resolv.conf, by their low bits
	clients       atomic.Int32
	sockets       sync.Map // cookies of the sockets given in place of UDP

	mu      sync.Mutex
	lookers map[int]bool // processes that have read these files
}

func (r *resolvers) readerSlot(tid uint32) *atomic.Uint32 { return &r.configReaders[uint8(tid)] }

// takeReader reports whether a thread's last call opened resolv.conf.
func (r *resolvers) takeReader(tid uint32) bool {
	slot := r.readerSlot(tid)
	return slot.Load() == tid && slot.CompareAndSwap(tid, 0)
}

// serve answers one client in the background, and takes its connection over.
func (r *resolvers) serve(fd int, answer func(*os.File)) {
	conn := os.NewFile(uintptr(fd), "resolver")
	r.clients.Add(1)
	go func() {
		defer r.clients.Add(-1)
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(resolverLife))
		answer(conn)
	}()
}

func (r *resolvers) isFull() bool { return r.clients.Load() >= maxClients }

func (r *resolvers) has(s socket) bool {
	_, ok := r.sockets.Load(s.cookie())
	return ok
}

// resolverFile returns the session's own version of a file, if it has one.
func (c *call) resolverFile() (text string, ok bool) {
	name, p := c.object.Requested, c.sandbox.session.Policy
	if name != "/etc/hosts" && name != "/etc/resolv.conf" && name != "/etc/host.conf" || p.OpenNetwork() {
		return "", false
	}
	if !p.NeedsResolver() && p.Reach(c.object.Path).Root == nil {
		return "", false
	}
	r := &c.source.resolvers
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lookers == nil || len(r.lookers) == maxLookers {
		r.lookers = map[int]bool{}
	}
	r.lookers[procfs.Status(c.tid()).Int("Tgid")] = true
	switch name {
	case "/etc/hosts":
		machine, _ := os.Hostname()
		return c.source.names.Hosts(p.HostNames(), machine), true
	case "/etc/resolv.conf":
		r.readerSlot(c.TID).Store(c.TID)
		return names.ResolverConfig, true
	}
	return "multi on\n", true // or glibc returns only a name's first address
}

func (c *call) hasLookedUpNames() bool {
	pid, r := procfs.Status(c.tid()).Int("Tgid"), &c.source.resolvers
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lookers[pid]
}

// serveText answers an open with a file that holds text.
func (c *call) serveText(text string) error {
	c.event.Held = policy.ReadAccess
	return c.authorize(esauth.Read, func(c *call, _ event.Verdict) reply {
		memory, err := unix.MemfdCreate("contain", unix.MFD_CLOEXEC)
		if err != nil {
			return failure(err)
		}
		defer unix.Close(memory)
		if _, err := unix.Write(memory, []byte(text)); err != nil {
			return failure(err)
		}
		fd, err := unix.Open(procfs.OwnDescriptor(memory), unix.O_RDONLY|unix.O_CLOEXEC, 0)
		return c.give(fd, err, c.open.has(unix.O_CLOEXEC))
	})
}

// connectResolver connects the caller's socket to a loopback port that exists
// for this one connection.
func (c *call) connectResolver(s socket) reply {
	if s.option(unix.SO_TYPE) != unix.SOCK_STREAM || c.source.resolvers.isFull() {
		return failure(unix.ECONNREFUSED)
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return failure(err)
	}
	server := socket{fd: fd}
	defer server.close()
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return failure(err)
	}
	if err := unix.Listen(fd, 1); err != nil {
		return failure(err)
	}
	local, _ := server.localAddress()
	raw, _ := internetAddress(s.family, local.ip, 0)
	r := c.asCaller(func() reply { return c.newDial(s).dialInternet([][]byte{raw}) })
	if r.errno != 0 && r.errno != unix.EINPROGRESS {
		return r
	}
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(time.Second.Milliseconds()))
	accepted, peer, err := unix.Accept4(fd, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
	if err != nil {
		return failure(unix.ECONNREFUSED)
	}
	if client, _ := s.localAddress(); peer.(*unix.SockaddrInet4).Port != int(client.ip.Port()) {
		_ = unix.Close(accepted) // someone else got there first
		return failure(unix.ECONNREFUSED)
	}
	lookup := c.newLookup()
	c.source.resolvers.serve(accepted, func(conn *os.File) { names.ServeStream(conn, lookup) })
	return r
}

// giveResolverSocket serves musl, which only asks over UDP. It is known by asking
// for that socket straight after reading the configuration, and gets one end of a
// pair: the address in its sends is ignored, and they all come here.
func (c *call) giveResolverSocket() reply {
	r := &c.source.resolvers
	if r.isFull() {
		return failure(unix.ENOBUFS)
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|c.int(1)&unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return failure(err)
	}
	_ = unix.SetNonblock(ends[0], true)
	lookup, cookie := c.newLookup(), socket{fd: ends[1]}.cookie()
	r.sockets.Store(cookie, true)
	r.serve(ends[0], func(conn *os.File) {
		defer r.sockets.Delete(cookie)
		names.ServePackets(conn, lookup)
	})
	return c.giveSocket(ends[1])
}

// bindResolverSocket lets musl's bind succeed. It later receives into the same
// variable and checks that the nameserver answered, which a pair leaves unsaid.
func (c *call) bindResolverSocket() reply {
	raw, _ := internetAddress(unix.AF_INET, names.Nameserver, 0)
	return c.asCaller(func() reply { return done(c.write(1, raw)) })
}

// lookup is the caller of a query for a name that is not granted.
// There is no call to refuse: the query ends here,
// and the filter leaves it no other way out.
type lookup struct{ process esauth.Process }

func (l *lookup) Describe() esauth.Process { return l.process }

func (l *lookup) Answer(event.Verdict) esauth.Enforcement {
	return esauth.Enforcement{Outcome: esauth.Blocked, By: "resolver"}
}

func (c *call) newLookup() names.Lookup {
	b, process := c.sandbox, c.Describe()
	return func(name string) ([]netip.Addr, bool) {
		facets, err := grant.ParseSpec("net:connect:" + name)
		if err != nil || len(facets) != 1 || facets[0].Endpoint() != (grant.Endpoint{Host: name}) || name == "*" {
			return nil, false // no facet could name it
		}
		switch allowed, anyHost := b.session.Policy.MayResolve(name); {
		case anyHost:
			addrs, err := names.Resolve(name)
			return addrs, err == nil
		case allowed || b.session.Advisory: // learning sees the name when it is dialled
			return b.source.names.StandIns(name), true
		}
		b.addBusy(1)
		defer b.addBusy(-1)
		e := event.Event{Call: "lookup", Endpoint: grant.Endpoint{Host: name}}
		b.source.config.Authorizer.Authorize(b.session, esauth.Connect, &e, &lookup{process: process})
		return nil, false
	}
}
