package trace

import (
	"bytes"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// sysEpollWait is a call that this architecture lacks.
const sysEpollWait = -1

// returns finds the call from which a stopped thread is returning. By then the result has replaced the first
// argument, and the kernel has forgotten that there was a call. It still has the first argument of the thread's
// latest call. That is the wrong call once a handler has returned, so this holds what each thread's last handler returns to.
type returns map[int]interrupted

type interrupted struct {
	registers
	call trap.Syscall
}

func (s returns) forget(tid int) { delete(s, tid) }

func (s returns) noteHandler(tid int, r registers, call trap.Syscall) { s[tid] = interrupted{r, call} }

func (s returns) callOf(tid int, r *registers) (call trap.Syscall, isReturning bool) {
	previous := make([]byte, len(syscallInstruction))
	if filter.Memory(tid).Read(r.Pc-uint64(len(previous)), previous) != nil || !bytes.Equal(previous, syscallInstruction) {
		return call, false
	}
	// The kernel shows the arguments only of a thread that has a call's number.
	call = r.call()
	setCallNumber(tid, int32(call.Number))
	_, args, isShown := procfs.WaitingCall(tid)
	setCallNumber(tid, -1)
	call.Args[0] = args[0]
	last, hasHandled := s[tid]
	return call, isShown && (!hasHandled || last.registers != *r || last.call == call)
}

func setCallNumber(tid int, number int32) {
	const systemCallSet = 0x404 // NT_ARM_SYSTEM_CALL
	vector := unix.Iovec{Base: (*byte)(unsafe.Pointer(&number)), Len: uint64(unsafe.Sizeof(number))}
	_, _, _ = unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_SETREGSET, uintptr(tid), systemCallSet, uintptr(unsafe.Pointer(&vector)), 0, 0)
}
