#include "go_asm.h"
#include "textflag.h"

#define SYS_clone 56

// func run(flags uintptr, first *step) int64
TEXT ·run(SB), NOSPLIT|NOFRAME, $0-24
	MOVQ flags+0(FP), DI
	MOVQ first+8(FP), BX
	XORL SI, SI
	XORL DX, DX
	XORL R10, R10
	XORL R8, R8
	MOVL $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JEQ  next
	MOVQ AX, ret+16(FP)
	RET

next:
	MOVQ step_number(BX), AX
	MOVQ (step_args+0)(BX), DI
	MOVQ (step_args+8)(BX), SI
	MOVQ (step_args+16)(BX), DX
	MOVQ (step_args+24)(BX), R10
	MOVQ (step_args+32)(BX), R8
	MOVQ (step_args+40)(BX), R9
	SYSCALL
	TESTQ AX, AX
	JEQ  zero

	// Zero is never stored, so both sides of a clone can share its step.
	MOVQ AX, step_result(BX)
	JMI  failed
	MOVQ step_ifPositive(BX), BX
	JMP  next

zero:
	MOVQ step_ifZero(BX), BX
	JMP  next

failed:
	MOVQ step_ifError(BX), BX
	JMP  next
