package view

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// maxRenames bounds how often a file may be renamed while its path on the host is being found.
const maxRenames = 8

// OnHost implements resolve.Mounts.
func (v *View) OnHost(handle int, name string) (_ int, canonical string, err error) {
	return v.onHost(handle, name, maxRenames)
}

func (v *View) onHost(handle int, name string, tries int) (_ int, canonical string, err error) {
	id, err := resolve.Identify(handle)
	if err != nil || !path.IsAbs(name) {
		return handle, name, err
	}
	canonical = v.HostPath(name)
	if v.IsSkeleton(id) {
		canonical = strings.TrimSuffix(canonical, resolve.DeletedSuffix)
	}
	// A descriptor that the supervisor has handed over has the host's path already.
	for _, candidate := range []string{canonical, name, v.Moved(id)} {
		found, err := resolve.Pin(candidate)
		if err != nil {
			continue
		}
		if foundID, _ := resolve.Identify(found); foundID == id || v.IsSkeleton(id) && candidate == canonical {
			_ = unix.Close(handle)
			return found, candidate, nil
		}
		_ = unix.Close(found)
	}
	if now, err := resolve.PathOf(handle); err == nil && now != name && tries > 1 {
		return v.onHost(handle, now, tries-1)
	}
	// The host has the file under none of those paths, so the name may be false. A mount point in a private directory
	// can be moved, and the paths in a detached mount start from that mount's root.
	switch isDeleted := strings.HasSuffix(name, resolve.DeletedSuffix); {
	case v.IsSkeleton(id):
	case canonical == name && v.Places(handle, name):
		return handle, name, nil
	case isDeleted && !mayBeDirectory(handle): // a deleted file is judged by its other names
		if _, err := resolve.Lstat(resolve.Dir(canonical)); err != nil && v.IsInStore(name) {
			canonical = name
		}
		return handle, canonical, nil
	}
	return handle, canonical, unix.ENOENT
}

func mayBeDirectory(handle int) bool {
	st, err := resolve.Fstat(handle)
	return err != nil || st.Is(unix.S_IFDIR)
}

// inOneMount reports whether two handles are on the same mount.
func inOneMount(a, b int) bool {
	var first, second unix.Statx_t
	const flags = unix.AT_EMPTY_PATH | unix.AT_STATX_DONT_SYNC
	return unix.Statx(a, "", flags, unix.STATX_MNT_ID, &first) == nil &&
		unix.Statx(b, "", flags, unix.STATX_MNT_ID, &second) == nil &&
		first.Mnt_id == second.Mnt_id
}
