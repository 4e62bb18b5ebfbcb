package openpty

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

func openSlave(master int) (*os.File, error) {
	buf := new([128]byte) // the size that TIOCPTYGNAME encodes
	// The address is passed as a number, so the buffer must stay where it is.
	var pinner runtime.Pinner
	pinner.Pin(buf)
	defer pinner.Unpin()
	if err := unix.IoctlSetInt(master, unix.TIOCPTYGNAME, int(uintptr(unsafe.Pointer(buf)))); err != nil {
		return nil, err
	}
	for _, request := range []uint{unix.TIOCPTYGRANT, unix.TIOCPTYUNLK} {
		if err := unix.IoctlSetInt(master, request, 0); err != nil {
			return nil, err
		}
	}
	name := unix.ByteSliceToString(buf[:])
	slave, err := unix.Open(name, ptyFlags, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(slave), name), nil
}
