package undo

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/room/journal/recorder"
	"github.com/contain/contain/internal/room/journal/store"
)

// This file has the single calls of an undo. Each is recorded, and keeps the history's slots up to date.

func pathOf(s *history.Slot) recorder.Path { return recorder.Path{Name: s.Path()} }

// do records a change at a path, and makes it in the path's directory.
func (a *actor) do(p recorder.Path, describe func(*recorder.Change) error, act func(disk.Place) error) error {
	return a.recorder.Do(describe, func() error { return disk.At(p.Name, act) })
}

// move replaces any file that the slot to holds.
func (a *actor) move(from, to *history.Slot) error {
	if it := a.items[from]; it != nil && from.Is.IsNew {
		if _, err := a.check(from); err != nil {
			return err
		}
	}
	f, source, target := from.Is, pathOf(from), pathOf(to)
	describe := func(c *recorder.Change) error {
		if err := c.Move(source, target, f.Left.Kind()); err != nil || to.Is == nil {
			return err
		}
		_, err := a.check(to) // as late as can be, since saving the file takes time
		return err
	}
	err := a.do(source, describe, func(p disk.Place) error {
		return disk.At(target.Name, func(q disk.Place) error {
			if to.Is == nil {
				return p.Rename(q)
			}
			return unix.Renameat(p.Dir, p.Name, q.Dir, q.Name)
		})
	})
	if err != nil {
		return err
	}
	from.Bind(nil)
	to.Bind(f)
	arrived := a.itemOf(to)
	arrived.now, arrived.writer = disk.State{}, nil
	if left := a.items[from]; left != nil {
		arrived.now, arrived.writer = left.now, left.writer
		left.now, left.writer = disk.State{}, nil
	}
	return nil
}

func (a *actor) link(from, to *history.Slot) error {
	if _, err := a.check(from); err != nil {
		return err
	}
	source, target := pathOf(from), pathOf(to)
	describe := func(c *recorder.Change) error { return c.Link(source, target, from.Is.Left.Kind()) }
	return a.do(source, describe, func(p disk.Place) error {
		return disk.At(target.Name, func(q disk.Place) error { return unix.Linkat(p.Dir, p.Name, q.Dir, q.Name, 0) })
	})
}

func (a *actor) unlink(s *history.Slot, isDir bool) error {
	path, flags := pathOf(s), 0
	if isDir {
		flags = unix.AT_REMOVEDIR
	}
	describe := func(c *recorder.Change) error {
		if err := c.Remove(path, s.Is.Left.IsFile()); err != nil {
			return err
		}
		_, err := a.check(s) // as late as can be, since saving the file takes time
		return err
	}
	err := a.do(path, describe, func(p disk.Place) error { return unix.Unlinkat(p.Dir, p.Name, flags) })
	if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) {
		return errors.New("it holds something that stays")
	} else if err == nil {
		s.Bind(nil)
	}
	return err
}

func (a *actor) makeDir(s *history.Slot, f *history.File) error {
	path := pathOf(s)
	describe := func(c *recorder.Change) error { return c.Make(path, unix.S_IFDIR, false) }
	err := a.do(path, describe, func(p disk.Place) error { return unix.Mkdirat(p.Dir, p.Name, 0o700) })
	if err == nil {
		s.Bind(f)
	}
	return err
}

// create makes a file that has a state, at a name that is free.
func (a *actor) create(s *history.Slot, want *disk.State) error {
	path := pathOf(s)
	describe := func(c *recorder.Change) error { return c.Make(path, want.Kind(), false) }
	return a.do(path, describe, func(p disk.Place) (err error) {
		switch want.Kind() {
		case unix.S_IFREG:
			err = a.createFile(p, want)
		case unix.S_IFLNK:
			err = unix.Symlinkat(string(want.Target), p.Dir, p.Name)
		default:
			err = p.MakeNode(want.Kind())
		}
		if err == nil {
			err = p.SetMetadata(want)
		}
		if err != nil && !errors.Is(err, unix.EEXIST) {
			_ = unix.Unlinkat(p.Dir, p.Name, 0)
		}
		return err
	})
}

func (a *actor) createFile(p disk.Place, want *disk.State) error {
	fd, err := unix.Openat(p.Dir, p.Name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	err = a.fill(disk.File(fd), want.Sum)
	disk.File(fd).Close()
	_, isGiven := a.given[want.Sum]
	if isGiven || !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT) {
		return err
	}
	// The disk is full, so the store gives up its own file.
	object := a.Store.Path(want.Sum)
	if unix.Unlinkat(p.Dir, p.Name, 0) != nil || unix.Linkat(unix.AT_FDCWD, object, p.Dir, p.Name, 0) != nil {
		return err
	}
	given, err := p.Look()
	given.Sum = want.Sum
	a.given[want.Sum] = given
	return err
}

func (a *actor) fill(to disk.File, sum disk.Sum) error {
	from, state, err := disk.Open(a.Store.Path(sum))
	if err != nil {
		return err
	}
	defer from.Close()
	if copied, err := from.CopyTo(context.Background(), to, &state); err != nil {
		return err
	} else if copied != sum {
		return store.ErrDamaged
	}
	return nil
}

// rewrite restores a file's contents in place.
func (a *actor) rewrite(s *history.Slot, now, want *disk.State) error {
	path := pathOf(s)
	f, opened, err := disk.OpenToWrite(path.Name)
	if err != nil {
		return err
	}
	defer f.Close()
	if opened.ID != now.ID {
		return errMeanwhile
	}
	// The change counts as made even if it fails halfway.
	var failure error
	err = a.do(path, func(c *recorder.Change) error { return c.Write(path, false) }, func(p disk.Place) error {
		if failure = unix.Ftruncate(int(f), 0); failure == nil {
			failure = a.fill(f, want.Sum)
		}
		if failure == nil {
			failure = p.SetMetadata(want)
		}
		return nil
	})
	a.touched[now.ID], a.rewritten[now.ID] = true, true
	return errors.Join(err, failure)
}

// restoreMetadata gives a file the mode, the owner, the attributes and the times of a state.
func (a *actor) restoreMetadata(s *history.Slot, want *disk.State) error {
	now, err := a.check(s)
	if err != nil || now.HasMetadataOf(want) && now.Modified == want.Modified {
		return err
	}
	a.touched[now.ID] = true
	return a.alter(s, func(p disk.Place) error { return p.SetMetadata(want) })
}

func (a *actor) alter(s *history.Slot, act func(disk.Place) error) error {
	path := pathOf(s)
	var failure error // a part of the change may have been made
	err := a.do(path, func(c *recorder.Change) error { return c.Alter(path) }, func(p disk.Place) error {
		failure = act(p)
		return nil
	})
	return errors.Join(err, failure)
}
