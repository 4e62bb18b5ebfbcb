package trace

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/trap"
)

// registers are the general registers of a stopped tracee.
type registers struct{ unix.PtraceRegs }

var errNotNative = errors.New("it is a 32-bit program")

// load makes the call itself, since unix.PtraceGetRegs hides how much the kernel filled in.
func (r *registers) load(pid int) error {
	const generalSet = 1 // NT_PRSTATUS
	size := uint64(unsafe.Sizeof(*r))
	vector := unix.Iovec{Base: (*byte)(unsafe.Pointer(r)), Len: size}
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GETREGSET, uintptr(pid), generalSet, uintptr(unsafe.Pointer(&vector)), 0, 0); errno != 0 {
		return errno
	}
	if vector.Len != size || !r.isNative() {
		return errNotNative
	}
	return nil
}

func (r *registers) store(pid int) error { return unix.PtraceSetRegs(pid, &r.PtraceRegs) }

// runCall has a stopped tracee with these registers run the system call instruction before an address once more. It stops on entry and exit.
func (r *registers) runCall(tid int, after uint64, call trap.Syscall) {
	changed := *r
	changed.SetPC(after - uint64(len(syscallInstruction)))
	changed.setCall(call)
	_ = changed.store(tid)
	proceed(unix.PTRACE_SYSCALL, tid, 0)
}
