package openpty

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// openSlave goes by the master and not by a name, so it can find no other terminal.
func openSlave(master int) (*os.File, error) {
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return nil, err
	}
	index, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return nil, err
	}
	slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, ptyFlags)
	if errno != 0 {
		return nil, errno
	}
	return os.NewFile(slave, fmt.Sprint("/dev/pts/", index)), nil
}
