package resolve

import (
	"strings"

	"golang.org/x/sys/unix"
)

// Mounts are the mounts of a viewer that runs in a mount namespace made for it. The viewer's paths are still looked
// up among the host's mounts, so each of its descriptors is first exchanged for a handle on the same file on the host.
type Mounts interface {
	// OnHost takes over a viewer's handle, whose path in the namespace is name. It returns a handle on the same file
	// on the host, with the file's path there. The caller owns the returned handle even after an error.
	OnHost(handle int, name string) (_ int, canonical string, err error)
	// HasSamePath reports whether the file of a viewer's descriptor has the path name on the host too.
	HasSamePath(tid, fd int, name string) bool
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

// A mapping is crossed as a mount point would be. Unless the mapping is really mounted, the kernel knows nothing of it,
// and the call cannot be left to the kernel unchanged.

// cross moves the walk to where the next name is looked up in dir, and reports whether that is elsewhere.
func (w *walk) cross(dir string) bool {
	if w.Surroundings == nil || w.o.Anonymous || w.o.Unlinked {
		return false
	}
	next, _, _ := strings.Cut(strings.TrimLeft(w.rest, "/"), "/")
	if next == "." || next == ".." {
		next = ""
	}
	to := w.Surroundings.Locate(dir, next)
	if to == dir || !w.o.IsDir() || !w.jump(to) {
		return false
	}
	if w.top == dir {
		w.top = to
	}
	return true
}

// climbOut takes a ".." from the top of a mapping, and reports whether the walk was there.
func (w *walk) climbOut() bool {
	if w.Surroundings == nil {
		return false
	}
	above := w.Surroundings.Above(w.o.Path)
	if above == "" || !w.jump(above) {
		return false
	}
	w.depth = max(0, w.depth-1)
	return true
}

// jump reports false if the directory is gone. The walk then stays among the host's files, which are judged as such.
func (w *walk) jump(canonical string) bool {
	handle, err := OpenCanonical(canonical, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	w.o.moveTo(handle, canonical)
	w.o.Redirected, w.o.ByDescriptor = true, false
	w.o.Strays = w.o.Strays || !w.Surroundings.IsMounted(canonical)
	return true
}
