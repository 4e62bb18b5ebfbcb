package overlay

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/overlay/held"
)

func (x change) rename(e *event.Event) error {
	from, to := e.Object, e.Second
	_, fromDir := from.NearestDir()
	_, toDir := to.NearestDir()
	switch {
	case e.Change.Exchanges || fromDir.ID.Dev != toDir.ID.Dev:
		return unix.EXDEV
	case from.EndsInDots() || to.EndsInDots():
		return unix.EBUSY
	case to.Exists() && e.NoReplace:
		return unix.EEXIST
	case !from.IsDir() && (from.WantsDir || to.WantsDir):
		return unix.ENOTDIR
	case to.Exists() && from.Stat().ID == to.Stat().ID:
		return nil
	case resolve.Within(to.Path, from.Path):
		return unix.EINVAL
	case resolve.Within(from.Path, to.Path):
		return unix.ENOTEMPTY
	case to.Exists() && from.IsDir() && !to.IsDir():
		return unix.ENOTDIR
	case to.IsDir() && !from.IsDir():
		return unix.EISDIR
	}
	if err := errors.Join(x.mayChangeEntry(from.Path), x.mayRemove(to)); err != nil {
		return err
	} else if !x.canMove(from.Path) {
		return unix.EXDEV
	}
	if to.IsDir() || to.Exists() && x.holds(policy.Replace, to.Path, to.Stat().Kind()) != policy.Plain &&
		x.holds(policy.Arrive, to.Path, from.Stat().Kind()) == policy.Plain {
		if err := x.vacate(to.Path); err != nil {
			return err
		}
	}
	return x.move(from.Path, to.Path)
}

// canMove reports whether a move of one entry at a time could get to its end.
func (x change) canMove(canonical string) bool {
	if st := held.Lstat(x.source(canonical)); !st.Is(unix.S_IFDIR) {
		return true
	}
	names, err := x.entries(canonical)
	for i := 0; err == nil && i < len(names); i++ {
		if !x.canMove(join(canonical, names[i])) {
			return false
		}
	}
	return err == nil
}

// move moves a file, or a directory to a free name. A real directory goes in one step if nothing in it changes from
// held to plain or back. Otherwise its entries go one by one.
func (x change) move(from, to string) error {
	source := x.source(from)
	st := held.Lstat(source)
	// The session may not take a real file away from a held path.
	mayTake := source == x.File(from) || source == from && x.holds(policy.Remove, from, st.Kind()) == policy.Plain
	if !st.Is(unix.S_IFDIR) {
		return x.moveFile(from, to, source, mayTake)
	}
	isHeld := x.arrivesHeld(to, unix.S_IFDIR)
	if !isHeld && source == from && mayTake && x.movesWhole(from, to) {
		return x.moveWhole(from, to)
	}
	names, err := x.entries(from)
	switch {
	case err != nil:
	case isHeld:
		if err = x.bring(source, to, source == x.File(from)); err == nil {
			err = x.revive(to)
		}
	default:
		err = x.editor.Mkdir(to, st.Mode|0o700)
	}
	for i := 0; err == nil && i < len(names); i++ {
		err = x.move(join(from, names[i]), join(to, names[i]))
	}
	if err == nil && !isHeld && st.Mode&0o700 != 0o700 {
		err = x.editor.Chmod(to, st.Mode)
	}
	if err != nil {
		return err
	}
	return x.vacate(from)
}

func (x change) moveFile(from, to, source string, mayTake bool) (err error) {
	st := held.Lstat(source)
	if !x.mayRead(source) {
		return unix.EACCES
	} else if !x.arrivesHeld(to, st.Kind()) {
		// A file of the store's that has other names there must not gain a real one.
		err = x.transfer(source, to, mayTake && (source == from || st.Links == 1))
		if n, _ := x.version(to); err == nil && n != nil {
			err = x.editor.Drop(to)
		}
	} else if prior := x.textOf(to, x.source(to)); hasWriter(source) {
		err = x.bring(source, to, mayTake && st.Links == 1)
		defer x.settle(to, prior)
	} else if !x.publishHarmless(to, source, prior) { // while the source, which may be git's lock, is still there
		err = x.bring(source, to, mayTake && st.Links == 1)
	}
	if err != nil {
		return err
	}
	return x.vacate(from)
}

// bring makes a file of the host's the held file of a path.
func (x change) bring(source, canonical string, mayTake bool) error {
	st := held.Lstat(source)
	if err := x.makeRoom(canonical); err != nil {
		return err
	} else if err := x.transfer(source, x.File(canonical), mayTake); err != nil {
		return err
	}
	return x.hold(canonical, st.Kind())
}

// transfer moves a file if it may, so that the session's descriptors follow it. Otherwise it copies the file.
func (x change) transfer(source, target string, mayTake bool) error {
	if mayTake {
		if err := x.editor.Move(source, target); !errors.Is(err, unix.EXDEV) {
			return err
		}
	}
	return x.editor.Clone(source, target)
}

// moveWhole renames a real directory, and has what is held in it follow. What is not held at its new path becomes real.
func (x change) moveWhole(from, to string) error {
	type follower struct {
		rest   string
		note   held.Note
		isSeen bool
	}
	var followers []follower
	x.Walk(from, func(canonical string, n *held.Note) {
		if seen, _ := x.version(canonical); n != nil && canonical != from && x.IsInForce(canonical, n) {
			followers = append(followers, follower{canonical[len(from):], *n, seen != nil})
		}
	})
	err := x.editor.Move(from, to)
	for i := 0; err == nil && i < len(followers); i++ {
		f := followers[i]
		old, moved := from+f.rest, to+f.rest
		if f.isSeen && f.note.Base.Mode == 0 && !x.arrivesHeld(moved, f.note.Kind) {
			err = x.transfer(x.File(old), moved, held.Lstat(x.File(old)).Links == 1)
		} else {
			err = x.moveNote(old, moved, f.note)
		}
		if err == nil {
			err = x.editor.Drop(old)
		}
	}
	return err
}

func (x change) moveNote(from, to string, n held.Note) error {
	err := x.editor.SetAside(to)
	if err == nil {
		err = x.editor.Prepare(to)
	}
	if err == nil && n.Kind != 0 {
		err = x.editor.Move(x.File(from), x.File(to))
	}
	if err != nil {
		return err
	}
	return x.editor.Hold(to, n)
}
