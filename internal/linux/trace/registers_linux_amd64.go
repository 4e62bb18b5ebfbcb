package trace

import "github.com/contain/contain/internal/linux/trap"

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

// Stack returns the stack pointer.
func (r *Registers) Stack() uint64 { return r.Rsp }

// SetStack sets the stack pointer.
func (r *Registers) SetStack(address uint64) { r.Rsp = address }

// isNative reports whether the image is 64-bit, by its code segment.
func (r *Registers) isNative() bool { return r.Cs == 0x33 }
