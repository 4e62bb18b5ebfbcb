package sockets

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// socket is the supervisor's copy of a caller's socket. Checks and calls both use the copy, so swapping the caller's
// descriptor changes nothing.
type socket struct {
	fd     int
	family int
	kept   *keptSocket // nil if the socket was copied from the caller just now
}

func (s socket) option(name int) int {
	value, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, name)
	return value
}

// cookie tells the socket from every other, for as long as the machine is up.
func (s socket) cookie() uint64 {
	cookie, _ := unix.GetsockoptUint64(s.fd, unix.SOL_SOCKET, unix.SO_COOKIE)
	return cookie
}

// IsStream reports whether the socket is of type SOCK_STREAM.
func (s socket) IsStream() bool { return s.option(unix.SO_TYPE) == unix.SOCK_STREAM }

func (s socket) isInternet() bool { return s.family == unix.AF_INET || s.family == unix.AF_INET6 }

func (s socket) isIPv6Only() bool {
	if s.family != unix.AF_INET6 {
		return false
	}
	only, _ := unix.GetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
	return only != 0
}

func (s socket) close() { _ = unix.Close(s.fd) }

// borrowSocket copies the socket that is the call's first argument, until the call is answered.
func (c call) borrowSocket() (s socket, err error) {
	if c.net.kept != nil {
		s, err = c.net.kept.borrow(c.Thread(), c.Int(0))
	} else {
		s.fd, err = procfs.CopyDescriptor(c.Thread(), c.Int(0))
	}
	if err != nil {
		return s, trap.Unreadable(err)
	}
	c.HoldUntilAnswer(s.fd)
	s.family, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	return s, err
}
