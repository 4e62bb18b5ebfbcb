package trace

import "github.com/contain/contain/internal/linux/trap"

var syscallInstruction = []byte{0x0f, 0x05}

// noCall says that the thread is not within a call, so that the kernel restarts nothing.
const noCall = ^uint64(0)

func (r *registers) call() trap.Syscall {
	return trap.Syscall{Number: int(int64(r.Orig_rax)), Args: [6]uint64{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}}
}

func (r *registers) setCall(call trap.Syscall) {
	a := call.Args
	r.Rax, r.Orig_rax = uint64(call.Number), noCall
	r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9 = a[0], a[1], a[2], a[3], a[4], a[5]
}

func (r *registers) result() uint64 { return r.Rax }

func (r *registers) setResult(result uint64) { r.Rax, r.Orig_rax = result, noCall }

// replaceResult leaves the thread within its call.
func (r *registers) replaceResult(result uint64) { r.Rax = result }

func (r *registers) stack() uint64 { return r.Rsp }

func (r *registers) setStack(address uint64) { r.Rsp = address }

// isNative reports whether the image is 64-bit, by its code segment.
func (r *registers) isNative() bool { return r.Cs == 0x33 }
