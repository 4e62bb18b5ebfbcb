package resolve

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
)

// Mounts are those of a viewer who lives in a mount namespace that was made for it. Its lookups are
// still made among the host's mounts, so each of its descriptors is first exchanged for the host's same file.
type Mounts interface {
	// HostPath returns which of the host's files a path there names.
	HostPath(name string) string
	// IsInStore reports whether a path of the host's is among the contents of a private directory.
	IsInStore(canonical string) bool
	// IsSkeleton reports whether a file is only a likeness of the host's by the same path.
	IsSkeleton(ID) bool
	// Places reports whether a handle is of the mount that holds a path there.
	Places(handle int, name string) bool
	// Moved returns where a file is that has been moved out of its mount, or "".
	Moved(ID) string
	// Misses reports whether the viewer's own lookup would not come to the object.
	Misses(*Object) bool
}

func (v View) mounts() Mounts {
	if v.Surroundings == nil {
		return nil
	}
	return v.Surroundings.Mounts()
}

// Identify is Fstat for the ID alone. It asks no server, so it cannot wait.
func Identify(handle int) (ID, error) {
	var st unix.Statx_t
	err := unix.Statx(handle, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, 0, &st)
	return ID{Dev: unix.Mkdev(st.Dev_major, st.Dev_minor), Ino: st.Ino}, err
}

// InOneMount reports whether two handles are of one mount.
func InOneMount(a, b int) bool {
	var first, second unix.Statx_t
	const flags = unix.AT_EMPTY_PATH | unix.AT_STATX_DONT_SYNC
	return unix.Statx(a, "", flags, unix.STATX_MNT_ID, &first) == nil && unix.Statx(b, "", flags, unix.STATX_MNT_ID, &second) == nil &&
		first.Mnt_id == second.Mnt_id
}

// isHostsName reports whether the host has the viewer's descriptor under the same path.
func (v View) isHostsName(dirfd int, name string) bool {
	st, err := Lstat(name)
	dev, ino := procfs.IdentifyDescriptor(v.TID, dirfd)
	return err == nil && st.ID == ID{Dev: dev, Ino: ino}
}

// onHost takes over a viewer's handle, and returns one on the host's same file, with its path. It tries again if that is renamed meanwhile.
func onHost(m Mounts, handle int, name string, tries int) (_ int, canonical string, err error) {
	id, err := Identify(handle)
	if err != nil || !path.IsAbs(name) {
		return handle, name, err
	}
	if canonical = m.HostPath(name); m.IsSkeleton(id) {
		canonical = strings.TrimSuffix(canonical, deletedSuffix)
	}
	// What the supervisor has handed over has the host's name already.
	for _, candidate := range []string{canonical, name, m.Moved(id)} {
		twin, err := Pin(candidate)
		if err != nil {
			continue
		}
		if twinID, _ := Identify(twin); twinID == id || m.IsSkeleton(id) && candidate == canonical {
			_ = unix.Close(handle)
			return twin, candidate, nil
		}
		_ = unix.Close(twin)
	}
	if now, err := pathOf(handle); err == nil && now != name && tries > 1 {
		return onHost(m, handle, now, tries-1)
	}
	// With no twin the name may be false: a mount in a store can be moved, and one that has been taken off is its own root.
	switch isDeleted := strings.HasSuffix(name, deletedSuffix); {
	case m.IsSkeleton(id):
	case canonical == name && m.Places(handle, name):
		return handle, name, nil
	case isDeleted && !isDirectory(handle): // it is judged by its other names
		if _, err := Lstat(Dir(canonical)); err != nil && m.IsInStore(name) {
			canonical = name
		}
		return handle, canonical, nil
	}
	return handle, canonical, unix.ENOENT
}

func isDirectory(handle int) bool {
	st, err := Fstat(handle)
	return err != nil || st.Is(unix.S_IFDIR)
}
