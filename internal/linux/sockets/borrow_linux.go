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
	kept   Kept // nil if the socket was copied from the caller just now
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
	if c.net.keeper != nil {
		s.fd, s.kept, err = c.net.keeper.Borrow(c.Thread(), c.Int(0))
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

// Keeper stands in for pidfd_getfd: the supervisor makes each socket, and the Keeper keeps a copy.
type Keeper interface {
	// Give takes over a new socket, and hands it to the caller.
	Give(c *trap.Call, fd int, closeOnExec bool) trap.Reply
	// Borrow duplicates the copy of a thread's socket. The error is a Settled if there is no copy.
	Borrow(tid, fd int) (duplicate int, _ Kept, _ error)
}

// Kept is a Keeper's copy of one socket.
type Kept interface {
	// LetGo closes the copy, and LetGoWhenConnected does so once a connect in progress has succeeded.
	LetGo(isListening bool)
	LetGoWhenConnected()
	// NoteBound has the socket's port freed soon after the caller closes the socket.
	NoteBound()
	// Sweep closes at once the copies of all the sockets that their callers have closed.
	Sweep()
}

// Settled is the error for a socket that is connected or listening, and of which a Keeper has no copy.
type Settled struct {
	IsListening bool
	// Collect, if not nil, reports once that a connect which was left in progress has succeeded.
	Collect func() bool
}

func (Settled) Error() string { return unix.EISCONN.Error() }
func (Settled) Unwrap() error { return unix.EISCONN }
