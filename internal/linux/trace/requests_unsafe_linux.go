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

// firstArgument returns the first argument of the latest system call of a thread that has stopped for a signal.
// The kernel reveals the argument only at a system call stop, which it recognises by the code in the stop's siginfo.
// So that code is changed for a moment. Setting the call's number and reading /proc would not work: on arm64 the
// kernel then replaces the argument with the call's result.
func firstArgument(tid int) (argument uint64, isKnown bool) {
	request := func(number int, size uintptr, data unsafe.Pointer) bool {
		return rawPtrace(number, tid, size, data) == nil
	}
	var actual unix.Siginfo
	forCall := unix.Siginfo{Signo: int32(unix.SIGTRAP), Code: int32(unix.SIGTRAP) | unix.PTRACE_EVENT_SECCOMP<<8}
	hasSaved := request(unix.PTRACE_GETSIGINFO, 0, unsafe.Pointer(&actual))
	if !hasSaved || !request(unix.PTRACE_SETSIGINFO, 0, unsafe.Pointer(&forCall)) {
		return 0, false
	}
	defer request(unix.PTRACE_SETSIGINFO, 0, unsafe.Pointer(&actual))
	var info struct { // the start of the kernel's struct ptrace_syscall_info
		kind                   uint8
		_, _, _, firstArgument uint64
	}
	isKnown = request(unix.PTRACE_GET_SYSCALL_INFO, unsafe.Sizeof(info), unsafe.Pointer(&info))
	return info.firstArgument, isKnown && info.kind == unix.PTRACE_SYSCALL_INFO_SECCOMP
}

// wakeSignal ends the tracer's wait. Go catches it and does nothing.
const wakeSignal = unix.SIGPWR

// sigaction is the kernel's structure, on both architectures.
type sigaction struct{ handler, flags, restorer, mask uint64 }

const (
	ignoreHandler = 1          // SIG_IGN, which follows SIG_DFL
	noChildStops  = 1          // SA_NOCLDSTOP
	restartFlag   = 0x10000000 // SA_RESTART
)

// prepareSignals lets wakeSignal interrupt this thread, and spares the process a SIGCHLD for each stop.
func prepareSignals() {
	changeFlags(wakeSignal, func(flags uint64) uint64 { return flags &^ restartFlag })
	changeFlags(unix.SIGCHLD, func(flags uint64) uint64 { return flags | noChildStops })
	var wake unix.Sigset_t
	wake.Val[0] = 1 << (wakeSignal - 1)
	_ = unix.PthreadSigmask(unix.SIG_UNBLOCK, &wake, nil)
}

func changeFlags(sig unix.Signal, change func(uint64) uint64) {
	var action sigaction
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0)
	action.flags = change(action.flags)
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0)
}

// exchangeMask sets the signals that a stopped tracee blocks, and returns the previous mask.
func exchangeMask(tid int, mask uint64) (old uint64) {
	_ = rawPtrace(unix.PTRACE_GETSIGMASK, tid, 8, unsafe.Pointer(&old))
	_ = rawPtrace(unix.PTRACE_SETSIGMASK, tid, 8, unsafe.Pointer(&mask))
	return old
}

// hasSharedSignal reports whether a signal is pending for the whole process of a stopped tracee.
func hasSharedSignal(tid int) bool {
	request := struct {
		offset       uint64
		flags, count uint32
	}{flags: unix.PTRACE_PEEKSIGINFO_SHARED, count: 1}
	var first unix.Siginfo
	count, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_PEEKSIGINFO,
		uintptr(tid), uintptr(unsafe.Pointer(&request)), uintptr(unsafe.Pointer(&first)), 0, 0)
	return errno == 0 && count > 0
}
