package sockets

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// callWith makes a connect or a bind with exactly these bytes.
func (s socket) callWith(number uintptr, raw []byte) error {
	_, _, errno := unix.Syscall(number, uintptr(s.fd), uintptr(unsafe.Pointer(&raw[0])), uintptr(len(raw)))
	if errno != 0 {
		return errno
	}
	return nil
}

// addressBy makes a getsockname or a getpeername. Package unix would cut an abstract name at its first NUL.
func (s socket) addressBy(number uintptr) (address, error) {
	raw, size := make([]byte, maxAddress), uint32(maxAddress)
	_, _, errno := unix.Syscall(number, uintptr(s.fd), uintptr(unsafe.Pointer(&raw[0])), uintptr(unsafe.Pointer(&size)))
	if errno != 0 {
		return address{}, errno
	}
	return parseAddress(raw[:min(size, maxAddress)])
}
