package resolve

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// PathOf returns the canonical path of an open file.
func PathOf(fd int) (string, error) {
	buf := new([unix.PathMax]byte)
	// The address is passed as a number, so the buffer must stay where it is.
	var pinner runtime.Pinner
	pinner.Pin(buf)
	defer pinner.Unpin()
	_, err := unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(buf))))
	return unix.ByteSliceToString(buf[:]), err
}
