package trace

import (
	"bytes"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// SyscallInstruction is the machine code that enters the kernel.
var SyscallInstruction = []byte{0x01, 0x00, 0x00, 0xd4} // svc #0

// call has the result for its first argument, unless the call is about to be made or repeated.
func (r *Registers) call() trap.Syscall {
	return trap.Syscall{Number: int(int32(r.Regs[8])), Args: [6]uint64(r.Regs[:6])}
}

// SetCall sets up a call for the next system call instruction.
func (r *Registers) SetCall(call trap.Syscall) {
	r.Regs[8] = uint64(call.Number)
	copy(r.Regs[:], call.Args[:])
}

// Result returns the result of the call that has just ended.
func (r *Registers) Result() uint64 { return r.Regs[0] }

func (r *Registers) setResult(result uint64) { r.Regs[0] = result }

func (r *Registers) replaceResult(result uint64) { r.setResult(result) }

func (r *Registers) Stack() uint64 { return r.Sp }

func (r *Registers) SetStack(address uint64) { r.Sp = address }

// isNative reports whether the image is 64-bit, by its execution state.
func (r *Registers) isNative() bool { return r.Pstate&0x10 == 0 }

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
