package trace

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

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
	if !request(unix.PTRACE_GETSIGINFO, 0, unsafe.Pointer(&actual)) {
		return 0, false
	}
	if !request(unix.PTRACE_SETSIGINFO, 0, unsafe.Pointer(&forCall)) {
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
