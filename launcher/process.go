package launcher

import (
	"cmp"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
)

// Process is the running command, as an os.Process would be.
type Process struct {
	Pid int

	cmd *Cmd
}

// Signal is [Cmd.Signal].
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Signal(sig) }

// Kill kills the command, which ends its session.
func (p *Process) Kill() error { return p.Signal(os.Kill) }

// ProcessState is how the command ended. It has the methods of os.ProcessState, but its usage covers the whole session.
type ProcessState struct {
	pid, code int
	signal    syscall.Signal
	ending    esauth.Ending
}

// Pid returns the command's process id.
func (s *ProcessState) Pid() int { return s.pid }

// Exited reports whether the command exited, and was not killed.
func (s *ProcessState) Exited() bool { return s.signal == 0 }

// Success reports whether the command exited with 0.
func (s *ProcessState) Success() bool { return s.ExitCode() == 0 }

// ExitCode returns -1 if the command has not exited, or was killed.
func (s *ProcessState) ExitCode() int {
	if s == nil || !s.Exited() {
		return -1
	}
	return s.code
}

// Sys returns a syscall.WaitStatus.
func (s *ProcessState) Sys() any { return syscall.WaitStatus(s.code<<8 | int(s.signal)) }

// Ending returns the facts of the session's end record, such as its peak memory and any limit that it reached.
func (s *ProcessState) Ending() esauth.Ending { return s.ending }

func (s *ProcessState) usage() esauth.Usage { return *cmp.Or(s.ending.Usage, new(esauth.Usage)) }

// UserTime returns the processor time that the session's programs took.
func (s *ProcessState) UserTime() time.Duration {
	return time.Duration(s.usage().UserSeconds * float64(time.Second))
}

// SystemTime returns the processor time that the kernel took for the session's programs.
func (s *ProcessState) SystemTime() time.Duration {
	return time.Duration(s.usage().SystemSeconds * float64(time.Second))
}

// SysUsage returns a *syscall.Rusage with the two times and Maxrss.
func (s *ProcessState) SysUsage() any {
	return &syscall.Rusage{
		Utime:  syscall.NsecToTimeval(int64(s.UserTime())),
		Stime:  syscall.NsecToTimeval(int64(s.SystemTime())),
		Maxrss: s.usage().PeakMemory / job.MaxrssUnit(),
	}
}

func (s *ProcessState) String() string {
	if s == nil {
		return "<nil>"
	}
	text := fmt.Sprint("exit status ", s.code)
	if !s.Exited() {
		text = "signal: " + s.signal.String()
	}
	if s.ending.Limit != "" {
		text += " (the limit on " + s.ending.Limit + " was reached)"
	}
	return text
}
