package trace

var syscallInstruction = []byte{0x01, 0x00, 0x00, 0xd4} // svc #0

func (r *registers) setCall(number, first, second uint64) {
	r.Regs[8], r.Regs[0], r.Regs[1] = number, first, second
}

func (r *registers) result() uint64 { return r.Regs[0] }

// isNative reports whether the image is 64-bit, by its execution state.
func (r *registers) isNative() bool { return r.Pstate&0x10 == 0 }
