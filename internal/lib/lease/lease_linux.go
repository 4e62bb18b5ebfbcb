// Package lease tells whether any process has a file open for writing.
package lease

import (
	"errors"

	"golang.org/x/sys/unix"
)

// HasWriter asks for a read lease, which the kernel grants exactly if no process has the file open for writing.
// Only the file's owner may ask, and a network filesystem refuses for reasons of its own.
func HasWriter(fd int) (hasWriter, isKnown bool) {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
		return false, true
	}
	var fs unix.Statfs_t
	if !errors.Is(err, unix.EAGAIN) || unix.Fstatfs(fd, &fs) != nil {
		return false, false
	}
	switch uint32(fs.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		return false, false
	}
	return true, true
}
