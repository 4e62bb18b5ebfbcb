package disk

import (
	"errors"
	"hash/crc32"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
)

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

// Rename fails if the new name is taken, unless the filesystem cannot promise that.
func (p Place) Rename(to Place) error {
	err := unix.Renameat2(p.Dir, p.Name, to.Dir, to.Name, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) {
		return unix.Renameat(p.Dir, p.Name, to.Dir, to.Name)
	}
	return err
}

// openFile leaves the access time alone, which only a file's owner may ask for.
func openFile(canonical string, flags int) (int, error) {
	fd, err := resolve.OpenCanonical(canonical, flags|unix.O_NOATIME, 0)
	if errors.Is(err, unix.EPERM) {
		return resolve.OpenCanonical(canonical, flags, 0)
	}
	return fd, err
}

func clone(to, from File) error { return unix.IoctlFileClone(int(to), int(from)) }

// DescriptorPath returns a path that leads to what one of this process's descriptors refers to.
func DescriptorPath(fd int) string { return procfs.OwnDescriptor(fd) }

// generation is a hash of the file's handle, which the kernel never gives to another file. Where there are no handles
// it is the birth time. An empty name stands for dir itself.
func generation(dir int, name string, _ *unix.Stat_t) uint64 {
	handle, _, err := unix.NameToHandleAt(dir, name, unix.AT_EMPTY_PATH)
	if err != nil {
		return uint64(resolve.MadeAtIn(dir, name))
	}
	return uint64(crc32.ChecksumIEEE(handle.Bytes())) + 1
}

// IDOf is quicker than Look, and may follow a symlink above the file. So it is for a path that has just been checked.
func IDOf(canonical string, st *resolve.Stat) ID {
	return ID{st.ID.Ino, generation(unix.AT_FDCWD, canonical, nil)}
}
