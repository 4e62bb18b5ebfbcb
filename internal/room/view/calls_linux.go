package view

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/trap"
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
	canonical = v.layout.Load().hostPath(name)
	if v.isSkeleton(id) {
		canonical = strings.TrimSuffix(canonical, resolve.DeletedSuffix)
	}
	moved, _ := v.moved.Peek(id)
	// A descriptor that the supervisor has handed over has the host's path already.
	for _, candidate := range []string{canonical, name, moved} {
		found, err := resolve.Pin(candidate)
		if err != nil {
			continue
		}
		if foundID, _ := resolve.Identify(found); foundID == id || v.isSkeleton(id) && candidate == canonical {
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
	case v.isSkeleton(id):
	case canonical == name && v.places(handle, name):
		return handle, name, nil
	case isDeleted && !mayBeDirectory(handle): // a deleted file is judged by its other names
		if _, err := resolve.Lstat(resolve.Dir(canonical)); err != nil && v.layout.Load().targetOf(name) != nil {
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

// places reports whether a handle is on the mount that contains a path in the view.
func (v *View) places(handle int, name string) bool {
	m := v.layout.Load().holder(name)
	if m == nil {
		return false
	}
	top, err := v.open(m.At)
	if err != nil {
		return false
	}
	defer unix.Close(top)
	var first, second unix.Statx_t
	const flags = unix.AT_EMPTY_PATH | unix.AT_STATX_DONT_SYNC
	return unix.Statx(top, "", flags, unix.STATX_MNT_ID, &first) == nil &&
		unix.Statx(handle, "", flags, unix.STATX_MNT_ID, &second) == nil &&
		first.Mnt_id == second.Mnt_id
}

// Reopener implements seccomp.Mounts. From a host's directory, ".." would lead out of the view. A host's file that the
// skeleton serves is not the file that lstat finds, and a program's own Landlock rules may be on the skeleton.
func (v *View) Reopener(c *trap.Call, flags int) func(flags int) (int, error) {
	o := &c.Object
	if !o.IsDir() {
		isPlainRead := operation.OpenFlags(flags)&operation.Changing == 0 && o.Stat().Is(unix.S_IFREG)
		if !isPlainRead || o.Strays || o.ByDescriptor {
			return nil
		}
		ownRules, _ := c.OwnRules.Of(c.Thread()) // an error comes again when the file is opened
		if ownRules == nil && (o.Anonymous || !v.Serves(o.Path)) {
			return nil
		}
	}
	return func(flags int) (int, error) { return v.reopen(o, flags) }
}

// LinkUnnamed implements seccomp.Mounts. A file with no name cannot be found among the host's mounts.
func (v *View) LinkUnnamed(file *resolve.Object, dir int, canonical string) error {
	id, _ := resolve.Identify(dir)
	twin, err := v.find(resolve.Dir(canonical), id)
	if err != nil {
		return unix.EXDEV
	}
	defer unix.Close(twin)
	return unix.Linkat(unix.AT_FDCWD, file.HandlePath(), twin, path.Base(canonical), unix.AT_SYMLINK_FOLLOW)
}

// NoteAllowed implements seccomp.Mounts.
func (v *View) NoteAllowed(e *event.Event) { v.judge.notePassages(e) }

// NoteMove implements seccomp.Mounts.
func (v *View) NoteMove(from, to *resolve.Object) {
	if from.ByDescriptor || !v.Joins(from.Path, to.Path) {
		v.moved.Add(from.Stat().ID, to.Path)
	}
}
