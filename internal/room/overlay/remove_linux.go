package overlay

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/overlay/held"
)

func (x change) delete(o *resolve.Object, removesDir bool) error {
	switch {
	case o.EndsInDots() && removesDir:
		return unix.EINVAL
	case o.IsDir() && !removesDir:
		return unix.EISDIR
	case !o.IsDir() && (removesDir || o.WantsDir):
		return unix.ENOTDIR
	}
	if err := x.mayRemove(o); err != nil {
		return err
	}
	return x.vacate(o.Path)
}

// mayRemove makes the checks that the kernel would make before a name goes.
func (x change) mayRemove(o *resolve.Object) error {
	if err := x.mayChangeEntry(o.Path); err != nil || !o.IsDir() {
		return err
	}
	names, err := x.entries(o.Path)
	if len(names) > 0 {
		return unix.ENOTEMPTY
	}
	return err
}

// vacate removes a file, or a directory in which the session finds nothing. If a real directory is not held itself, the
// deletions in it are published with its own.
func (x change) vacate(canonical string) error {
	real := held.Lstat(canonical)
	n, _ := x.version(canonical)
	holding := policy.Plain
	if real.Mode != 0 {
		holding = x.holds(policy.Remove, canonical, real.Kind())
	}
	isGone := holding == policy.Plain
	if real.Is(unix.S_IFDIR) && holding != policy.Held {
		names, err := held.List(canonical)
		isGone = err == nil && (len(names) == 0 || holding == policy.Plain && x.publishDeletions(canonical))
	} else if holding == policy.Held && x.isHarmlessToDelete(canonical) {
		isGone = true
	}
	if !isGone {
		return x.holdDeletion(canonical)
	} else if err := x.editor.Remove(canonical); err != nil || n == nil {
		return err
	}
	return x.editor.Drop(canonical)
}

func (x change) holdDeletion(canonical string) error {
	if err := x.makeRoom(canonical); err != nil {
		return err
	} else if err := x.hold(canonical, 0); err != nil {
		return err
	}
	return x.editor.Remove(x.File(canonical))
}

// publishDeletions removes the real files that the session has deleted in a directory, but none that has secrets.
// It reports whether the directory is then empty.
func (x change) publishDeletions(dir string) (isEmpty bool) {
	names, err := held.List(dir)
	isEmpty = err == nil
	for _, name := range names {
		canonical := join(dir, name)
		n, stored := x.version(canonical)
		isGone := n != nil && stored == ""
		switch {
		case !isGone:
		case n.Base.Kind() == unix.S_IFDIR:
			if isGone = x.publishDeletions(canonical); !isGone {
				_ = x.hold(canonical, 0) // if that fails, the session finds the directory again
			}
		case n.Base.Kind() == unix.S_IFREG:
			shown, err := held.Shown(canonical, n.Mask)
			isGone = n.Mask == "" || err == nil && !shown.IsMasked
		}
		isGone = isGone && x.editor.Remove(canonical) == nil && x.editor.Drop(canonical) == nil
		isEmpty = isEmpty && isGone
	}
	return isEmpty
}
