package procfs

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// readlink takes a NUL-terminated name, to spare the answering path a copy.
func readlink(dirfd int, name []byte) (string, error) {
	// The first size is enough for nearly every path, and fits the stack.
	for buf := make([]byte, 256); ; buf = make([]byte, unix.PathMax) {
		n, _, errno := unix.Syscall6(unix.SYS_READLINKAT, uintptr(dirfd), uintptr(unsafe.Pointer(&name[0])),
			uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), 0, 0)
		if errno != 0 {
			return "", errno
		}
		if int(n) < len(buf) || len(buf) == unix.PathMax {
			return string(buf[:n]), nil
		}
	}
}
