package resolve

import (
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// OpenCanonical opens an absolute path, and fails with ELOOP if a symlink lies
// anywhere on it. It runs for every mediated call, so it does not allocate.
func OpenCanonical(canonical string, flags int, mode uint32) (int, error) {
	var short [256]byte
	if strings.IndexByte(canonical, 0) >= 0 {
		return -1, unix.EINVAL
	}
	name := append(append(short[:0], canonical...), 0)
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_SYMLINKS}
	cwd := unix.AT_FDCWD
	fd, _, errno := unix.Syscall6(unix.SYS_OPENAT2, uintptr(cwd), uintptr(unsafe.Pointer(&name[0])),
		uintptr(unsafe.Pointer(&how)), unix.SizeofOpenHow, 0, 0)
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}
