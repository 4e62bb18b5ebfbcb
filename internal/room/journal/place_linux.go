package journal

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
)

// canLink says that a file can be saved by a hard link. That needs a hook after the call, to unlink if the call failed.
const canLink = true

func openDir(canonical string) (int, error) {
	return resolve.OpenCanonical(canonical, unix.O_PATH|unix.O_DIRECTORY, 0)
}

// spelling is a path for the calls that take no directory descriptor. The l*xattr calls do not follow its last name.
func (p Place) spelling() string { return procfs.OwnDescriptor(p.Dir) + "/" + p.Name }

// Chmod refuses a symlink, which fchmodat would follow.
func (p Place) Chmod(mode uint32) error {
	handle, err := unix.Openat(p.Dir, p.Name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(handle)
	if st, err := resolve.Fstat(handle); err != nil || st.Is(unix.S_IFLNK) {
		return unix.ELOOP
	}
	return unix.Chmod(procfs.OwnDescriptor(handle), mode&0o7777)
}

// MakeNode makes a FIFO, or the name of a socket.
func (p Place) MakeNode(kind uint32) error { return unix.Mknodat(p.Dir, p.Name, kind|0o600, 0) }

func clone(to, from *os.File) error { return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) }

func descriptorPath(fd int) string { return procfs.OwnDescriptor(fd) }

// madeAt returns when a file was made, or zero if that is not known.
func madeAt(canonical string) int64 {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, canonical, 0, unix.STATX_BTIME, &st) != nil || st.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return st.Btime.Sec*1e9 + int64(st.Btime.Nsec)
}
