package trace

var syscallInstruction = []byte{0x0f, 0x05}

func (r *registers) setCall(number, first, second uint64) {
	r.Rax, r.Rdi, r.Rsi = number, first, second
	r.Orig_rax = ^uint64(0) // not within a call, so nothing is restarted
}

func (r *registers) result() uint64 { return r.Rax }

// isNative reports whether the image is 64-bit, by its code segment.
func (r *registers) isNative() bool { return r.Cs == 0x33 }
