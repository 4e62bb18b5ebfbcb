package seccomp

import (
	"math/bits"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// SlaveMajor is the major device number of a pty's slave.
const SlaveMajor = 136

// IsDevTTY reports whether a terminal is /dev/tty, which stands for the controlling terminal of whoever opens it.
func IsDevTTY(st *resolve.Stat) bool { return st.Major == 5 && st.Minor == 0 }

// IsDevPTMX reports whether a terminal is /dev/ptmx, each open of which makes a pty.
func IsDevPTMX(st *resolve.Stat) bool { return st.Major == 5 && st.Minor == 2 }

// IsLiveSlave reports whether a slave's master is still open. After that, the slave's inode number may be another's.
func IsLiveSlave(handle int) bool {
	st, err := resolve.Fstat(handle)
	return err == nil && st.Links > 0
}

// openTerminal handles the open of the event's object, which is a terminal.
func (c *call) openTerminal(flags int, closeOnExec bool) error {
	c.IsSupplied = !IsDevTTY(c.Object.Stat()) // the kernel can open the caller's own controlling terminal
	return c.run(absent, func(c *call) trap.Reply {
		if c.source.terminals == nil {
			return trap.Failure(unix.EACCES)
		}
		fd, err := c.source.terminals.Open(c.Call, flags, c.reopen)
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
	c.Kind, c.Event.Own = esauth.PTY, c.sandbox.OwnsSlave(c.Object.Stat().ID)
	return c.openTerminal(c.Int(2)&(unix.O_ACCMODE|unix.O_NONBLOCK), c.Int(2)&unix.O_CLOEXEC != 0)
}

// OwnsSlave reports whether a live pty was made by the session or by a descendant.
// Programs that a command starts share the command's terminal.
func (b *Sandbox) OwnsSlave(id resolve.ID) bool {
	if b.session.IsChildren() && SandboxOf(b.session.Parent).isCommandsTerminal(id) {
		return true
	}
	terminals := b.source.terminals
	hasMade := func(s *session.Session) bool { return terminals.Has(s, id) }
	return terminals != nil && slices.ContainsFunc(b.session.Family(), hasMade)
}

func (b *Sandbox) isCommandsTerminal(id resolve.ID) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.streams, func(s stream) bool {
		isReadable := operation.OpenFlags(unix.O_RDONLY).IsPermittedBy(operation.OpenFlags(s.flags))
		return s.id == id && IsLiveSlave(s.fd) && isReadable
	})
}

// TerminalNeed reports whether the command has missed a terminal, if the source was told to watch for that.
func (s *Source) TerminalNeed() job.TerminalNeed {
	return job.TerminalNeed(bits.Len32(s.terminalNeeds.Load() >> 1))
}

func (c *call) noteTerminalNeed(need job.TerminalNeed) error {
	if !c.Session.Learning {
		c.source.terminalNeeds.Or(1 << need)
	} else if need == job.TriedTerminal {
		// While learning, the command has a terminal, and setting its modes is the sign that the command needs one.
		c.Event.Own, c.Event.Target = true, "terminal modes"
		return c.Authorize(esauth.PTY, nil)
	}
	return c.Reply(trap.PassOn)
}
