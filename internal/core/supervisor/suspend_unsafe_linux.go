package supervisor

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// suspend stops this process, and if asked the rest of its job, as Ctrl-Z would.
// It returns when the process is continued, or at once if no shell could do that.
//
// Package os/signal cannot give SIGTSTP its default action back.
func suspend(wholeJob bool) {
	type sigaction [4]uintptr
	swap := func(action sigaction) (old sigaction) {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGTSTP),
			uintptr(unsafe.Pointer(&action)), uintptr(unsafe.Pointer(&old)), 8, 0, 0)
		return old
	}
	const defaultAction, ignore = 0, 1
	handler := swap(sigaction{ignore})
	if wholeJob {
		_ = unix.Kill(0, unix.SIGTSTP)
	}
	swap(sigaction{defaultAction})
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGTSTP)
	swap(handler)
}
