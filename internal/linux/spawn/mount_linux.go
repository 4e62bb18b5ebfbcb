package spawn

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
)

// Mount puts a tree or a file in a Root.
type Mount struct {
	// At is the place in the root. From is a path of the host's or, with OfSkeleton, of the skeleton's.
	At, From   string
	OfSkeleton bool
	// File is what must be found at a path of the host's.
	File                resolve.Stat
	NoDevices, ReadOnly bool

	found unix.Stat_t
	tree  *os.File // of the first in an Add
}

// Close lets go of a mount that was added, and leaves it in place.
func (m *Mount) Close() { _ = m.tree.Close() }

// copyTree writes the step that opens a copy of what is to be mounted.
func (s *script) copyTree(m *Mount, bare, host int) *step {
	from, flags := bare, uintptr(unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
	if !m.OfSkeleton {
		from, flags = host, flags|unix.AT_RECURSIVE
	}
	return s.must("mount "+m.At, unix.SYS_OPEN_TREE, uintptr(from), s.text("."+m.From), flags)
}

// attach writes the steps that put the copy in its place.
func (s *script) attach(m *Mount, tree, top int) {
	what, empty, attributes := "mount "+m.At, s.text(""), new(unix.MountAttr)
	if m.NoDevices {
		attributes.Attr_set |= unix.MOUNT_ATTR_NODEV
	}
	if m.ReadOnly {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if attributes.Attr_set != 0 {
		s.must(what, unix.SYS_MOUNT_SETATTR, uintptr(tree), empty, unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, pointer(s, attributes), unix.MOUNT_ATTR_SIZE_VER0)
	}
	s.must(what, unix.SYS_MOVE_MOUNT, uintptr(tree), empty, uintptr(top), s.text("."+m.At), unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// checkFound must pass before a command can reach the mounts. The kernel follows a symlink on the way to a tree.
func checkFound(mounts []*Mount) error {
	for _, m := range mounts {
		if !m.OfSkeleton && resolve.StatOf(&m.found).ID != m.File.ID {
			return fmt.Errorf("%s has been replaced", m.From)
		}
	}
	return nil
}

// helper starts a script that runs in the namespace, and shares this process's descriptors.
func (r *Root) helper() *script {
	s := new(script)
	s.enter(r)
	return s
}

// Add makes all of some mounts, or none. The others must lie within the first.
func (r *Root) Add(mounts []*Mount) error {
	copier, attacher := r.helper(), r.helper()
	var trees []*step
	for _, m := range mounts {
		trees = append(trees, copier.copyTree(m, r.bare, r.host))
	}
	err := copier.runToEnd(0)
	for i, m := range mounts {
		if tree := trees[i].descriptor(); tree >= 0 {
			if i == 0 {
				m.tree = os.NewFile(uintptr(tree), m.At)
			} else {
				defer unix.Close(tree)
			}
			if !m.OfSkeleton {
				err = cmp.Or(err, unix.Fstat(tree, &m.found))
			}
			attacher.attach(m, tree, r.Top)
		}
	}
	if err = cmp.Or(err, checkFound(mounts)); err == nil {
		err = attacher.runToEnd(0)
	}
	if err != nil && mounts[0].tree != nil {
		_ = r.Remove(mounts[0])
	}
	return err
}

// Remove takes off what an Add has made, given its first mount. It goes by the handle, since the mount may have been moved.
func (r *Root) Remove(m *Mount) error {
	defer m.Close()
	s := r.helper()
	s.must("unmount "+m.At, unix.SYS_UMOUNT2, s.text(procfs.OwnDescriptor(int(m.tree.Fd()))), unix.MNT_DETACH)
	if err := s.runToEnd(0); !errors.Is(err, unix.EINVAL) { // it has gone with its file
		return err
	}
	return nil
}
