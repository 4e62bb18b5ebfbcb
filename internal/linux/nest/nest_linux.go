// Package nest is how a process inside a session reaches its supervisor and enters a child session.
//
// A filter chain has one listener, so a launcher inside a session cannot have a supervisor of its own. The launcher
// reaches the outermost supervisor by a prctl that only the filter knows. That needs no variable, path or descriptor,
// and the session that asks is the caller's own, whatever it may claim.
package nest

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// Option is the prctl's first argument.
const Option = 0x434f4e54 // "CONT"

// What the prctl's second argument can ask for.
const (
	connect = iota + 1
	Join    // the child session whose label is the third argument
	Layer   // a descriptor for the Landlock layer that was offered to the caller
)

// entrance lets at most one process join a session. The lock under which spawn changes a label is taken after mu.
type entrance struct {
	mu     sync.Mutex
	closed bool // a process has joined, or none may
}

// Dial connects to the supervisor of the calling process. It reports false if there is none.
func Dial() (connection int, nested bool, err error) {
	if !spawn.InSession() {
		return -1, false, nil
	}
	for {
		connection, err = unix.PrctlRetInt(Option, connect, 0, 0, 0)
		if err != unix.EINTR {
			return connection, true, err
		}
	}
}

// Close lets no more processes join a session, and reports whether any has.
func Close(s *session.Session) (inhabited bool) {
	e := session.State[entrance](s)
	e.mu.Lock()
	defer e.mu.Unlock()
	inhabited, e.closed = e.closed, true
	return inhabited
}

// Handle answers the prctl, unless it asks for a Layer. accept takes over the supervisor's end of a new connection.
func Handle(c *trap.Call, accept func(connection int) error) error {
	switch c.Args[1] {
	case connect:
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		if err := accept(ends[0]); err != nil {
			_ = unix.Close(ends[1])
			return err
		}
		return c.Reply(c.Give(ends[1], nil, true))
	case Join:
		return join(c, c.Labelled(c.Args[2]))
	}
	return unix.EINVAL
}

// join moves the caller down into a new child of its own session. The caller should have applied the child's
// Landlock layer first. If it has not, it keeps only the rights that it already had.
func join(c *trap.Call, child *session.Session) error {
	if child == nil || child.Parent != c.Session || child.IsChildren() {
		return unix.EPERM
	}
	if procfs.Status(c.Thread()).Int("Threads") != 1 || !c.StillWaits() {
		return unix.EPERM
	}
	e := session.State[entrance](child)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed || !c.Waiting() {
		return unix.EPERM
	}
	e.closed = true
	return c.Reply(trap.Done(spawn.Relabel(c.Thread(), c.Labels.Of(child))))
}
