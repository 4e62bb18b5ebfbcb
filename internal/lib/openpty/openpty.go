// Package openpty makes ptys. It replaces creack/pty, which up to v1.1.24 loses the kernel's answer if Go moves
// the stack meanwhile, and then opens /dev/pts/0: somebody else's terminal.
package openpty

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const (
	multiplexer = "/dev/ptmx"
	ptyFlags    = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
)

// New makes a pty. Both ends block.
func New() (master, slave *os.File, err error) {
	fd, err := unix.Open(multiplexer, ptyFlags, 0)
	if err != nil {
		return nil, nil, &os.PathError{Op: "open", Path: multiplexer, Err: err}
	}
	if slave, err = openSlave(fd); err != nil {
		_ = unix.Close(fd)
		return nil, nil, fmt.Errorf("open the other end of a new pty: %w", err)
	}
	return os.NewFile(uintptr(fd), multiplexer), slave, nil
}
