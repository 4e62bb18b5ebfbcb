package journal

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// canLink is false, since Endpoint Security is answered before the change is made, and the change may then fail.
const canLink = false

func openDir(canonical string) (int, error) {
	return unix.Open(canonical, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, 0)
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

func clone(_, _ *os.File) error { return errors.ErrUnsupported }

func descriptorPath(fd int) string {
	name, _ := resolve.PathOf(fd) // an empty one is not found
	return name
}

// madeAt returns when a file was made, or zero if that is not known.
func madeAt(canonical string) int64 {
	var st unix.Stat_t
	if unix.Stat(canonical, &st) != nil {
		return 0
	}
	return st.Btim.Nano()
}
