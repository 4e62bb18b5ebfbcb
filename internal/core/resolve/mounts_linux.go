package resolve

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"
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
	former, isDeleted := strings.CutSuffix(name, deletedSuffix)
	if m.IsSkeleton(id) || former == "/" { // the kernel calls whatever has left its mount so
		return handle, canonical, unix.ENOENT
	} else if canonical == name {
		return handle, name, nil
	}
	// In a store a mount can be moved, so a name with no twin is no guide there. A deleted file is judged by its other names.
	if st, err := Fstat(handle); err != nil || !isDeleted || st.Is(unix.S_IFDIR) {
		return handle, canonical, unix.ENOENT
	}
	if _, err := Lstat(Dir(canonical)); err != nil && m.IsInStore(name) {
		return handle, name, nil
	}
	return handle, canonical, nil
}
