//go:build linux

package main

import (
	"syscall"
	"unsafe"
)

// forkJoinExec forks. The child joins a session and starts argv, or writes its errno to status.
//
//go:nosplit
func forkJoinExec(label uintptr, argv []*byte, status uintptr) (pid uintptr, errno syscall.Errno) {
	pid, _, errno = syscall.RawSyscall6(syscall.SYS_CLONE, uintptr(syscall.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	if _, _, errno = syscall.RawSyscall6(syscall.SYS_PRCTL, nestOption, 2, label, 0, 0, 0); errno == 0 {
		_, _, errno = syscall.RawSyscall(syscall.SYS_EXECVE, uintptr(unsafe.Pointer(argv[0])),
			uintptr(unsafe.Pointer(&argv[0])), 0)
	}
	failure := byte(errno)
	_, _, _ = syscall.RawSyscall(syscall.SYS_WRITE, status, uintptr(unsafe.Pointer(&failure)), 1)
	_, _, _ = syscall.RawSyscall(syscall.SYS_EXIT_GROUP, 1, 0, 0)
	return 0, 0
}
