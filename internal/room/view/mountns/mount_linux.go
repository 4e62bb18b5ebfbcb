package mountns

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/script"
)

// Mount puts a tree or a file in a Root.
type Mount struct {
	// At is the mount point. From is a path on the host or, with OfSkeleton, in the skeleton.
	At, From   string
	OfSkeleton bool
	// File is what must be found at From on the host.
	File                resolve.Stat
	NoDevices, ReadOnly bool

	found unix.Stat_t
	tree  *os.File // a handle on the mount, if it was the first of an Add
}

// Close closes the handle on a mount that was added, and leaves the mount in place.
func (m *Mount) Close() { _ = m.tree.Close() }

// copyTree writes the step that opens a copy of what is to be mounted.
func copyTree(s *script.Script, m *Mount, bare, host int) *script.Step {
	from, flags := bare, uintptr(unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
	if !m.OfSkeleton {
		from, flags = host, flags|unix.AT_RECURSIVE
	}
	return s.Must("mount "+m.At, unix.SYS_OPEN_TREE, uintptr(from), s.Text("."+m.From), flags)
}

// attach writes the steps that put the copy in its place.
func attach(s *script.Script, m *Mount, tree, top int) {
	what, empty := "mount "+m.At, s.Text("")
	attributes := new(unix.MountAttr)
	if m.NoDevices {
		attributes.Attr_set |= unix.MOUNT_ATTR_NODEV
	}
	if m.ReadOnly {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if attributes.Attr_set != 0 {
		const flags, size = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE, unix.MOUNT_ATTR_SIZE_VER0
		s.Must(what, unix.SYS_MOUNT_SETATTR, uintptr(tree), empty, flags, script.Pointer(s, attributes), size)
	}
	mountPoint := s.Text("." + m.At)
	s.Must(what, unix.SYS_MOVE_MOUNT, uintptr(tree), empty, uintptr(top), mountPoint, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// checkFound must pass before a command can reach the mounts, since the kernel follows symlinks in the ancestor
// directories of a tree.
func checkFound(mounts []*Mount) error {
	for _, m := range mounts {
		if !m.OfSkeleton && resolve.StatOf(&m.found).ID != m.File.ID {
			return fmt.Errorf("%s has been replaced", m.From)
		}
	}
	return nil
}

// helper starts a script that runs in the namespace, and shares this process's descriptors.
func (r *Root) helper() *script.Script {
	s := new(script.Script)
	r.Enter(s)
	return s
}

// Add makes all of some mounts, or none. The later mounts must lie within the first.
func (r *Root) Add(mounts []*Mount) error {
	copier, attacher := r.helper(), r.helper()
	var trees []*script.Step
	for _, m := range mounts {
		trees = append(trees, copyTree(copier, m, r.bare, r.host))
	}
	err := copier.RunToEnd(0)
	for i, m := range mounts {
		tree := trees[i].Descriptor()
		if tree < 0 {
			continue
		}
		if i == 0 {
			m.tree = os.NewFile(uintptr(tree), m.At)
		} else {
			defer unix.Close(tree)
		}
		if err == nil && !m.OfSkeleton {
			err = unix.Fstat(tree, &m.found)
		}
		attach(attacher, m, tree, r.Top)
	}
	if err == nil {
		err = checkFound(mounts)
	}
	if err == nil {
		err = attacher.RunToEnd(0)
	}
	if err != nil && mounts[0].tree != nil {
		_ = r.Remove(mounts[0])
	}
	return err
}

// Remove undoes an Add, given its first mount. It unmounts by the handle, since the mount may have been moved.
func (r *Root) Remove(m *Mount) error {
	defer m.Close()
	s := r.helper()
	s.Must("unmount "+m.At, unix.SYS_UMOUNT2, s.Text(procfs.OwnDescriptor(int(m.tree.Fd()))), unix.MNT_DETACH)
	if err := s.RunToEnd(0); !errors.Is(err, unix.EINVAL) { // EINVAL: the mount went with its mount point
		return err
	}
	return nil
}
