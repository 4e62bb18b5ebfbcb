package trace

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/trap"
)

// SyscallInstruction is the machine code that enters the kernel.
var SyscallInstruction = []byte{0x0f, 0x05}

// noCall says that the thread is not within a call, so that the kernel restarts nothing.
const noCall = ^uint64(0)

func (r *Registers) call() trap.Syscall {
	return trap.Syscall{Number: int(int64(r.Orig_rax)), Args: [6]uint64{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}}
}

// SetCall sets up a call for the next system call instruction.
func (r *Registers) SetCall(call trap.Syscall) {
	a := call.Args
	r.Rax, r.Orig_rax = uint64(call.Number), noCall
	r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9 = a[0], a[1], a[2], a[3], a[4], a[5]
}

// Result returns the result of the call that has just ended.
func (r *Registers) Result() uint64 { return r.Rax }

func (r *Registers) setResult(result uint64) { r.Rax, r.Orig_rax = result, noCall }

// replaceResult leaves the thread within its call.
func (r *Registers) replaceResult(result uint64) { r.Rax = result }

func (r *Registers) Stack() uint64 { return r.Rsp }

func (r *Registers) SetStack(address uint64) { r.Rsp = address }

// isNative reports whether the image is 64-bit, by its code segment.
func (r *Registers) isNative() bool { return r.Cs == 0x33 }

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

const sysEpollWait = unix.SYS_EPOLL_WAIT

// returns finds the call from which a stopped thread is returning. Here the registers hold all of it.
type returns struct{}

func (returns) forget(int) {}

func (returns) note(int, Registers, trap.Syscall) {}

func (returns) callOf(_ int, r *Registers) (call trap.Syscall, isReturning bool) {
	return r.call(), r.call().Number >= 0
}
