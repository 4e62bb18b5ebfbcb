package sockets

import (
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/session"
)

// listener is a socket on which a session listens, and to which it may connect
// with no facet. A closed listener's address may go to anyone, so each listener is watched.
type listener struct {
	watch  *watch
	cookie uint64
	kind   int

	abstract string

	address  netip.AddrPort
	name     string // the host that it was bound by
	onlyIPv6 bool
}

// own is what a session has bound and listens on. See Network for the lock order.
type own struct {
	mu        sync.Mutex
	listeners []*listener
	newest    *watch
	pruneAt   int // how many listeners it takes to look for closed ones
	bound     map[boundName]bool
}

// Release frees what was kept for a session that has ended.
func (n *Network) Release(s *session.Session) {
	if n.loopback != nil {
		n.loopback.Release(s)
	}
	b := session.State[own](s)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropListeners(func(*listener) bool { return true })
}

// boundName is a port or an abstract name that a session has bound at some time.
type boundName struct {
	port     uint16
	abstract string
}

const maxBoundNames = 1 << 16

// LoopbackIndex is the number of the loopback interface, in every network namespace.
const LoopbackIndex = 1

func (l *listener) isOpen() bool { return l.watch.isListening(l.cookie) }

// accepts reports whether a connection to an address reaches l. The name is "" unless to is a placeholder address.
func (l *listener) accepts(to netip.AddrPort, name string) bool {
	own := l.address.Addr()
	switch {
	case !own.IsValid() || l.address.Port() != to.Port():
		return false
	case name != "":
		return l.name == name
	case !own.IsUnspecified():
		return own == to.Addr()
	case to.Addr().Is4():
		return to.Addr().IsLoopback() && !l.onlyIPv6
	}
	return to.Addr().IsLoopback() && own.Is6()
}

func (c call) noteBound(s socket) {
	local, err := s.addressBy(unix.SYS_GETSOCKNAME)
	if err != nil {
		return
	}
	b := session.State[own](c.Session)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bound == nil {
		b.bound = map[boundName]bool{}
	}
	// A session that may not listen binds a port only to find a free one, for someone else's server.
	if len(b.bound) < maxBoundNames && (local.abstract != "" || c.Session.Policy.Listens()) {
		b.bound[boundName{local.ip.Port(), local.abstract}] = true
	}
}

// forgetListener goes before each listen and connect. A listener that was shut
// down and is used again would otherwise vouch for its old port.
func (c call) forgetListener(cookie uint64) {
	anyInFamily(c.Root, func(b *own) bool {
		b.dropListeners(func(l *listener) bool { return l.cookie == cookie })
		return false
	})
}

// dropListeners must be called with mu locked.
func (b *own) dropListeners(isStale func(*listener) bool) {
	b.listeners = slices.DeleteFunc(b.listeners, func(l *listener) bool {
		stale := isStale(l)
		if stale {
			l.watch.drop()
		}
		return stale
	})
}

func (c call) noteListener(s socket, name string) {
	local, err := s.addressBy(unix.SYS_GETSOCKNAME)
	if err != nil || local.path != "" {
		return // a path is judged as a path
	}
	if s.option(unix.SO_BINDTOIFINDEX) > LoopbackIndex {
		return // the socket is tied to another interface, so on loopback the same port may be someone else's
	}
	l := &listener{cookie: s.cookie(), kind: s.option(unix.SO_TYPE), name: name, onlyIPv6: s.isIPv6Only()}
	l.abstract, l.address = local.abstract, local.ip
	c.noteBound(s)
	b := session.State[own](c.Session)

	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.listeners) >= b.pruneAt {
		b.dropListeners(func(old *listener) bool { return !old.isOpen() })
		b.pruneAt = 2*len(b.listeners) + 8
	}
	if !b.newest.hasRoom() {
		if b.newest, err = newWatch(); err != nil {
			return
		}
	}
	l.watch = b.newest
	l.watch.add(s.fd, l.cookie)
	b.listeners = append(b.listeners, l)
}

// listensOn reports whether the session or a descendant has an open listener that matches.
func (c call) listensOn(matches func(*listener) bool) bool { return hasListener(c.Session, matches) }

// ListensOn reports whether a connection to an endpoint would reach the session's own socket.
func ListensOn(s *session.Session, to grant.Endpoint) bool {
	name := to.Host
	addr, err := netip.ParseAddr(name)
	if err == nil {
		name = ""
	}
	return hasListener(s, func(l *listener) bool { return l.accepts(netip.AddrPortFrom(addr, to.Port), name) })
}

func hasListener(s *session.Session, matches func(*listener) bool) bool {
	return anyInFamily(s, func(member *own) bool {
		return slices.ContainsFunc(member.listeners, func(l *listener) bool { return matches(l) && l.isOpen() })
	})
}

func (c call) hasBound(name boundName) bool {
	return anyInFamily(c.Session, func(member *own) bool { return member.bound[name] })
}

// anyInFamily tests a session and its descendants, each under its lock.
func anyInFamily(s *session.Session, test func(*own) bool) bool {
	return slices.ContainsFunc(s.Family(), func(relative *session.Session) bool {
		member := session.State[own](relative)
		member.mu.Lock()
		defer member.mu.Unlock()
		return test(member)
	})
}

// watchSize weighs the supervisor's descriptors against the length of the list that isListening has to read.
const watchSize = 32

// watch follows some listening sockets through an epoll descriptor, which does not keep them open.
type watch struct {
	epoll        int
	added, inUse int
}

func newWatch() (*watch, error) {
	if err := descriptors.Sockets.Take(1); err != nil {
		return nil, err
	}
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		descriptors.Sockets.Release(1)
		descriptors.NoteError(err)
		return nil, err
	}
	return &watch{epoll: epoll}, nil
}

func (w *watch) hasRoom() bool { return w != nil && w.inUse > 0 && w.added < watchSize }

// add cannot be undone without the socket's descriptor. A socket that could not be added counts as closed.
func (w *watch) add(socket int, cookie uint64) {
	w.added++
	w.inUse++
	event := unix.EpollEvent{Events: unix.EPOLLOUT, Fd: int32(cookie), Pad: int32(cookie >> 32)}
	_ = unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, socket, &event)
}

// drop gives up one socket's share.
func (w *watch) drop() {
	w.inUse--
	if w.inUse == 0 {
		_ = unix.Close(w.epoll)
		descriptors.Sockets.Release(1)
	}
}

// isListening relies on a closed socket leaving the set. A socket that was shut down stays, and reports a hang-up.
func (w *watch) isListening(cookie uint64) bool {
	info, _ := procfs.DescriptorInfo(os.Getpid(), w.epoll)
	events := make([]unix.EpollEvent, watchSize)
	count, err := unix.EpollWait(w.epoll, events, 0)
	isHangUp := func(e unix.EpollEvent) bool { return e.Fd == int32(cookie) }
	if err != nil || slices.ContainsFunc(events[:count], isHangUp) {
		return false
	}
	words, wanted := strings.Fields(string(info)), strconv.FormatUint(cookie, 16)
	return strings.Contains(strings.Join(words, " ")+" ", " data: "+wanted+" ")
}
