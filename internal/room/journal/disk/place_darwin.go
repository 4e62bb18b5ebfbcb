package disk

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

func openDir(canonical string) (int, error) {
	return resolve.OpenCanonical(canonical, unix.O_RDONLY|unix.O_DIRECTORY, 0)
}

func (p Place) spelling() string { return p.Path }

// Chmod does not follow a symlink.
func (p Place) Chmod(mode uint32) error {
	return unix.Fchmodat(p.Dir, p.Name, mode&0o7777, unix.AT_SYMLINK_NOFOLLOW)
}

// MakeNode makes a FIFO. The name of a socket cannot be made without one.
func (p Place) MakeNode(kind uint32) error {
	if kind != unix.S_IFIFO {
		return errors.ErrUnsupported
	}
	return unix.Mkfifo(p.Path, 0o600)
}

func clone(_, _ File) error { return errors.ErrUnsupported }

// DescriptorPath returns a path that leads to what one of this process's descriptors refers to.
func DescriptorPath(fd int) string {
	name, _ := resolve.PathOf(fd) // an empty one is not found
	return name
}

func generation(_ int, _ string, st *unix.Stat_t) uint64 { return uint64(st.Btim.Nano()) }

// Rename fails if the new name is taken.
func (p Place) Rename(to Place) error {
	return unix.RenameatxNp(p.Dir, p.Name, to.Dir, to.Name, unix.RENAME_EXCL)
}

func openFile(canonical string, flags int) (int, error) {
	return resolve.OpenCanonical(canonical, flags, 0)
}

// Writing cannot be told on macOS.
func (File) Writing() Writing { return WritingUnknown }

// Writers finds none on macOS.
func Writers() map[uint64]Process { return nil }

// OwnWriter finds none on macOS.
func OwnWriter(uint64, int) int { return 0 }

// IDOf returns the zero ID if there is no file.
func IDOf(canonical string, _ *resolve.Stat) ID {
	s, _ := Look(canonical)
	return s.ID
}

// HidesMappedWrites is true, since macOS sets a file's times only when it writes a mapping back.
func (File) HidesMappedWrites() bool { return true }
