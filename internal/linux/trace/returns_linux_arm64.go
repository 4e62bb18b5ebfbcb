package trace

import (
	"bytes"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/trap"
)

// sysEpollWait is a call that this architecture lacks.
const sysEpollWait = -1

// returns finds the call from which a stopped thread is returning. By then the result has replaced the first
// argument, and the kernel has forgotten that there was a call. The kernel still has the first argument of the
// thread's latest call, but the latest call is sigreturn once a handler has run. So this map keeps each thread's last
// such stop, and a later stop with the same registers must show the same call.
type returns map[int]returning

type returning struct {
	Registers
	call trap.Syscall
}

func (s returns) forget(tid int) { delete(s, tid) }

func (s returns) note(tid int, r Registers, call trap.Syscall) { s[tid] = returning{r, call} }

func (s returns) callOf(tid int, r *Registers) (call trap.Syscall, isReturning bool) {
	previous := make([]byte, len(SyscallInstruction))
	err := filter.Memory(tid).Read(r.PC()-uint64(len(previous)), previous)
	if err != nil || !bytes.Equal(previous, SyscallInstruction) {
		return call, false
	}
	call = r.call()
	call.Args[0], isReturning = firstArgument(tid)
	if last, hasStopped := s[tid]; !isReturning || hasStopped && last.Registers == *r && last.call != call {
		return call, false
	}
	s.note(tid, *r, call)
	return call, true
}
