package resolve

import (
	"strings"

	"golang.org/x/sys/unix"
)

// A private directory is crossed as a mount point would be. Unless the directory is really mounted,
// the kernel knows nothing of it, and the call cannot be left to the kernel unchanged.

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

// climbOut takes a ".." from the top of a private directory, and reports whether the walk was there.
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
