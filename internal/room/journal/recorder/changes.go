package recorder

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
)

// This file has a method for each kind of call. A parameter isFile is a hint that spares a system call.

// seeDirOf notes the state of a directory whose entries are about to change, so that its times can be restored.
func (c *Change) seeDirOf(p Path) error {
	dir := resolve.Dir(p.Name)
	if c.seenDirs[dir] {
		return nil
	}
	s, err := disk.Look(dir)
	if err == nil && s.IsDir() {
		c.add(format.See, Path{Name: dir}, &s)
		c.seenDirs[dir] = true
		c.ifNot = append(c.ifNot, func() { delete(c.seenDirs, dir) })
	}
	return err
}

// See only notes a state.
func (c *Change) See(p Path) error {
	s, u, err := c.look(p, false, none)
	if err == nil && u == nil && s.Exists() {
		c.add(format.See, p, s)
	}
	return err
}

// Make comes before a new file of some S_IF* type gets a name that is free.
func (c *Change) Make(p Path, kind uint32, givesWriter bool) error {
	c.settleStale(p.Name)
	return c.make(p, kind, func() bool { return givesWriter })
}

func (c *Change) make(p Path, kind uint32, isOpen func() bool) error {
	if err := c.seeDirOf(p); err != nil {
		return err
	}
	s := &disk.State{Mode: kind}
	u := &unsettled{names: []Path{p}, kind: kind, isWrite: true, isModified: true, carried: c.carrierAt(p, s)}
	c.add(format.Make, p, s)
	c.ifMade = append(c.ifMade, func() {
		if kind == unix.S_IFDIR {
			c.seenDirs[p.Name] = true
		}
		c.follow(u, isOpen())
	})
	return nil
}

// Write comes before a regular file is opened for writing, or truncated.
func (c *Change) Write(p Path, givesWriter bool) error {
	return c.changeInPlace(format.Write, p, overwritten, givesWriter)
}

// Alter comes before a change of metadata.
func (c *Change) Alter(p Path) error { return c.changeInPlace(format.Alter, p, none, false) }

func (c *Change) changeInPlace(op format.Op, p Path, d danger, givesWriter bool) error {
	s, u, err := c.look(p, d != none, d)
	switch {
	case err != nil:
		return err
	case u != nil:
		c.ifMade = append(c.ifMade, func() {
			c.join(u, givesWriter)
			if !givesWriter {
				u.isModified = true
				u.noteRights()
			}
		})
		return nil
	case !s.Exists() && op == format.Write && !p.IsUnseen:
		return c.Make(p, unix.S_IFREG, givesWriter) // someone has removed the file just now
	case !s.Exists():
		return nil
	}
	if s.IsDir() {
		c.settle(c.allUnsettled(), urgently) // the directory may be about to lose the right to search it
	}
	u = &unsettled{names: []Path{p}, kind: s.Kind(), isWrite: op == format.Write, before: *s}
	if u.wasCovered = c.covered[s.ID] == s.Version(); u.isWrite {
		u.carried = c.carrierAt(p, s)
	}
	c.add(op, p, s)
	c.ifMade = append(c.ifMade, func() { c.follow(u, givesWriter) })
	return nil
}

// Remove comes before a name is removed.
func (c *Change) Remove(p Path, isFile bool) error {
	carried, err := c.remove(p, isFile, removed)
	c.steps = append(c.steps, carried.stepsTo("", new(disk.State))...)
	return err
}

// remove leaves it to its caller to say what one of git's files comes to mean.
func (c *Change) remove(p Path, isFile bool, d danger) (*carried, error) {
	if p.IsUnseen {
		c.release(p)
		return nil, nil
	}
	s, u, err := c.look(p, isFile, d)
	if err == nil {
		err = c.seeDirOf(p)
	}
	if err != nil {
		return nil, err
	}
	carried := c.carrierAt(p, s)
	if s.Exists() {
		c.add(format.Remove, p, s)
	}
	c.ifMade = append(c.ifMade, func() {
		if u != nil {
			c.unname(u, p.Name)
		}
		delete(c.covered, s.ID)
		delete(c.coveredEarlier, s.ID)
		delete(c.seenDirs, p.Name)
	})
	return carried, nil
}

// removeTree comes before a path and all beneath it move to where they can be changed unseen.
func (c *Change) removeTree(p Path) error {
	st, _ := resolve.Lstat(p.Name)
	if st.Is(unix.S_IFDIR) {
		names, err := disk.List(p.Name)
		for i := 0; i < len(names) && err == nil; i++ {
			err = c.removeTree(Path{Name: p.Name + "/" + names[i]})
		}
		if err != nil {
			return err
		}
	}
	carried, err := c.remove(p, st.Is(unix.S_IFREG), movedOut)
	c.steps = append(c.steps, carried.stepsTo("", new(disk.State))...)
	return err
}

// arrive comes before a file, or a directory with all that it holds, comes from where it was not journalled.
func (c *Change) arrive(p Path, kind uint32) error {
	isOpen := func() bool {
		if kind != unix.S_IFREG {
			return false
		}
		f, _, err := disk.Open(p.Name)
		if err != nil {
			return false
		}
		defer f.Close()
		return f.Writing() == disk.IsWriting
	}
	if err := c.make(p, kind, isOpen); err != nil || kind != unix.S_IFDIR {
		return err
	}
	c.ifMade = append(c.ifMade, func() { c.note(noteTree(p.Name)) })
	return nil
}

// noteTree notes all that a directory has brought with it as new.
func noteTree(dir string) (steps []format.Step) {
	names, _ := disk.List(dir) // undo leaves what cannot be listed
	for _, name := range names {
		path := dir + "/" + name
		s, _ := disk.Look(path)
		if !s.Exists() {
			continue
		}
		steps = append(steps,
			format.Step{Op: format.Make, Path: disk.Name(path), State: &disk.State{Mode: s.Kind()}},
			format.Step{Op: format.Left, Path: disk.Name(path), State: &s, IsWritten: true})
		if s.IsDir() {
			steps = append(steps, noteTree(path)...)
		}
	}
	return steps
}

// Link comes before a file gets a name that is free.
func (c *Change) Link(from, to Path, kind uint32) error {
	if to.IsUnseen {
		return c.See(from) // so that a change under the new name is known to be one of this file
	}
	if c.settleStale(to.Name); from.IsUnseen {
		return c.arrive(to, kind)
	}
	return c.transfer(format.Link, from, to, c.carrierAt(to, &disk.State{Mode: kind}))
}

// Move comes before a rename, which replaces any file that has the new name.
func (c *Change) Move(from, to Path, kind uint32) error {
	if to.IsUnseen {
		if c.release(to); !from.IsUnseen {
			return c.removeTree(from)
		}
		c.ifMade = append(c.ifMade, func() { c.rename(from.Name, to.Name, false) })
		return nil
	}
	carried, err := c.remove(to, false, removed)
	if err != nil {
		return err
	} else if from.IsUnseen {
		c.release(from)
		return c.arrive(to, kind)
	}
	return c.transfer(format.Move, from, to, carried)
}

// Replace comes before a new regular file, which nobody has open, takes a name.
func (c *Change) Replace(p Path) error {
	if _, err := c.remove(p, false, removed); err != nil || p.IsUnseen {
		return err
	}
	return c.arrive(p, unix.S_IFREG)
}

// Swap comes before two paths are exchanged.
func (c *Change) Swap(a, b Path, kindOfA, kindOfB uint32) error {
	switch {
	case a.IsUnseen && b.IsUnseen:
		c.ifMade = append(c.ifMade, func() { c.rename(a.Name, b.Name, true) })
		return nil
	case a.IsUnseen:
		return c.Swap(b, a, kindOfB, kindOfA)
	case b.IsUnseen:
		c.release(b)
		if err := c.removeTree(a); err != nil {
			return err
		}
		return c.arrive(a, kindOfB)
	}
	s, _, err := c.look(b, false, none)
	if err != nil || !s.Exists() {
		return err
	}
	c.add(format.See, b, s)
	c.keepCovered(s, a.Name)
	c.steps = append(c.steps, c.carrierAt(a, new(disk.State)).stepsTo(b.Name, new(disk.State))...)
	return c.transfer(format.Swap, a, b, c.carrierAt(b, s))
}

// transfer records a Link, a Move or a Swap between two journalled paths. carried is what the second path meant.
func (c *Change) transfer(op format.Op, from, to Path, carried *carried) error {
	s, u, err := c.look(from, false, none)
	if err != nil || !s.Exists() {
		return err
	}
	if op != format.Link {
		err = c.seeDirOf(from)
	}
	if err == nil {
		err = c.seeDirOf(to)
	}
	if err != nil {
		return err
	}
	if op == format.Move {
		c.steps = append(c.steps, c.carrierAt(from, s).stepsTo("", new(disk.State))...)
	}
	c.steps = append(c.steps, carried.stepsTo(from.Name, s)...)
	c.steps = append(c.steps, format.Step{Op: op, Path: disk.Name(from.Name), To: disk.Name(to.Name), State: s})
	c.keepCovered(s, to.Name)
	c.ifMade = append(c.ifMade, func() {
		if op != format.Link {
			c.rename(from.Name, to.Name, op == format.Swap)
		} else if u != nil && !slices.Contains(u.names, to) {
			c.name(u, to)
		}
		if s.IsDir() || op == format.Swap {
			clear(c.seenDirs)
		}
	})
	return nil
}

// keepCovered allows for the new change time that a file gets with a new name.
func (c *Change) keepCovered(s *disk.State, newName string) {
	version := s.Version()
	if c.covered[s.ID] != version {
		return
	}
	c.ifMade = append(c.ifMade, func() {
		if st, err := resolve.Lstat(newName); err == nil && st.ID.Ino == version.Inode {
			version.Changed = st.Changed
			c.covered[version.ID] = version
		}
	})
}

// Git notes the steps that an undo has taken in a repository.
func (c *Change) Git(steps []format.Step) { c.steps = append(c.steps, steps...) }
