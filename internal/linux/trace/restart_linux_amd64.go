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
	var r Registers
	if r.Load(tid) == nil && unix.Errno(-r.Rax) == trap.RestartCall && s.MustRestart(tid, r.call(), sig) {
		instead := trap.RestartAlways
		r.replaceResult(-uint64(instead))
		_ = r.Store(tid) // fails only if the thread has been killed
	}
	return unix.PTRACE_CONT, sig
}
