package seccomp

import (
	"math/bits"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// No Landlock rule covers a pty. The supervisor opens each master, keeps a
// handle on its slave, and reopens only that: once the master is closed, the
// slave's number may go to anyone.

// Device numbers.
const (
	auxiliaryMajor   = 5
	controllingMinor = 0 // /dev/tty
	multiplexerMinor = 2 // /dev/ptmx
	slaveMajor       = 136
)

func (c *call) openTerminal() error {
	flags := int(c.Flags & (unix.O_ACCMODE | statusFlags))
	switch st := c.Object.Stat(); {
	case st.Major == auxiliaryMajor && st.Minor == controllingMinor:
		return c.run(absent, func() trap.Reply {
			fd, err := c.openControllingTerminal(flags)
			return c.Give(fd, err, c.closesOnExec())
		})
	case st.Major == auxiliaryMajor && st.Minor == multiplexerMinor:
		return c.supply(func() trap.Reply {
			master, err := c.openMaster(flags)
			return c.Give(master, err, c.closesOnExec())
		})
	}
	return c.openSlave(flags, c.closesOnExec())
}

func (c *call) openMaster(flags int) (int, error) {
	master, err := c.reopen(flags)
	if err != nil {
		return -1, err
	}
	if err := c.sandbox.keepSlave(peerOf(master)); err != nil {
		_ = unix.Close(master)
		return -1, err
	}
	return master, nil
}

// openControllingTerminal opens the caller's by its number. Opened here, /dev/tty would be the user's.
func (c *call) openControllingTerminal(flags int) (int, error) {
	device := procfs.Terminal(c.Thread())
	if unix.Major(device) != slaveMajor {
		return -1, unix.ENXIO
	}
	slave, err := resolve.Find("/dev/pts/" + strconv.Itoa(int(unix.Minor(device))))
	if err != nil {
		return -1, err
	}
	defer slave.Close()
	// A child session that was started without a terminal of its own may share an ancestor's.
	if !SandboxOf(c.Root).ownsTerminal(slave.Stat().ID) {
		return -1, unix.ENXIO
	}
	return c.openUnderOwnRules(func() (int, error) { return slave.Reopen(flags) })
}

// openSlave opens the event's object, which is the session's only if it is the
// very inode that is kept.
func (c *call) openSlave(flags int, closeOnExec bool) error {
	return c.supply(func() trap.Reply {
		fd, err := c.reopen(flags)
		return c.Give(fd, err, closeOnExec)
	})
}

// openPeer handles TIOCGPTPEER, by which openpty gets from a master to its slave.
func (c *call) openPeer() error {
	info, err := procfs.DescriptorInfo(c.Thread(), c.Int(0))
	if err != nil {
		return unix.EBADF
	}
	index := info.Int("tty-index")
	if index < 0 {
		return unix.ENOTTY
	}
	c.Event.Object = &c.Object
	if err := c.View().Lookup(&c.Object, unix.AT_FDCWD, "/dev/pts/"+strconv.Itoa(index), 0); err != nil {
		return err
	}
	c.Kind, c.Event.Own = esauth.PTY, c.sandbox.ownsTerminal(c.Object.Stat().ID)
	return c.openSlave(c.Int(2)&(unix.O_ACCMODE|unix.O_NONBLOCK), c.Int(2)&unix.O_CLOEXEC != 0)
}

func peerOf(master int) (int, error) {
	slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_PATH|unix.O_CLOEXEC)
	if errno != 0 {
		return -1, errno
	}
	return int(slave), nil
}

// keepSlave makes a pty the session's. It takes over the O_PATH handle.
func (b *Sandbox) keepSlave(handle int, err error) error {
	if err != nil {
		return err
	}
	st, err := resolve.Fstat(handle)
	if err != nil {
		_ = unix.Close(handle)
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, kept := range b.terminals {
		if id == st.ID || !isLinked(kept) {
			_ = unix.Close(kept)
			descriptors.Terminals.Release(1)
			delete(b.terminals, id)
		}
	}
	if err := descriptors.Terminals.Take(1); err != nil {
		_ = unix.Close(handle)
		return err
	}
	b.terminals[st.ID] = handle
	return nil
}

// isLinked reports whether a slave's master is still open. After that its
// inode number may be another's.
func isLinked(handle int) bool {
	st, err := resolve.Fstat(handle)
	return err == nil && st.Links > 0
}

// adoptTerminal makes the command's controlling terminal the session's. In a
// child session it must already be the parent's.
func (b *Sandbox) adoptTerminal(slave int) {
	if st, err := resolve.Fstat(slave); err != nil || b.session.Parent != nil && !SandboxOf(b.session.Parent).ownsTerminal(st.ID) {
		return
	}
	_ = b.keepSlave(unix.Open(procfs.OwnDescriptor(slave), unix.O_PATH|unix.O_CLOEXEC, 0))
}

// ownsTerminal reports whether a live pty was made by the session or by a
// descendant. Programs that a command starts share the command's terminal.
func (b *Sandbox) ownsTerminal(id resolve.ID) bool {
	return b.session.IsChildren() && SandboxOf(b.session.Parent).isCommandsTerminal(id) ||
		slices.ContainsFunc(b.session.Family(), func(s *session.Session) bool { return SandboxOf(s).madeTerminal(id) })
}

func (b *Sandbox) madeTerminal(id resolve.ID) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	kept, ok := b.terminals[id]
	return ok && isLinked(kept)
}

func (b *Sandbox) isCommandsTerminal(id resolve.ID) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.streams, func(s stream) bool {
		isReadable := operation.OpenFlags(unix.O_RDONLY).IsPermittedBy(operation.OpenFlags(s.flags))
		return s.id == id && isLinked(s.fd) && isReadable
	})
}

// TerminalNeed reports whether the command has missed a terminal, if the source
// was told to watch for that.
func (s *Source) TerminalNeed() job.TerminalNeed {
	return job.TerminalNeed(bits.Len32(s.terminalNeeds.Load() >> 1))
}

func (c *call) noteTerminalNeed(need job.TerminalNeed) error {
	if !c.Session.Learning {
		c.source.terminalNeeds.Or(1 << need)
	} else if need == job.TriedTerminal {
		// While learning it does have a terminal, and this is the sign that it uses it.
		c.Event.Own, c.Event.Target = true, "terminal modes"
		return c.Authorize(esauth.PTY, nil)
	}
	return c.Reply(trap.PassOn)
}
