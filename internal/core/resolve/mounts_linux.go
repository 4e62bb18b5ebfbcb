package resolve

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
)

// Mounts are the mounts of a viewer that runs in a mount namespace made for it. The viewer's paths are still looked
// up among the host's mounts, so each of its descriptors is first exchanged for a handle on the same file on the host.
type Mounts interface {
	// OnHost takes over a viewer's handle, whose path in the namespace is name. It returns a handle on the same file
	// on the host, with the file's path there. The caller owns the returned handle even after an error.
	OnHost(handle int, name string) (_ int, canonical string, err error)
	// Misses reports whether the kernel's lookup in the namespace would not reach the object.
	Misses(*Object) bool
}

func (v View) mounts() Mounts {
	if v.Surroundings == nil {
		return nil
	}
	return v.Surroundings.Mounts()
}

// Identify is Fstat for the ID alone. It sends no request to a FUSE or network filesystem, so it cannot hang.
func Identify(handle int) (ID, error) {
	var st unix.Statx_t
	err := unix.Statx(handle, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, 0, &st)
	return ID{Dev: unix.Mkdev(st.Dev_major, st.Dev_minor), Ino: st.Ino}, err
}

// isHostsName reports whether the host has the viewer's descriptor under the same path.
func (v View) isHostsName(dirfd int, name string) bool {
	st, err := Lstat(name)
	dev, ino := procfs.IdentifyDescriptor(v.TID, dirfd)
	return err == nil && st.ID == ID{Dev: dev, Ino: ino}
}
