package sockets

import (
	"io"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// Unless its network is open, a session sees a hosts file of its granted names, and a resolver configuration that leads
// to the supervisor. So the supervisor sees every other lookup, and no query leaves the machine.

// Nameserver is the address at which a session finds the supervisor's nameserver.
var Nameserver = netip.MustParseAddrPort("127.77.0.0:53")

const (
	// resolverLife bounds how long one client can hold a goroutine.
	resolverLife = time.Minute
	// maxClients bounds the goroutines that answer callers.
	maxClients = 1024
)

// resolvers is what the source keeps about lookups.
type resolvers struct {
	clients atomic.Int32
	sockets sync.Map              // cookies of the sockets given in place of UDP
	readers *lru.Cache[int, bool] // processes that have read the hosts file or the resolver's configuration
}

// serve answers one client in the background, and takes its connection over. admit must have come first.
func (r *resolvers) serve(fd int, answer func(io.ReadWriter)) {
	conn := os.NewFile(uintptr(fd), "resolver")
	go func() {
		defer r.dismiss()
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(resolverLife))
		answer(conn)
	}()
}

// admit reports whether one more client can be served. If so, serve or dismiss must follow.
func (r *resolvers) admit() bool {
	if r.clients.Load() >= maxClients || descriptors.Lookups.Take(1) != nil {
		return false
	}
	r.clients.Add(1)
	return true
}

func (r *resolvers) dismiss() {
	r.clients.Add(-1)
	descriptors.Lookups.Release(1)
}

func (r *resolvers) has(s socket) bool {
	_, ok := r.sockets.Load(s.cookie())
	return ok
}

// Serve answers the open of a file that the session has its own version of. See policy.Served.
func (n *Network) Serve(c *trap.Call, closeOnExec bool) error {
	name := c.Event.Object.Path
	n.NoteReader(c.Thread(), name)
	text := n.ResolverFile(c.Session.Policy, name)
	return c.Authorize(esauth.Read, func() trap.Reply { return c.GiveText(text, closeOnExec) })
}

// NoteReader notes a thread that opens one of policy.ResolverFiles.
func (n *Network) NoteReader(tid int, name string) {
	n.resolvers.readers.Add(procfs.Leader(tid), true)
	if name == policy.ResolverFile {
		n.server.Mark(tid) // see giveResolverSocket
	}
}

// ResolverFile returns a session's version of one of policy.ResolverFiles.
func (n *Network) ResolverFile(p *policy.Policy, name string) string {
	return n.hosts.ResolverFile(p, name)
}

func (c call) connectResolver(s socket) trap.Reply {
	if !s.IsStream() {
		return trap.Failure(unix.ECONNREFUSED)
	}
	r, answer := &c.net.resolvers, c.net.hosts.Nameserver(c.Call, true)
	return c.AsCaller(func() trap.Reply {
		if !r.admit() {
			return trap.Failure(unix.ECONNREFUSED)
		}
		d := c.newDial(s)
		far, result := d.connectToSupervisor()
		if far < 0 {
			r.dismiss()
		} else {
			r.serve(far, answer)
		}
		return trap.Done(d.conclude(result))
	})
}

// giveResolverSocket serves musl, which only asks over UDP. musl is recognised by asking
// for that socket straight after reading the configuration. It gets one end of a socket pair,
// so the address in its sends is ignored, and every query comes to the supervisor.
func (c call) giveResolverSocket() trap.Reply {
	r := &c.net.resolvers
	if !r.admit() {
		return trap.Failure(unix.ENOBUFS)
	}
	kind := unix.SOCK_SEQPACKET | unix.SOCK_CLOEXEC | c.Int(1)&unix.SOCK_NONBLOCK
	ends, err := unix.Socketpair(unix.AF_UNIX, kind, 0)
	if err != nil {
		r.dismiss()
		return trap.Failure(err)
	}
	_ = unix.SetNonblock(ends[0], true)
	answer, cookie := c.net.hosts.Nameserver(c.Call, false), socket{fd: ends[1]}.cookie()
	r.sockets.Store(cookie, true)
	r.serve(ends[0], func(conn io.ReadWriter) {
		defer r.sockets.Delete(cookie)
		answer(conn)
	})
	return c.giveSocket(ends[1], nil)
}

// bindResolverSocket lets musl's bind succeed, and writes the nameserver's address over
// its argument. musl reuses that variable to check who replied, and a pair does not fill it in.
func (c call) bindResolverSocket() trap.Reply {
	raw, _ := internetAddress(unix.AF_INET, Nameserver, 0)
	return c.AsCaller(func() trap.Reply { return trap.Done(c.Write(1, raw)) })
}
