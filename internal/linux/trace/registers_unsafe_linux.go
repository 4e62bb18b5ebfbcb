package trace

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/trap"
)

// Registers are the general registers of a stopped tracee.
type Registers struct{ unix.PtraceRegs }

var errNotNative = errors.New("it is a 32-bit program")

// Load reads the registers. It calls ptrace itself, since unix.PtraceGetRegs hides how much the kernel filled in.
func (r *Registers) Load(pid int) error {
	const generalSet = 1 // NT_PRSTATUS
	size := uint64(unsafe.Sizeof(*r))
	vector := unix.Iovec{Base: (*byte)(unsafe.Pointer(r)), Len: size}
	if err := rawPtrace(unix.PTRACE_GETREGSET, pid, generalSet, unsafe.Pointer(&vector)); err != nil {
		return err
	}
	if vector.Len != size || !r.isNative() {
		return errNotNative
	}
	return nil
}

// rawPtrace makes a request that cannot wait, and whose data is a pointer.
func rawPtrace(request, tid int, address uintptr, data unsafe.Pointer) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), address, uintptr(data), 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

// Store writes the registers.
func (r *Registers) Store(pid int) error { return unix.PtraceSetRegs(pid, &r.PtraceRegs) }

// runCall has a stopped tracee make a call, by the system call instruction that ends at the address after.
// The tracee stops at the entry to the call and at the exit.
func (r *Registers) runCall(tid int, after uint64, call trap.Syscall) {
	changed := *r
	changed.SetPC(after - uint64(len(SyscallInstruction)))
	changed.SetCall(call)
	_ = changed.Store(tid)
	proceed(unix.PTRACE_SYSCALL, tid, 0)
}
