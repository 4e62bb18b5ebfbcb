package terminal

import "golang.org/x/sys/unix"

// The ioctl requests that read and write a terminal's modes.
const GetModes, SetModes = unix.TCGETS, unix.TCSETS
