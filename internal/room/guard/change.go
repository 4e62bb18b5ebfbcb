package guard

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/pattern"
)

// This file judges changes by the rules that hide and protect.

// judgeWrite judges a change of an existing file's contents or metadata.
func (s *Set) judgeWrite(o *resolve.Object) *refusal {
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
	return nil
}

// approach surveys the directories around a change, and judges the lookup that led to the file.
func (s *Set) approach(o *resolve.Object) *refusal {
	s.surveyChange(o.Path, o.Symlinks)
	return s.lookAlongPath(o)
}

// judgeCreate judges the making of a name that does not exist.
func (s *Set) judgeCreate(o *resolve.Object, kind uint32) *refusal {
	if r := s.approach(o); r != nil {
		return r
	}
	return s.arrive(file{path: o.Path, kind: kind})
}

// judgeRemove judges the deletion of an existing name.
func (s *Set) judgeRemove(o *resolve.Object) *refusal {
	if r := s.approach(o); r != nil {
		return r
	}
	return s.leave(fileOf(o), nil)
}

// judgeLink judges a further name for an existing file.
func (s *Set) judgeLink(from, to *resolve.Object, notes *noteList) *refusal {
	if r := s.judgeWrite(from); r != nil {
		return r
	} else if r := s.approach(to); r != nil {
		return r
	}
	old := fileOf(from)
	return s.carry(old, file{path: to.Path, kind: old.kind, from: from.Path, to: to.Path}, notes)
}

// judgeRename judges the move of an existing name, and of all that is beneath it.
func (s *Set) judgeRename(from, to *resolve.Object, exchanges bool, notes *noteList) *refusal {
	if s.isTemporary(from.Path) && s.isTemporary(to.Path) {
		return nil
	}
	r := s.approach(from)
	if r == nil {
		r = s.approach(to)
	}
	switch {
	case r != nil || !to.Exists():
	case exchanges:
		r = s.moveTree(fileOf(to), from.Path, notes)
	default:
		r = s.leave(fileOf(to), nil)
	}
	if r != nil {
		return r
	}
	return s.moveTree(fileOf(from), to.Path, notes)
}

func (s *Set) moveTree(top file, to string, notes *noteList) (r *refusal) {
	refusing := slices.Concat(s.hiding.Globs(), s.protecting.Globs())
	near := slices.IndexFunc(refusing, func(g pattern.Glob) bool {
		return g.Base == "" || overlap(g.Base, top.path) || overlap(g.Base, to)
	})
	walkMove(top, to, func(old, moved file, err error) bool {
		if r = s.leave(old, &moved); r == nil {
			r = s.carry(old, moved, notes)
		}
		isUnsearchable := near >= 0 && err != nil && !errors.Is(err, fs.ErrNotExist)
		if r != nil && old.path != top.path {
			r.Reason = "the directory holds a guarded file"
		} else if r == nil && isUnsearchable && (!s.isExempt(old.path, false) || !s.isExempt(moved.path, false)) {
			const reason = "the directory cannot be searched for guarded files"
			r = &refusal{Guard: refusing[near].Rule, Path: old.path, Reason: reason}
		}
		return r == nil && near >= 0
	})
	return r
}

func overlap(a, b string) bool {
	a, b = pattern.Fold(a), pattern.Fold(b)
	return resolve.Within(a, b) || resolve.Within(b, a)
}

// walkMove visits each real file at and beneath top, as it is and as a move would leave it, for as long as visit
// returns true. The error is that of listing a directory.
func walkMove(top file, to string, visit func(old, moved file, err error) bool) {
	var walk func(old file) bool
	walk = func(old file) bool {
		var entries []file
		var err error
		if old.isDir() {
			entries, err = list(old.path)
		}
		moved := file{path: to + old.path[len(top.path):], kind: old.kind, from: top.path, to: to}
		return visit(old, moved, err) && all(entries, walk)
	}
	walk(top)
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

// leave judges the removal of f from its path. moved is where f goes, or nil if f is deleted.
func (s *Set) leave(f file, moved *file) *refusal {
	if m := s.hiddenBy(f); m != nil && (!s.isDisposable(*m) || moved != nil && s.hiddenBy(*moved) == nil) {
		return hidden(m, f.path)
	}
	return s.protect(f)
}

// carry judges the arrival of a file that exists already.
func (s *Set) carry(old, moved file, notes *noteList) *refusal {
	isNamed := func(m pattern.Match) bool { return m.Path == moved.path }
	r := s.arrive(moved)
	if r == nil && slices.ContainsFunc(s.hiddenNames(moved), isNamed) && s.hiddenBy(old) == nil {
		id := old.id(old.path)
		notes.add(func() { s.own.keep(old.path, id) }) // the session could read it before
	}
	return r
}

// arrive judges a file that is made at, or moved to, a path.
func (s *Set) arrive(f file) *refusal {
	// A hidden directory that is moved in with f is the session's own. A hidden directory that was there is not.
	for _, m := range s.hiddenNames(f) {
		id, isOldAncestor := f.id(m.Path), m.Path != f.path && f.onDisk(m.Path) == m.Path
		if isOldAncestor && id != (resolve.ID{}) && !s.own.hasKept(id) {
			return hidden(&m, f.path)
		}
	}
	return s.protect(f)
}

func (s *Set) protect(f file) *refusal {
	if m := s.protectedBy(f); m != nil {
		return protected(m.Rule, f.path)
	} else if rule := s.redirected(f); rule != nil && !rule.Holds() {
		return &refusal{Guard: *rule, Path: f.path, Reason: "a symlink there would redirect a guarded path"}
	}
	return nil
}

// redirected returns the strictest rule whose paths would change their meaning if the symlink f came or went. That
// includes a symlink in the place of a directory that a negated pattern leaves out, since it could lead to any file.
func (s *Set) redirected(f file) (rule *pattern.Rule) {
	if f.kind != unix.S_IFLNK {
		return nil
	}
	leftOut := slices.DeleteFunc(s.negated.Find(f.path, false), func(m pattern.Match) bool { return !m.SkipsFiles })
	for _, m := range append(s.ancestors.Find(f.path, false), leftOut...) {
		if m.Path == f.path && !s.isExempt(f.path, false) && !s.isDisposable(m) && (rule == nil || rule.Holds()) {
			rule = &m.Rule
		}
	}
	return rule
}
