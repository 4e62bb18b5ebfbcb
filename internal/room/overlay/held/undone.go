package held

import (
	"errors"
	"fmt"
	"os"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
)

// This file follows the changes that no Editor makes.

// remadeMark names the empty file which says that a directory stands for one with an earlier birth time.
func (s *Store) remadeMark(was, is int64) string {
	return fmt.Sprintf("%s/remade/%d-%d", s.Dir, was, is)
}

func (s *Store) isRemade(was, is int64) bool { return Lstat(s.remadeMark(was, is)).Mode != 0 }

// Undone must follow an undo or a redo, which has restored the notes of some paths and has made some real directories
// again. It keeps those notes in force without changing them, since a changed note would be a conflict for a redo.
func Undone(dir string, paths []string, isRestored map[string]bool) error {
	if Lstat(dir).Mode == 0 {
		return nil
	}
	s, err := Open(dir)
	if err != nil {
		return err
	}
	defer s.Close()
	defer s.Refresh()
	for _, canonical := range paths {
		if n := s.Note(canonical); n != nil && isRestored[n.Place.dirOf(canonical)] && !s.hasDir(canonical, n.Place) {
			mark := s.remadeMark(n.Place.Made, resolve.MadeAt(n.Place.dirOf(canonical)))
			err = errors.Join(err, os.MkdirAll(resolve.Dir(mark), 0o700), os.WriteFile(mark, nil, 0o600))
		}
	}
	return err
}

// Clear removes a store. For a running session it leaves an empty one, since the session has the lock file open.
func Clear(parent, name string) error {
	dir := parent + "/" + name
	if !isDir(dir) || !Peek(dir).IsInUse() {
		return scratch.RemoveTree(parent, name)
	}
	s, err := Open(dir)
	if err != nil {
		return err
	}
	defer s.Close()
	return s.Edit(nil, func(Editor) error {
		defer s.Refresh()
		names, err := List(TreeOf(dir))
		for _, name := range names {
			err = errors.Join(err, scratch.RemoveTree(TreeOf(dir), name))
		}
		return err
	})
}
