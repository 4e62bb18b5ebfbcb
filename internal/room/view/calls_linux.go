package view

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/trap"
)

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
	return func(flags int) (int, error) { return v.Reopen(o, flags) }
}

// LinkUnnamed implements seccomp.Mounts. A file with no name cannot be found among the host's mounts.
func (v *View) LinkUnnamed(file *resolve.Object, dir int, canonical string) error {
	id, _ := resolve.Identify(dir)
	twin, err := v.Find(resolve.Dir(canonical), id)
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
		v.noteMove(from.Stat().ID, to.Path)
	}
}
