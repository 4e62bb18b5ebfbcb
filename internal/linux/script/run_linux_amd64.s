#include "go_asm.h"
#include "textflag.h"

#define SYS_clone 56

// func run(flags uintptr, first *Step) int64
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
	MOVQ Step_number(BX), AX
	MOVQ (Step_args+0)(BX), DI
	MOVQ (Step_args+8)(BX), SI
	MOVQ (Step_args+16)(BX), DX
	MOVQ (Step_args+24)(BX), R10
	MOVQ (Step_args+32)(BX), R8
	MOVQ (Step_args+40)(BX), R9
	SYSCALL
	TESTQ AX, AX
	JEQ  zero

	// Zero is never stored, so both sides of a clone can share its step.
	MOVQ AX, Step_result(BX)
	JMI  failed
	MOVQ Step_IfPositive(BX), BX
	JMP  next

zero:
	MOVQ Step_IfZero(BX), BX
	JMP  next

failed:
	MOVQ Step_IfError(BX), BX
	JMP  next
