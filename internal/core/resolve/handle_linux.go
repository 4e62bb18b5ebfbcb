package resolve

import (
	"errors"
	"path"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
)

// DeletedSuffix is what the kernel appends to the path of a file that has been unlinked.
const DeletedSuffix = " (deleted)"

const (
	maxClimb  = 4096 // directories between a start and the nearest ancestor that the kernel names
	maxStride = 1024 // as many ".." as fit in a path
)

func (o *Object) moveTo(handle int, canonical string) {
	o.Close()
	o.handle, o.Path, o.statted = handle+1, canonical, false
	o.Anonymous, o.Unlinked, o.Stored = false, false, ""
}

// adopt moves o to a handle that was not reached by name.
func (v View) adopt(o *Object, handle int) error {
	name, err := PathOf(handle)
	if m := v.mounts(); m != nil && err == nil {
		handle, name, err = m.OnHost(handle, name)
	}
	o.moveTo(handle, name)
	if err != nil {
		return err
	}
	if !path.IsAbs(name) {
		o.Anonymous = true
	} else if former, marked := strings.CutSuffix(name, DeletedSuffix); marked {
		o.markUnlinked(former)
	}
	v.nameInLayer(o)
	v.markOwner(o)
	return nil
}

func (o *Object) markUnlinked(former string) {
	// A file may really be called "x (deleted)".
	if st, err := Lstat(o.Path); err == nil && st.ID == o.Stat().ID {
		return
	}
	o.Unlinked = true
	if o.Stat().Links == 0 {
		o.Path = former
		o.Anonymous = strings.HasPrefix(former, "/memfd:")
	}
}

// PathOf asks the kernel where a handle lies. The kernel does not name a directory nested past PATH_MAX, which is then
// placed beneath the nearest ancestor that the kernel does name. That is enough to decide on, since no grant is longer.
func PathOf(handle int) (string, error) {
	name, err := procfs.OwnDescriptorPath(handle)
	if !errors.Is(err, unix.ENAMETOOLONG) {
		return name, err
	}
	dir, err := procfs.Dup(handle)
	if err != nil {
		return "", err
	}
	defer func() { _ = unix.Close(dir) }()
	// dir, which has no name, climbs until its parent has one. It starts near where the last search
	// ended, since a program goes up or down a tree step by step. Strides double until one overshoots.
	stride, next, climbed := max(1, int(lastClimb.Load())-2), 1, 0
	for climbed < maxClimb {
		stride = min(stride, maxStride)
		above, err := unix.Openat(dir, strings.Repeat("../", stride), pathOnly, 0)
		if err != nil {
			break
		}
		name, err := procfs.OwnDescriptorPath(above)
		switch {
		case err == nil && stride == 1:
			_ = unix.Close(above)
			lastClimb.Store(int32(climbed + 1))
			return name + strings.Repeat(unknownName, climbed+1), nil
		case err == nil:
			stride, next = stride/2, 1
		default:
			dir, above, climbed = above, dir, climbed+stride
			stride, next = next, 2*next
		}
		_ = unix.Close(above)
	}
	return "", unix.ENAMETOOLONG
}

// lastClimb is how far PathOf last had to climb. It only chooses the first stride.
var lastClimb atomic.Int32

// OpenParent returns a handle on the object's parent directory, following no symlink.
func (o *Object) OpenParent() (int, error) {
	if o.parent != 0 {
		return procfs.Dup(o.parent - 1)
	}
	return OpenDir(Dir(o.OnHost()))
}

// Pin returns a handle that keeps the entry at a canonical path from being freed.
func Pin(canonical string) (int, error) {
	return OpenCanonical(canonical, unix.O_PATH|unix.O_NOFOLLOW, 0)
}

// OpenDir returns a handle on a directory, following no symlink.
func OpenDir(canonical string) (int, error) {
	return OpenCanonical(canonical, unix.O_PATH|unix.O_DIRECTORY, 0)
}
