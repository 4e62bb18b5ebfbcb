package trace

import "github.com/contain/contain/internal/linux/trap"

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

// Stack returns the stack pointer.
func (r *Registers) Stack() uint64 { return r.Sp }

// SetStack sets the stack pointer.
func (r *Registers) SetStack(address uint64) { r.Sp = address }

// isNative reports whether the image is 64-bit, by its execution state.
func (r *Registers) isNative() bool { return r.Pstate&0x10 == 0 }
