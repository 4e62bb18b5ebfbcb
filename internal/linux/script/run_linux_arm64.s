#include "go_asm.h"
#include "textflag.h"

#define SYS_clone 220

// func run(flags uintptr, first *Step) int64
TEXT ·run(SB), NOSPLIT|NOFRAME, $0-24
	MOVD flags+0(FP), R0
	MOVD first+8(FP), R9
	MOVD ZR, R1
	MOVD ZR, R2
	MOVD ZR, R3
	MOVD ZR, R4
	MOVD $SYS_clone, R8
	SVC
	CBZ  R0, next
	MOVD R0, ret+16(FP)
	RET

next:
	MOVD Step_number(R9), R8
	MOVD (Step_args+0)(R9), R0
	MOVD (Step_args+8)(R9), R1
	MOVD (Step_args+16)(R9), R2
	MOVD (Step_args+24)(R9), R3
	MOVD (Step_args+32)(R9), R4
	MOVD (Step_args+40)(R9), R5
	SVC
	CBZ  R0, zero

	// Zero is never stored, so both sides of a clone can share its step.
	MOVD R0, Step_result(R9)
	TBNZ $63, R0, failed
	MOVD Step_IfPositive(R9), R9
	JMP  next

zero:
	MOVD Step_IfZero(R9), R9
	JMP  next

failed:
	MOVD Step_IfError(R9), R9
	JMP  next
