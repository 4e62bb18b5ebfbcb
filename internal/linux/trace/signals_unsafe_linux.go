package trace

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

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
