package trace

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// restarts repeats the calls that a signal would not have ended outside. When a tracee stops
// for a signal, its registers are already set to repeat the call, and the kernel changes them
// to EINTR afterwards. So the tracee is stepped into its handler, and the saved copy is put back.
type restarts struct {
	stepping map[int]Registers
}

// Where the kernel's signal frame keeps two registers.
const (
	savedResultOffset = 312
	savedPCOffset     = 568
)

func (s *restarts) forget(tid int) { delete(s.stepping, tid) }

// atSignal returns how to resume a tracee that has stopped for a signal.
func (s *restarts) atSignal(server *trap.Server, tid int, sig unix.Signal) (request int, deliver unix.Signal) {
	before, wasStepping := s.stepping[tid]
	s.forget(tid)
	var r Registers
	err := r.Load(tid)
	if wasStepping && sig == unix.SIGTRAP {
		if err == nil {
			restore(filter.Memory(tid), r.Sp, before)
		}
		return unix.PTRACE_CONT, 0
	}
	if err != nil || !server.MustRestart(tid, r.call(), sig) {
		return unix.PTRACE_CONT, sig
	}
	if hasHandler := procfs.Status(tid).Bits("SigCgt", 16)&(1<<(sig-1)) != 0; !hasHandler {
		return unix.PTRACE_CONT, sig
	}
	if s.stepping == nil {
		s.stepping = map[int]Registers{}
	}
	s.stepping[tid] = r
	return unix.PTRACE_SINGLESTEP, sig
}

func restore(memory filter.Memory, frame uint64, before Registers) {
	var result, pc uint64
	if memory.Read(frame+savedResultOffset, filter.Bytes(&result)) != nil {
		return
	}
	if memory.Read(frame+savedPCOffset, filter.Bytes(&pc)) != nil {
		return
	}
	if unix.Errno(-result) == unix.EINTR && pc == before.Pc+uint64(len(SyscallInstruction)) {
		_ = memory.Write(frame+savedResultOffset, filter.Bytes(&before.Regs[0]))
		_ = memory.Write(frame+savedPCOffset, filter.Bytes(&before.Pc))
	}
}
