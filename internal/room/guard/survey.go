package guard

import (
	"cmp"
	"path"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
)

// Some guarded files cannot be told by their own names: the target of a guarded symlink,
// and what a repository's configuration names. The survey finds those. It waits for the
// session's first change, and then covers the top of the project and the way to each change.

const (
	// surveyedAtOnce bounds the directories that one search reads, so that the size of a tree does not show.
	surveyedAtOnce = 256
	maxSurveyed    = 1 << 16
)

type survey struct {
	once, hiddenOnce sync.Once

	mu   sync.Mutex
	dirs map[string]bool
	// shared is the configuration that applies in all of the user's repositories.
	shared gitdata.Configuration
	// repositories has, by the top of its work tree, the configuration that each repository had when it was surveyed.
	repositories map[string]stamp
}

// followBase adds a glob to an index, as it reads once the symlinks in its base are followed.
func (s *Set) followBase(g Glob, into *index) {
	if g.Base == "" {
		return
	}
	o := resolve.Describe(g.Base)
	if o == nil || len(o.Symlinks) == 0 {
		return
	}
	if g.Rule.Kind == Unguard {
		if !slices.ContainsFunc(o.Symlinks, s.place.Writable) { // an earlier session could have aimed it at the hooks
			g.Base = o.Path
			into.add(g)
		}
		return
	}
	target := file{path: g.Base, kind: o.Stat().Mode & unix.S_IFMT}
	if s.isExempt(g.Base, false) || o.Exists() && s.isLeftOut(match{&g, g.Base}, target) {
		return
	}
	for _, link := range o.Symlinks {
		s.addWays(Glob{Rule: g.Rule, Base: link})
	}
	// The user's symlink to /dev/null turns a file off, and says nothing of the device.
	if !o.Stat().Is(unix.S_IFCHR) {
		g.Base = o.Path
		into.add(g)
		s.addWays(g)
	}
}

func (s *Set) addWays(g Glob) {
	for _, way := range g.ways() {
		s.ways.add(way)
	}
}

// surveyHiddenLinks hides the targets of the hidden symlinks in the working directory.
func (s *Set) surveyHiddenLinks() {
	s.surveyed.hiddenOnce.Do(func() {
		defer s.hasLookedIn.Store(true)
		if !s.hides {
			return
		}
		entries, _ := list(s.place.Dir) // what cannot be listed is still guarded by name
		for _, f := range entries {
			if f.kind != unix.S_IFLNK {
				continue
			}
			if m := s.hiddenBy(f); m != nil {
				s.followLink(f.path, m.Rule, &s.hiding)
			}
		}
	})
}

// followLink guards the target of a symlink, unless that would be the whole project.
func (s *Set) followLink(link string, guard Rule, into *index) {
	if !s.leadsToDir(resolve.Canonical(link)) {
		s.followBase(Glob{Rule: guard, Base: link}, into)
	}
}

// surveyAround makes sure that a directory, and each one above it, has been surveyed.
func (s *Set) surveyAround(dir string) {
	v := &s.surveyed
	v.once.Do(s.surveyProject)
	v.mu.Lock()
	defer v.mu.Unlock()
	for above := dir; !v.dirs[above]; above = resolve.Dir(above) {
		s.visit(above)
	}
	s.revisitRepositories(dir)
}

func (s *Set) surveyProject() {
	s.surveyHiddenLinks()
	s.surveyed.mu.Lock()
	defer s.surveyed.mu.Unlock()
	for _, g := range s.hiding.globs() {
		s.addWays(g)
	}
	for _, g := range s.negated.globs() {
		s.leaveOut(g)
	}
	for _, g := range s.protecting.globs() {
		s.protectAll(g)
	}
	if s.git != nil {
		s.surveyed.shared = s.surveyShared()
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

// leaveOut adds a negated glob, also as it reads once the symlinks above it are followed.
// A symlink in its own place is not followed, since that could lead to what is protected.
func (s *Set) leaveOut(g Glob) {
	s.negated.add(g)
	switch {
	case g.Base == "":
		return
	case g.Rest == nil:
		g.Base = path.Join(resolve.Canonical(resolve.Dir(g.Base)), path.Base(g.Base))
	default:
		g.Base = resolve.Canonical(g.Base)
	}
	s.negated.add(g)
}

// protectAll adds a glob, and the targets of the symlinks that lead to it or lie in it.
func (s *Set) protectAll(g Glob) {
	s.protecting.add(g)
	s.addWays(g)
	s.followBase(g, &s.protecting)
	if g.Base != "" && (g.Rest == nil || slices.Equal(g.Rest, []string{"*"})) {
		s.protectLinksIn(resolve.Canonical(g.Base), g.Rule)
	}
}

func (s *Set) protectLinksIn(top string, guard Rule) {
	queue := []string{top}
	for i := 0; i < min(len(queue), surveyedAtOnce); i++ {
		entries, _ := list(queue[i]) // it may be a file, or absent
		for _, f := range entries {
			switch {
			case f.kind == unix.S_IFREG || s.isLeftOut(match{&Glob{Rule: guard}, top}, f):
			case f.kind == unix.S_IFDIR:
				queue = append(queue, f.path)
			case f.kind == unix.S_IFLNK:
				s.followLink(f.path, guard, &s.protecting)
			}
		}
	}
}

// visit surveys one directory, and returns those in it that are worth a visit. It needs the lock.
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

func (s *Set) visitLink(f file) {
	m := cmp.Or(s.protectedBy(f), s.hiddenBy(f))
	if m == nil {
		return
	}
	if m.Rule.Kind == HideDotenv {
		if target := resolve.Describe(f.path); target == nil || target.Exists() && !s.isSecretTarget(target) {
			return
		}
	}
	// Not hidden: whether it could be read would then depend on when it was found.
	s.followLink(f.path, m.Rule, &s.protecting)
}
