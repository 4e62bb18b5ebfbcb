package guard

import (
	"crypto/rand"
	"errors"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// Chain is the guards of a session and of its ancestors. It has what whoever makes the session's calls must know and do.
type Chain []*Set

// Hides reports whether any of the guards is one that hides.
func (c Chain) Hides() bool { return slices.ContainsFunc(c, (*Set).Hides) }

// Conceals reports whether a guard keeps even the name of an object from the session.
func (c Chain) Conceals(o *resolve.Object) bool {
	return slices.ContainsFunc(c, func(s *Set) bool { return s.Look(o, true) != nil })
}

// HidesFile reports whether a guard keeps the contents of a regular file from the session.
func (c Chain) HidesFile(canonical string) bool {
	return slices.ContainsFunc(c, func(s *Set) bool { return s.Covers(canonical, false) })
}

// Names reports whether a pattern matches a path, whatever the exceptions.
func (c Chain) Names(canonical string) bool {
	return slices.ContainsFunc(c, func(s *Set) bool {
		return slices.ContainsFunc(slices.Concat(s.hiding.find(canonical, false), s.protecting.find(canonical, false)), s.applies)
	})
}

// GoesByNames reports whether there is a guard other than contain's own, which needs only the start of a path.
func (c Chain) GoesByNames() bool {
	return slices.ContainsFunc(c, func(s *Set) bool {
		return slices.ContainsFunc(s.Rules, func(r Rule) bool { return !r.IsReserved })
	})
}

// Has reports whether any session has a rule of some kind.
func (c Chain) Has(kind Kind) bool {
	return slices.ContainsFunc(c, func(s *Set) bool { return s.Has(kind) })
}

// JudgesContents reports whether a regular file at a path is judged by what it holds. It can then only be put there by Replace.
func (c Chain) JudgesContents(canonical string) bool {
	return slices.ContainsFunc(c, func(s *Set) bool { return s.listedRole(file{path: canonical, kind: unix.S_IFREG}).isJudged() })
}

// HidesName reports whether a regular file that is made at a path would be the session's own only by that making.
func (c Chain) HidesName(canonical string) bool {
	return slices.ContainsFunc(c, func(s *Set) bool { return len(s.hiddenNames(file{path: canonical, kind: unix.S_IFREG})) > 0 })
}

// Make runs an allowed call that makes a name which is not there.
func (c Chain) Make(o *resolve.Object, call func() error) error {
	return c.put(o, true, call)
}

// Put runs an allowed call that brings an existing file to a name.
func (c Chain) Put(o *resolve.Object, call func() error) error { return c.put(o, false, call) }

func (c Chain) put(o *resolve.Object, isNew bool, call func() error) error {
	var sealed []string
	o.Stat() // as it is before the call
	for _, s := range c {
		if o.Exists() || !s.completes(file{path: o.Path}) {
			continue
		}
		names, err := s.seal(resolve.Dir(o.Path))
		if err != nil {
			return err
		}
		sealed = append(sealed, names...)
	}
	if err := call(); err != nil {
		return err
	}
	for _, s := range c {
		if isNew {
			s.keepIfHidden(o.Path)
		}
		if o.Exists() && !s.own.hasMade(o.Stat().ID) {
			continue
		} else if o.Exists() {
			s.own.forget(o.Stat().ID) // the file was replaced, and its number may be given to one of the user's
		}
		for _, name := range append(sealed, o.Path) {
			s.noteIfGits(name)
		}
	}
	return nil
}

// seal readies a directory that is about to become a git directory, and returns the files in it that will be guarded.
// The session may have them open, so they are judged once more and replaced by copies.
func (s *Set) seal(dir string) (names []string, err error) {
	judged, refusal := s.judgeNewGitDir(dir, nil)
	if refusal != nil {
		return nil, unix.EACCES
	}
	for name, text := range judged {
		if err := Replace(name, text); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	samples, _ := list(dir + "/hooks") // there need be none
	for _, f := range samples {
		names = append(names, f.path)
	}
	return append(names, dir+"/hooks"), nil
}

func (s *Set) keepIfHidden(canonical string) {
	if len(s.hiding.find(canonical, false)) == 0 {
		return
	}
	st, err := resolve.Lstat(canonical)
	isNamed := func(m match) bool { return m.path == canonical }
	if err == nil && slices.ContainsFunc(s.hiddenNames(file{path: canonical, kind: st.Mode & unix.S_IFMT}), isNamed) {
		s.own.keep(canonical, st.ID)
	}
}

func (s *Set) noteIfGits(canonical string) {
	if s.listedRole(file{path: canonical, kind: unix.S_IFREG}) > fixed {
		s.own.noteMade(file{}.id(canonical))
	}
}

// Delete runs an allowed call that deletes a name.
func (c Chain) Delete(o *resolve.Object, call func() error) error {
	st := o.Stat()
	err := call()
	if err == nil && (st.Links <= 1 || o.IsDir()) {
		c.Forget(st.ID)
	}
	return err
}

// Forget must follow the removal of a file that the session made. Its inode number may next be given to one of the user's.
func (c Chain) Forget(id resolve.ID) {
	for _, s := range c {
		s.own.forget(id)
	}
}

// Replace puts a new file, which nobody has open, in the place of a regular one. It keeps the mode.
func Replace(canonical, text string) error {
	dir, err := resolve.OpenRoot(resolve.Dir(canonical))
	if err != nil {
		return err
	}
	defer dir.Close()
	name, draft := path.Base(canonical), ".contain-"+rand.Text()
	info, err := dir.Lstat(name)
	if err != nil {
		return err
	}
	file, err := dir.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	_ = file.Chmod(info.Mode().Perm()) // some filesystems have no modes
	if err = errors.Join(err, file.Close()); err == nil {
		err = dir.Rename(draft, name)
	}
	if err != nil {
		_ = dir.Remove(draft)
	}
	return err
}
