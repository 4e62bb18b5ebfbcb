package guard

import (
	"cmp"
	"path"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/pattern"
)

// Some guarded files cannot be recognised by their names: the target of a guarded symlink, and the files that a
// repository's configuration names. The survey finds these files. It starts at the session's first change, and covers
// the top of the project and the ancestor directories of each change.

const (
	// surveyedAtOnce bounds the directories that one search reads, so that a large tree takes no longer.
	surveyedAtOnce = 256
	// At maxSurveyed directories all are forgotten together, since a known directory implies known ancestors.
	maxSurveyed = 1 << 16
)

type survey struct {
	once, hiddenOnce sync.Once

	mu   sync.Mutex // comes before every other lock of the Set
	dirs map[string]bool
	// shared is the configuration that applies in all of the user's repositories.
	shared gitdata.Configuration
	// repositories has each repository's configuration file as it was surveyed, by the top of its work tree.
	repositories map[string]stamp
}

// followBase adds a glob to an index, as it reads once the symlinks in its base are followed.
func (s *Set) followBase(g pattern.Glob, into *pattern.Index) {
	if g.Base == "" {
		return
	}
	o := resolve.Describe(g.Base)
	if o == nil || len(o.Symlinks) == 0 {
		return
	}
	if g.Rule.Kind == pattern.Unguard {
		// An earlier session could have aimed a writable symlink at the hooks.
		if !slices.ContainsFunc(o.Symlinks, s.place.Writable) {
			g.Base = o.Path
			into.Add(g)
		}
		return
	}
	target := file{path: g.Base, kind: o.Stat().Mode & unix.S_IFMT}
	if s.isExempt(g.Base, false) || o.Exists() && s.isLeftOut(pattern.Match{Glob: &g, Path: g.Base}, target) {
		return
	}
	for _, link := range o.Symlinks {
		s.addAncestors(pattern.Glob{Rule: g.Rule, Base: link})
	}
	// A symlink to /dev/null only turns a file off, so the device is not guarded.
	if !o.Stat().Is(unix.S_IFCHR) {
		g.Base = o.Path
		into.Add(g)
		s.addAncestors(g)
	}
}

func (s *Set) addAncestors(g pattern.Glob) {
	for _, dir := range g.Ancestors() {
		s.ancestors.Add(dir)
	}
}

// surveyLinksBefore precedes a look at a path. Once, it hides or masks the targets of the hidden and masked symlinks in
// the working directory.
func (s *Set) surveyLinksBefore(canonical string) {
	if s.hasLookedIn.Load() || !s.isUsers(canonical) {
		return
	}
	s.surveyed.hiddenOnce.Do(func() {
		defer s.hasLookedIn.Store(true)
		if !s.hides && s.masking.Globs() == nil {
			return
		}
		entries, _ := list(s.place.Dir) // what cannot be listed is still guarded by name
		for _, f := range entries {
			if f.kind != unix.S_IFLNK {
				continue
			} else if m := cmp.Or(s.hiddenBy(f), s.maskedBy(f)); m != nil {
				s.followLink(f.path, m.Rule, s.indexFor(m.Rule))
			}
		}
	})
}

// followLink guards the target of a symlink, unless the target contains the whole project.
func (s *Set) followLink(link string, guard pattern.Rule, into *pattern.Index) {
	if !s.leadsToDir(resolve.Canonical(link)) {
		s.followBase(pattern.Glob{Rule: guard, Base: link}, into)
	}
}

// surveyChange precedes the judging of a change at a path, whose lookup followed some symlinks.
func (s *Set) surveyChange(canonical string, symlinks []string) {
	if !s.isTemporary(canonical) {
		s.surveyAround(resolve.Dir(canonical))
		for _, link := range symlinks {
			s.surveyAround(resolve.Dir(link))
		}
	}
}

// surveyAround makes sure that a directory and its ancestor directories have been surveyed.
func (s *Set) surveyAround(dir string) {
	v := &s.surveyed
	v.once.Do(s.surveyProject)
	v.mu.Lock()
	defer v.mu.Unlock()
	for above := dir; !v.dirs[above]; above = resolve.Dir(above) {
		s.visit(above)
	}
}

func (s *Set) surveyProject() {
	s.surveyLinksBefore(s.place.Dir)
	s.surveyed.mu.Lock()
	defer s.surveyed.mu.Unlock()
	for _, g := range slices.Concat(s.hiding.Globs(), s.masking.Globs()) {
		s.addAncestors(g)
	}
	for _, g := range s.negated.Globs() {
		s.leaveOut(g)
	}
	for _, g := range slices.Concat(s.protecting.Globs(), s.holding.Globs()) {
		s.addGuard(g)
	}
	if s.git != nil {
		s.surveyed.shared = s.surveyShared()
		s.holdStarted(s.place.Dir, nil) // it need not be a repository
	}
	for dir := s.place.Dir; dir != "/"; {
		dir = resolve.Dir(dir)
		s.visit(dir)
	}
	queue := []string{s.place.Dir}
	for i := 0; i < min(len(queue), surveyedAtOnce); i++ {
		queue = append(queue, s.visit(queue[i])...)
	}
}

// leaveOut adds a negated glob, both as written and with the symlinks among its ancestor directories resolved. A
// symlink at the glob's own name is not followed, since it could lead to a protected file.
func (s *Set) leaveOut(g pattern.Glob) {
	s.negated.Add(g)
	switch {
	case g.Base == "":
		return
	case g.Rest == nil:
		g.Base = path.Join(resolve.Canonical(resolve.Dir(g.Base)), path.Base(g.Base))
	default:
		g.Base = resolve.Canonical(g.Base)
	}
	s.negated.Add(g)
}

// changeIndex returns where the paths go whose changes a rule refuses or holds, and whose contents it does not cover.
func (s *Set) changeIndex(r pattern.Rule) *pattern.Index {
	if r.Holds() {
		return &s.holding
	}
	return &s.protecting
}

// addGuard protects or holds a glob, and the targets of the symlinks that lead to it or lie in it.
func (s *Set) addGuard(g pattern.Glob) {
	s.changeIndex(g.Rule).Add(g)
	s.addAncestors(g)
	s.followBase(g, s.changeIndex(g.Rule))
	if g.Base != "" && (g.Rest == nil || slices.Equal(g.Rest, []string{"*"})) {
		s.guardLinksIn(resolve.Canonical(g.Base), g.Rule)
	}
}

func (s *Set) guardLinksIn(top string, guard pattern.Rule) {
	queue := []string{top}
	for i := 0; i < min(len(queue), surveyedAtOnce); i++ {
		entries, _ := list(queue[i]) // it may be a file, or absent
		for _, f := range entries {
			switch {
			case f.kind == unix.S_IFREG || s.isLeftOut(pattern.Match{Glob: &pattern.Glob{Rule: guard}, Path: top}, f):
			case f.kind == unix.S_IFDIR:
				queue = append(queue, f.path)
			case f.kind == unix.S_IFLNK:
				s.followLink(f.path, guard, s.changeIndex(guard))
			}
		}
	}
}

// visit surveys one directory, and returns the subdirectories that are worth a visit. The caller holds survey.mu.
func (s *Set) visit(dir string) (subdirs []string) {
	v := &s.surveyed
	if v.dirs == nil || len(v.dirs) >= maxSurveyed {
		v.dirs, v.repositories = map[string]bool{}, map[string]stamp{}
	}
	v.dirs[dir] = true
	if s.isBeneath(dir+"/*", dependencyDirs) || s.isBeneath(dir+"/*", []string{".git"}) {
		return nil
	}
	if !s.isInProject(dir) {
		s.visitRepository(dir)
		return nil
	}
	entries, _ := list(dir) // what cannot be listed is still guarded by name
	for _, f := range entries {
		if name := nameOf(f.path); name == ".git" {
			s.visitRepository(dir)
		} else if f.kind == unix.S_IFDIR {
			subdirs = append(subdirs, f.path)
		} else if f.kind == unix.S_IFLNK {
			s.visitLink(f)
		}
	}
	return subdirs
}

// visitLink keeps the target of a guarded symlink from being changed. It neither hides nor masks the target, or whether
// that can be read would depend on when it was found.
func (s *Set) visitLink(f file) {
	m := cmp.Or(s.protectedBy(f), s.hiddenBy(f), s.heldBy(f), s.maskedBy(f))
	if m != nil && (!m.Rule.Masks() || !IsExample(resolve.Canonical(f.path))) {
		s.followLink(f.path, m.Rule, s.changeIndex(m.Rule))
	}
}

// Outline surveys the project, and returns what it found. What is held counts as protected, and masked as hidden.
func (s *Set) Outline() pattern.Outline {
	s.surveyAround(s.place.Dir)
	o := pattern.Outline{
		Dir: s.place.Dir, Temp: s.place.Temp, Granted: s.place.Granted, Tools: s.place.Tools,
		Hidden:     slices.Concat(s.hiding.Globs(), s.masking.Globs()),
		Protected:  slices.Concat(s.protecting.Globs(), s.holding.Globs()),
		Exceptions: s.exceptions.Globs(), Negated: s.negated.Globs(),
		ExampleEndings: exampleEndings, DependencyDirs: dependencyDirs, ProtectsGit: s.git != nil,
		// Moved away and back, the project would pass every guard that goes by name.
		Ancestors: slices.Concat(s.ancestors.Globs(), pattern.Glob{Base: s.place.Dir}.Ancestors()),
	}
	entries, _ := list(s.place.Dir) // what cannot be listed stays hidden
	for _, f := range entries {
		if f.isRegular() && s.maskedBy(f) != nil && !s.Covers(f.path, false) {
			o.Public = append(o.Public, f.path)
		}
	}
	return o
}
