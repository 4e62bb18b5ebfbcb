package guard

import (
	"cmp"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/pattern"
)

// change is what a call would leave at a path.
type change struct {
	event.Change
	// Notes, if set, collects what the guards must remember should the change be made.
	Notes *noteList
}

// judgeWrite judges a change of an existing file's contents.
func (s *Set) judgeWrite(o *resolve.Object, c change) *refusal {
	return s.touch(o, func(f file) *refusal {
		r := s.rewriteGit(f, c)
		if r == nil && len(s.hiddenNames(f)) > 0 {
			s.noteOwn(f, c.Notes) // after the write, git will not have the contents, and the file would be hidden
		}
		return r
	})
}

// judgeAlter judges a change of an existing file's mode, owner, times or attributes.
func (s *Set) judgeAlter(o *resolve.Object) *refusal { return s.touch(o, s.alterGit) }

// touch judges a change of an existing file: first by the patterns, and then by git's rules for that kind of change.
func (s *Set) touch(o *resolve.Object, judgeGit func(file) *refusal) *refusal {
	if o.Anonymous {
		return nil
	}
	if r := s.approach(o); r != nil || !o.Exists() {
		return r
	}
	f := fileOf(o)
	if m := s.hiddenBy(f); m != nil {
		return hidden(m, f.path)
	} else if m := s.protectedBy(f); m != nil {
		return protected(m.Rule, f.path)
	}
	return judgeGit(f)
}

// approach surveys the directories around a change, and judges the lookup that led to the file.
func (s *Set) approach(o *resolve.Object) *refusal {
	if !s.isTemporary(o.Path) {
		s.surveyAround(resolve.Dir(o.Path))
		for _, link := range o.Symlinks {
			s.surveyAround(resolve.Dir(link))
		}
	}
	return s.lookAlongPath(o)
}

// judgeCreate judges the making of a name that does not exist.
func (s *Set) judgeCreate(o *resolve.Object, c change) *refusal {
	if r := s.approach(o); r != nil {
		return r
	}
	f := file{path: o.Path, kind: cmp.Or(c.Kind, unix.S_IFREG)}
	if r := s.arrivePatterns(f); r != nil {
		return r
	}
	return s.arriveGit(f, c)
}

// judgeRemove judges the deletion of an existing name.
func (s *Set) judgeRemove(o *resolve.Object) *refusal {
	if r := s.approach(o); r != nil {
		return r
	}
	f := fileOf(o)
	if r := s.leavePatterns(f, nil); r != nil {
		return r
	}
	return s.leaveGit(f)
}

// judgeLink judges a further name for an existing file.
func (s *Set) judgeLink(from, to *resolve.Object, notes *noteList) *refusal {
	if r := s.judgeWrite(from, change{Notes: notes}); r != nil {
		return r
	} else if r := s.approach(to); r != nil {
		return r
	}
	old := fileOf(from)
	return s.carry(old, file{path: to.Path, kind: old.kind, from: from.Path, to: to.Path}, change{Notes: notes})
}

// judgeRename judges the move of an existing name, and of all that is beneath it.
func (s *Set) judgeRename(from, to *resolve.Object, c change) *refusal {
	if s.isTemporary(from.Path) && s.isTemporary(to.Path) {
		return nil
	}
	if r := s.approach(from); r != nil {
		return r
	} else if r := s.approach(to); r != nil {
		return r
	}
	var r *refusal
	switch replaced := fileOf(to); {
	case !to.Exists():
	case c.Exchanges:
		r = s.moveTree(replaced, from.Path, change{Notes: c.Notes})
	default:
		if r = s.leavePatterns(replaced, nil); r == nil {
			r = s.replaceGit(replaced, c)
		}
	}
	if r != nil {
		return r
	}
	return s.moveTree(fileOf(from), to.Path, c)
}

const isUnsearchable = "the directory cannot be searched for guarded files"

func (s *Set) moveTree(top file, to string, c change) *refusal {
	var visit func(old file) *refusal
	visit = func(old file) *refusal {
		moved := file{path: to + old.path[len(top.path):], kind: old.kind, from: top.path, to: to}
		if r := s.leavePatterns(old, &moved); r != nil {
			return r
		} else if r := s.leaveGit(old); r != nil {
			return r
		}
		if r := s.carry(old, moved, c); r != nil || old.kind != unix.S_IFDIR {
			return r
		}
		entries, err := list(old.path)
		if err != nil && (!s.isExempt(old.path, false) || !s.isExempt(moved.path, false)) {
			anyGuard := s.Rules[slices.IndexFunc(s.Rules, pattern.Rule.Guards)]
			return &refusal{Guard: anyGuard, Path: old.path, Reason: isUnsearchable}
		}
		for _, entry := range entries {
			if r := visit(entry); r != nil {
				r.Reason = "the directory holds a guarded file"
				return r
			}
		}
		return nil
	}
	return visit(top)
}

func list(dir string) (files []file, err error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	handle := os.NewFile(uintptr(fd), dir)
	defer handle.Close()
	entries, err := handle.ReadDir(-1)
	kinds := map[fs.FileMode]uint32{0: unix.S_IFREG, fs.ModeDir: unix.S_IFDIR, fs.ModeSymlink: unix.S_IFLNK}
	files, dir = make([]file, 0, len(entries)), strings.TrimSuffix(dir, "/")+"/"
	for _, entry := range entries {
		files = append(files, file{path: dir + entry.Name(), kind: cmp.Or(kinds[entry.Type()], unix.S_IFIFO)})
	}
	return files, err
}

// leavePatterns judges the removal of f from its path. moved is where f goes, or nil if f is deleted.
func (s *Set) leavePatterns(f file, moved *file) *refusal {
	if m := s.hiddenBy(f); m != nil && (!s.isDisposable(*m) || moved != nil && s.hiddenBy(*moved) == nil) {
		return hidden(m, f.path)
	} else if m := s.protectedBy(f); m != nil {
		return protected(m.Rule, f.path)
	}
	return s.redirect(f)
}

// carry judges the arrival of a file that exists already.
func (s *Set) carry(old, moved file, c change) *refusal {
	if old.kind == unix.S_IFLNK {
		c.Target, _ = os.Readlink(old.path) // after an error the target is empty, which no rule exempts
	}
	if r := s.arrivePatterns(moved); r != nil {
		return r
	} else if r := s.carryGit(old, moved, c); r != nil {
		return r
	}
	isNamed := func(m pattern.Match) bool { return m.Path == moved.path }
	if slices.ContainsFunc(s.hiddenNames(moved), isNamed) && s.hiddenBy(old) == nil {
		s.noteOwn(old, c.Notes) // the session could read it before
	}
	return nil
}

// arrivePatterns judges by the patterns a file that is made at, or moved to, a path.
func (s *Set) arrivePatterns(f file) *refusal {
	// A hidden directory that is moved in with f is the session's own. A hidden directory that was there is not.
	for _, m := range s.hiddenNames(f) {
		id, isOldAncestor := f.id(m.Path), m.Path != f.path && f.onDisk(m.Path) == m.Path
		if isOldAncestor && id != (resolve.ID{}) && !s.own.hasKept(id) {
			return hidden(&m, f.path)
		}
	}
	if m := s.protectedBy(f); m != nil {
		return protected(m.Rule, f.path)
	}
	// A symlink may not take the place of a directory that a negated pattern leaves out: it could lead to any file.
	if f.kind == unix.S_IFLNK {
		for _, m := range s.negated.Find(f.path, false) {
			if m.SkipsFiles && m.Path == f.path && !s.isExempt(f.path, false) {
				return &refusal{Guard: m.Rule, Path: f.path, Reason: isRedirect}
			}
		}
	}
	return s.redirect(f)
}

const isRedirect = "a symlink there would redirect a guarded path"

// redirect judges the making or removal of a symlink, which changes what the paths through the symlink mean.
func (s *Set) redirect(f file) *refusal {
	if f.kind != unix.S_IFLNK {
		return nil
	}
	for _, m := range s.ancestors.Find(f.path, false) {
		if m.Path == f.path && !s.isExempt(f.path, false) && !s.isDisposable(m) {
			return &refusal{Guard: m.Rule, Path: f.path, Reason: isRedirect}
		}
	}
	return nil
}
