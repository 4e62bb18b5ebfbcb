//go:build linux

package main

import (
	"fmt"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

var loopback4 = [4]byte{127, 0, 0, 1}

// A socketSequence is a sequence of socket calls. It connects only to what it has bound itself.
type socketSequence struct {
	sequence
	family    int
	slots     [4]*endpoint
	abstracts []string // that have been bound
	lingering []int    // descriptors to close at the end
	// freshOnly leaves alone a socket that has connected or listened, and closes none before the end.
	freshOnly bool
}

type endpoint struct {
	fd      int
	port    int // while it is certain that no other process can have it
	waiting int // TCP connections to accept
	used    bool
}

func (base sequence) runSockets(steps int, freshOnly bool) {
	s := &socketSequence{
		sequence: base, family: pick(base, unix.AF_UNIX, unix.AF_UNIX, unix.AF_INET), freshOnly: freshOnly,
	}
	s.note(unix.Mkdir("dir", 0o755), "ok", "mkdir")
	s.note(unix.Symlink("a", "link"), "ok", "symlink")
	for slot := range s.slots {
		s.replace(slot)
	}
	calls := []func(int){
		s.replace, s.bind, s.bind, s.listen, s.listen, s.connect, s.connect, s.connect, s.accept, s.disturb,
	}
	for range steps {
		pick(base, calls...)(s.IntN(len(s.slots)))
	}
	for _, e := range s.slots {
		s.lingering = append(s.lingering, e.fd)
	}
	for _, fd := range s.lingering {
		_ = unix.Close(fd)
	}
}

func (s *socketSequence) replace(slot int) {
	if old := s.slots[slot]; old != nil && (s.family == unix.AF_INET || s.freshOnly) {
		s.lingering = append(s.lingering, old.fd) // a close would take effect at no certain time
	} else if old != nil {
		_ = unix.Close(old.fd)
	}
	kind := unix.SOCK_STREAM | pick(s.sequence, 0, unix.SOCK_NONBLOCK)
	if s.family == unix.AF_UNIX && s.oneIn(6) {
		kind = unix.SOCK_SEQPACKET
	}
	fd, err := unix.Socket(s.family, kind, 0)
	if err == nil && s.family == unix.AF_UNIX {
		// Nothing else would end a connect that waits for room in a backlog.
		limit := unix.NsecToTimeval(int64(time.Millisecond))
		err = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &limit)
	}
	if err != nil {
		fatal(err)
	}
	s.slots[slot] = &endpoint{fd: fd}
	s.note(nil, slot, "socket", s.family, hex(kind))
}

func (s *socketSequence) socketPath() string {
	name := pick(s.sequence, "a", "a", "a", "a", "b", "b", "dir/a", "dir/../b", "./a", "link", "dir", "dir/.",
		"a/", "a/b", "absent/a")
	return pick(s.sequence, "", s.arena+"/") + name
}

// isSpent reports whether a socket must be left alone.
func (s *socketSequence) isSpent(slot int) bool { return s.freshOnly && s.slots[slot].used }

func (s *socketSequence) bind(slot int) {
	e, other := s.slots[slot], s.IntN(len(s.slots))
	switch {
	case s.isSpent(slot):
	case s.family == unix.AF_INET:
		port := pick(s.sequence, 0, 0, s.slots[other].port)
		err := unix.Bind(e.fd, &unix.SockaddrInet4{Addr: loopback4, Port: port})
		if name, _ := unix.Getsockname(e.fd); err == nil {
			e.port = name.(*unix.SockaddrInet4).Port
		}
		s.note(err, s.names(e.fd), "bind", slot, "to a port in use:", port != 0)
	default:
		name := s.socketPath()
		if s.oneIn(3) {
			name = "@" + s.arena + pick(s.sequence, "/x", "/y\x00z")
		}
		err := unix.Bind(e.fd, &unix.SockaddrUnix{Name: name})
		if err == nil && name[0] == '@' {
			s.abstracts = append(s.abstracts, name)
		}
		s.note(err, s.names(e.fd), "bind", slot, fmt.Sprintf("%q", name))
	}
}

func (s *socketSequence) listen(slot int) {
	e, backlog := s.slots[slot], s.IntN(3)
	if s.family == unix.AF_INET {
		backlog = unix.SOMAXCONN // a full one would make a connect wait for seconds
	}
	// An unbound TCP socket would listen on every interface.
	if s.isSpent(slot) || s.family == unix.AF_INET && e.port == 0 {
		return
	}
	err := unix.Listen(e.fd, backlog)
	e.used = e.used || err == nil
	s.note(err, "ok", "listen", slot, backlog)
}

func (s *socketSequence) connect(slot int) {
	e, other := s.slots[slot], s.IntN(len(s.slots))
	var err error
	switch server := s.slots[other]; {
	case s.isSpent(slot), s.family == unix.AF_INET && (server.port == 0 || server == e):
		return
	case s.family == unix.AF_INET:
		err = unix.Connect(e.fd, &unix.SockaddrInet4{Addr: loopback4, Port: server.port})
		s.note(err, "ok", "connect", slot, "to", other)
		if err == nil || err == unix.EINPROGRESS {
			awaitEvent(e.fd, unix.POLLOUT)
			_, err = unix.Getpeername(e.fd)
		}
		if err == nil && !e.used {
			server.waiting++
		} else if err == nil {
			return // it has only collected the result of an earlier call
		}
		if listens, _ := unix.GetsockoptInt(e.fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listens == 0 {
			e.port = 0
		}
	default:
		name := s.socketPath()
		if len(s.abstracts) > 0 && s.oneIn(3) {
			name = pick(s.sequence, s.abstracts...)
		}
		err = connectUnpreempted(e.fd, &unix.SockaddrUnix{Name: name})
		s.note(err, "ok", "connect", slot, fmt.Sprintf("%q", name))
	}
	if err == nil {
		e.used = true
		err = unix.Send(e.fd, []byte{byte(slot)}, unix.MSG_NOSIGNAL)
	}
	flags, _ := unix.FcntlInt(uintptr(e.fd), unix.F_GETFL, 0)
	s.note(nil, err, "greet", s.names(e.fd), hex(flags))
}

func awaitEvent(fd int, event int16) {
	for err := error(unix.EINTR); err == unix.EINTR; {
		_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, -1)
	}
}

// accept takes a connection, if there is one, and reads its greeting.
func (s *socketSequence) accept(slot int) {
	e := s.slots[slot]
	if e.waiting > 0 {
		e.waiting--
		awaitEvent(e.fd, unix.POLLIN)
	}
	flags, _ := unix.FcntlInt(uintptr(e.fd), unix.F_GETFL, 0)
	_ = unix.SetNonblock(e.fd, true)
	fd, _, err := unix.Accept(e.fd)
	_ = unix.SetNonblock(e.fd, flags&unix.O_NONBLOCK != 0)
	greeting := make([]byte, 1)
	if err == nil {
		s.lingering = append(s.lingering, fd)
		_, err = unix.Read(fd, greeting)
	}
	s.note(err, fmt.Sprint(greeting[0], " ", s.names(fd)), "accept", slot)
}

// disturb changes what later calls will find.
func (s *socketSequence) disturb(slot int) {
	if s.family == unix.AF_INET {
		pending, err := unix.GetsockoptInt(s.slots[slot].fd, unix.SOL_SOCKET, unix.SO_ERROR)
		s.note(err, pending, "SO_ERROR", slot)
		return
	}
	switch name, to, mode := s.socketPath(), s.socketPath(), pick[uint32](s.sequence, 0, 0o077, 0o577); s.IntN(6) {
	case 0:
		s.note(nil, unix.Umask(int(mode)), "umask", octal(mode))
	case 1:
		s.note(unix.Chmod(name, mode), "ok", "chmod", name, octal(mode))
	case 2:
		if !slices.Contains([]string{path.Base(name), path.Base(to)}, "dir") { // so that dir/.. stays the arena
			s.note(unix.Rename(name, to), "ok", "rename", name, to)
		}
	case 3:
		s.note(unix.Shutdown(s.slots[slot].fd, unix.SHUT_RD), "ok", "shutdown", slot)
	default:
		s.note(unix.Unlink(name), "ok", "unlink", name)
	}
}

// names describes a socket's own address and its peer's.
func (s *socketSequence) names(fd int) string {
	describe := func(name unix.Sockaddr, err error) string {
		switch name := name.(type) {
		case *unix.SockaddrInet4:
			return fmt.Sprint(name.Addr, name.Port != 0)
		case *unix.SockaddrUnix:
			if s.inSharedMemory() { // where a socket keeps only the last part of its name
				return path.Base(name.Name)
			}
			return name.Name
		}
		return fmt.Sprint(err)
	}
	return fmt.Sprintf("%q %q", describe(unix.Getsockname(fd)), describe(unix.Getpeername(fd)))
}
