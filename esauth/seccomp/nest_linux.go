package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
)

// A filter chain has one listener, so a launcher inside a session cannot have a
// supervisor of its own. It reaches the outermost one by a prctl that only the
// filter knows. That needs no variable, path or descriptor, and the session that
// asks is the caller's own, whatever it may claim.

const nestOption = 0x434f4e54 // "CONT"

// What the prctl can ask for.
const (
	nestConnect = iota + 1
	nestJoin
	nestRuleset
)

// Dial connects to the supervisor of the calling process. It reports false if
// there is none.
func Dial() (connection int, nested bool, err error) {
	if label, err := spawn.LabelOf(unix.Getpid()); err != nil || !IsLabel(label) {
		return -1, false, nil //nolint:nilerr // no label, no session
	}
	for {
		connection, err = unix.PrctlRetInt(nestOption, nestConnect, 0, 0, 0)
		if err != unix.EINTR {
			return connection, true, err
		}
	}
}

// JoinArguments are those of the prctl by which a process enters the session.
func (b *Sandbox) JoinArguments() [3]uintptr {
	return [3]uintptr{nestOption, nestJoin, uintptr(b.label)}
}

// Seal lets no more processes join the session, and reports whether any has.
func (b *Sandbox) Seal() (inhabited bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	inhabited, b.joined = b.joined, true
	return inhabited
}

func nest(c *call) error {
	switch c.Args[1] {
	case nestConnect:
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		if err := c.source.config.Nest(c.sandbox, ends[0]); err != nil {
			_ = unix.Close(ends[1])
			return err
		}
		return c.answer(c.give(ends[1], nil, true))
	case nestJoin:
		return c.join(c.source.sandboxes.find(c.Args[2]))
	case nestRuleset:
		return c.giveRuleset()
	}
	return unix.EINVAL
}

// join moves the caller down into a new child of its own session. It should
// have applied the child's Landlock layer first; if it has not, it keeps only
// what it already had.
func (c *call) join(child *Sandbox) error {
	if child == nil || child.parent != c.sandbox || procfs.Status(c.tid()).Int("Threads") != 1 || !c.stillWaits() {
		return unix.EPERM
	}
	child.mu.Lock()
	defer child.mu.Unlock()
	if child.joined || !c.source.listener.Waiting(c.ID) {
		return unix.EPERM
	}
	child.joined = true
	return c.answer(done(spawn.Relabel(c.tid(), child.label)))
}
