package trace

import "github.com/contain/contain/internal/linux/trap"

var syscallInstruction = []byte{0x01, 0x00, 0x00, 0xd4} // svc #0

// call has the result for its first argument, unless the call is about to be made or repeated.
func (r *registers) call() trap.Syscall {
	return trap.Syscall{Number: int(int32(r.Regs[8])), Args: [6]uint64(r.Regs[:6])}
}

func (r *registers) setCall(call trap.Syscall) {
	r.Regs[8] = uint64(call.Number)
	copy(r.Regs[:], call.Args[:])
}

func (r *registers) result() uint64 { return r.Regs[0] }

func (r *registers) setResult(result uint64) { r.Regs[0] = result }

func (r *registers) replaceResult(result uint64) { r.setResult(result) }

func (r *registers) stack() uint64 { return r.Sp }

func (r *registers) setStack(address uint64) { r.Sp = address }

// isNative reports whether the image is 64-bit, by its execution state.
func (r *registers) isNative() bool { return r.Pstate&0x10 == 0 }
