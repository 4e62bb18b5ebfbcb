package trace

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/trap"
)

// restarts repeats the calls that a signal would not have ended outside. When a tracee stops
// for a signal, the kernel has yet to decide that from the call's result, which is in a register.
type restarts struct{}

func (restarts) forget(int) {}

// atSignal returns how to resume a tracee that has stopped for a signal.
func (restarts) atSignal(s *trap.Server, tid int, sig unix.Signal) (request int, deliver unix.Signal) {
	var r registers
	if r.load(tid) != nil {
		return unix.PTRACE_CONT, sig
	}
	call := trap.Syscall{Number: int(int64(r.Orig_rax)), Args: [6]uint64{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}}
	var instead unix.Errno
	switch result := unix.Errno(-r.Rax); {
	case result == trap.RestartCall && s.MustRestart(tid, call, sig):
		instead = trap.RestartAlways
	case result == unix.EINTR && waitsWithoutLimit(call):
		instead = trap.RestartUnlessHandled
	default:
		return unix.PTRACE_CONT, sig
	}
	r.Rax = -uint64(instead)
	_ = r.store(tid) // it has been killed
	return unix.PTRACE_CONT, sig
}

// waitsWithoutLimit picks out the calls that the kernel never repeats, and that can be. Even a
// signal that is ignored wakes a process that is traced, and would make them fail.
func waitsWithoutLimit(call trap.Syscall) bool {
	switch call.Number {
	case unix.SYS_EPOLL_WAIT, unix.SYS_EPOLL_PWAIT:
		return int32(call.Args[3]) < 0
	case unix.SYS_EPOLL_PWAIT2, unix.SYS_SEMTIMEDOP:
		return call.Args[3] == 0
	case unix.SYS_RT_SIGTIMEDWAIT:
		return call.Args[2] == 0
	case unix.SYS_IO_GETEVENTS:
		return call.Args[4] == 0
	}
	return call.Number == unix.SYS_SEMOP
}
