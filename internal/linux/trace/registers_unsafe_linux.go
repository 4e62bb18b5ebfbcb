package trace

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// registers are the general registers of a stopped tracee.
type registers struct{ unix.PtraceRegs }

var errNotNative = errors.New("it is a 32-bit program")

func (r *registers) load(pid int) error {
	size, err := r.transfer(unix.PTRACE_GETREGSET, pid)
	if err == nil && (size != unsafe.Sizeof(*r) || !r.isNative()) {
		return errNotNative
	}
	return err
}

func (r *registers) store(pid int) error {
	_, err := r.transfer(unix.PTRACE_SETREGSET, pid)
	return err
}

func (r *registers) transfer(request uintptr, pid int) (size uintptr, err error) {
	const generalSet = 1 // NT_PRSTATUS
	vector := unix.Iovec{Base: (*byte)(unsafe.Pointer(r)), Len: uint64(unsafe.Sizeof(*r))}
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, request, uintptr(pid), generalSet, uintptr(unsafe.Pointer(&vector)), 0, 0); errno != 0 {
		return 0, errno
	}
	return uintptr(vector.Len), nil
}
