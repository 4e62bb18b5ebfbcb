package resolve

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

// The kernel knows nothing of a Layer, so a lookup that meets one of its files strays.

func (v View) layer() Layer {
	if v.Surroundings == nil {
		return nil
	}
	return v.Surroundings.Overlay()
}

// Substitute makes the object a layer's version of itself.
func (o *Object) Substitute(stored string) error {
	handle, err := Pin(stored)
	if err == nil {
		o.moveTo(handle, o.Path)
		o.Stored, o.Strays = stored, true
	}
	return err
}

// openInLayer opens a name in the walk's directory, and reports false if the kernel can do that as usual.
func (w *walk) openInLayer(name string) (handle int, stored string, isLayered bool, err error) {
	o, layer := w.o, w.layer()
	canonical := join(o.Path, name)
	switch {
	case layer == nil || o.Unlinked || o.Anonymous || name == "." || name == ".." && o.Stored == "":
		return -1, "", false, nil
	case o.Stored == "" && !layer.Crosses(canonical):
		return -1, "", false, nil
	case name == "..":
		canonical = Dir(o.Path)
	}
	if err := unix.Fstatat(o.Handle(), ".", new(unix.Stat_t), 0); err != nil {
		return -1, "", true, err // it is no directory, or may not be searched
	}
	handle, stored, err = layer.Entry(canonical)
	if stored == "" && err == nil {
		if o.Stored == "" {
			return -1, "", false, nil
		}
		// A layer's directory has the entries of the real directory too, if there is one.
		if handle, err = Pin(canonical); errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
			err = unix.ENOENT
		}
	}
	o.Strays = true
	return handle, stored, true, err
}

// nameInLayer gives a file that was reached by a handle the path that it stands for, if the file is a layer's.
func (v View) nameInLayer(o *Object) {
	layer := v.layer()
	if layer == nil {
		return
	}
	stored := strings.TrimSuffix(o.Path, DeletedSuffix)
	name := layer.NameOf(stored)
	if name == "" {
		return
	}
	// A process that was in a layer's directory when that became real is now in the real directory.
	if o.Unlinked && o.IsDir() {
		if handle, err := OpenDir(name); err == nil {
			o.moveTo(handle, name)
			stored = ""
		}
	}
	o.Path, o.Stored, o.Strays = name, stored, true
}
