// Package nest is how a process inside a session reaches its supervisor and enters
// a child session.
//
// A filter chain has one listener, so a launcher inside a session cannot have a
// supervisor of its own. It reaches the outermost one by a prctl that only the
// filter knows. That needs no variable, path or descriptor, and the session that
// asks is the caller's own, whatever it may claim.
package nest

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// Option is the prctl's first argument.
const Option = 0x434f4e54 // "CONT"

// What its second argument can ask for.
const (
	connect = iota + 1
	Join    // the child session whose label is the third
	Layer   // a descriptor for the Landlock layer that was offered to the caller
)

// door is how processes enter a session.
type door struct {
	offers sync.Map // the pids that may ask for its layer

	mu     sync.Mutex
	closed bool // a process has joined, or none may
}

// Dial connects to the supervisor of the calling process. It reports false if
// there is none.
func Dial() (connection int, nested bool, err error) {
	if label, err := spawn.LabelOf(unix.Getpid()); err != nil || !spawn.IsLabel(label) {
		return -1, false, nil //nolint:nilerr // no label, no session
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
	d := session.State[door](s)
	d.mu.Lock()
	defer d.mu.Unlock()
	inhabited, d.closed = d.closed, true
	return inhabited
}

// OfferLayer lets one process ask for the layer of the session that its own session's programs share.
func OfferLayer(children *session.Session, pid int) (withdraw func()) {
	offers := &session.State[door](children).offers
	offers.Store(pid, true)
	return func() { offers.Delete(pid) }
}

// Handle answers the prctl. Accept takes over the supervisor's end of a new connection.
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
	case Layer:
		return giveLayer(c, c.Session.Children)
	}
	return unix.EINVAL
}

// join moves the caller down into a new child of its own session. It should
// have applied the child's Landlock layer first; if it has not, it keeps only
// what it already had.
func join(c *trap.Call, child *session.Session) error {
	if child == nil || child.Parent != c.Session || child.IsChildren() || procfs.Status(c.Thread()).Int("Threads") != 1 || !c.StillWaits() {
		return unix.EPERM
	}
	d := session.State[door](child)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed || !c.Waiting() {
		return unix.EPERM
	}
	d.closed = true
	return c.Reply(trap.Done(spawn.Relabel(c.Thread(), c.Labels.Of(child))))
}

func giveLayer(c *trap.Call, children *session.Session) error {
	if children == nil {
		return unix.EPERM
	}
	if _, offered := session.State[door](children).offers.Load(c.Thread()); !offered {
		return unix.EPERM
	}
	return landlock.Lend(children, func(ruleset int) error { return c.Reply(trap.Result(c.Listener.Install(c.ID, ruleset, true))) })
}
