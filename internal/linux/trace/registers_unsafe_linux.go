package trace

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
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
