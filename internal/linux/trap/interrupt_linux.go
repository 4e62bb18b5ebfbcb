package trap

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
)

// A trapped call waits to be received, and a signal can end that wait. So even stat can
// be interrupted, which no program expects. Package trace repeats such a call; this file
// tells it from one that was interrupted as it would be outside.

// The kernel's own results for a call that is to be repeated. They work only for a
// thread with a signal or a stop pending: any other would get the number as its errno.
const (
	// RestartCall is ERESTARTSYS, which a handler without SA_RESTART turns into EINTR.
	RestartCall unix.Errno = 512
	// RestartAlways is ERESTARTNOINTR.
	RestartAlways unix.Errno = 513
	// RestartUnlessHandled is ERESTARTNOHAND, which any handler turns into EINTR.
	RestartUnlessHandled unix.Errno = 514
)

// Syscall is a system call as a thread's registers hold it.
type Syscall struct {
	Number int
	Args   [6]uint64
}

// MayBlock says that this call can wait outside too, so that a signal may rightly end it.
func (c *Call) MayBlock() { c.blocking.Set(c.Thread(), Syscall{int(c.Number), c.Args}) }

// MustRestart reports whether a signal can have interrupted a call only because it is trapped.
func (s *Server) MustRestart(tid int, call Syscall, sig unix.Signal) bool {
	if call.Number < 0 || call.Number >= len(s.Table) || s.Table[call.Number].Rule.Decide(call.Args) != filter.Notify {
		return false
	}
	if call.Number == unix.SYS_IOCTL && sig == unix.SIGTTOU {
		return false // a background job's own call raised it, and would each time
	}
	last, mayBlock := s.blocking.Get(tid)
	return !mayBlock || last != call
}
