// Package guard takes paths out of what a grant allows, and says which paths are held and masked. It judges names at
// each call, so a guard covers files that do not exist yet, and needs nothing on disk.
//
// An answer is free of races only if the supervisor then makes the call itself, and lets no other change of the session
// come between the question and the call.
package guard

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/pattern"
)

// Place describes the session that a set of guards is for. Its paths are canonical.
type Place struct {
	Dir, Home string
	// Temp is the session's temporary and private directories and its caches, in which nothing is guarded.
	Temp []string
	// Granted and Tools are the trees in which a bare name matches at any depth. The system's files are in neither.
	// Tools contain a tool's installation, cache or state, and Granted is the rest.
	Granted, Tools []string
	// Reserved are contain's own settings and journals, from which no exception lifts a guard.
	Reserved []string
	// ShowsGitConfig leaves git's settings unmasked, where they would have to be hidden, and git would not start.
	ShowsGitConfig bool
	// Writable reports whether the grant allows writing a path.
	Writable func(canonical string) bool
	// Connects reports whether the grant allows connecting to a host.
	Connects func(host string, port uint16) bool
}

// Set is the guards of one session. Of its methods, only Covers, Keeps and Close take a nil Set.
//
// Lock order: survey.mu comes first. No other lock of a Set is held while another is taken.
type Set struct {
	Rules []pattern.Rule

	place         Place
	git           *pattern.Rule
	hides, isHeld bool // whether any rule hides, and whether any holds or masks
	hiding        pattern.Index
	protecting    pattern.Index
	masking       pattern.Index
	holding       pattern.Index
	negated       pattern.Index // what the other patterns leave out, by a leading !
	exceptions    pattern.Index
	ancestors     pattern.Index // the ancestor directories of each anchored pattern; filled by the survey
	own           ownership
	surveyed      survey
	hasLookedIn   atomic.Bool
	later         atomic.Pointer[later]
}

// refusal says which guard refuses a call, and why.
type refusal struct {
	Guard pattern.Rule
	// Path is what would have to be unguarded.
	Path   string
	Reason string
	// Hidden says that the file is to look absent.
	Hidden bool
}

// New returns nil if the rules guard nothing.
func New(rules []pattern.Rule, place Place) (*Set, error) {
	if len(rules) > pattern.MaxRules {
		return nil, fmt.Errorf("a session may have %d guards", pattern.MaxRules)
	}
	s := &Set{Rules: rules, place: place}
	for _, r := range rules {
		if err := s.add(r); err != nil {
			return nil, err
		}
	}
	for _, g := range s.negated.Globs() {
		isLeftOutOf := func(r pattern.Rule) bool { return r.List == g.Rule.List && r.Kind == g.Rule.Kind && r.Guards() }
		if !slices.ContainsFunc(rules, isLeftOutOf) {
			return nil, fmt.Errorf("cannot %s %q: ! leaves paths out of the other patterns of its own list, "+
				"and there is none; unguard lifts any guard", g.Rule.Kind, pattern.Shortened(g.Rule.Pattern))
		}
	}
	if !slices.ContainsFunc(rules, pattern.Rule.Guards) {
		return nil, nil
	}
	for _, g := range slices.Concat(s.exceptions.Globs(), s.hiding.Globs(), s.masking.Globs()) {
		s.followBase(g, s.indexFor(g.Rule))
	}
	return s, nil
}

func (s *Set) add(r pattern.Rule) error {
	if err := r.Check(); err != nil {
		return err
	}
	s.hides, s.isHeld = s.hides || r.Kind == pattern.Hide, s.isHeld || r.Holds()
	switch r.Kind {
	case pattern.ProtectGit:
		s.git = &r
	case pattern.HideDotenv:
		for _, name := range dotenvNames {
			s.masking.Add(pattern.Glob{Rule: r, Rest: []string{name}})
		}
	default:
		g, err := pattern.Anchor(r, s.place.Dir, s.place.Home)
		if err != nil {
			return err
		}
		s.indexFor(r).Add(g)
	}
	return nil
}

func (s *Set) indexFor(r pattern.Rule) *pattern.Index {
	switch {
	case r.Kind == pattern.Unguard:
		return &s.exceptions
	case r.IsNegated():
		return &s.negated
	case r.Kind == pattern.Hide:
		return &s.hiding
	case r.Masks():
		return &s.masking
	case r.Holds():
		return &s.holding
	}
	return &s.protecting
}

// isExempt reports whether no guard applies to a path, because it is temporary or an exception matches it.
func (s *Set) isExempt(canonical string, isRegular bool) bool {
	overlaps := func(dir string) bool { return resolve.Within(canonical, dir) || resolve.Within(dir, canonical) }
	if slices.ContainsFunc(s.place.Reserved, overlaps) {
		return false
	}
	found := s.exceptions.Find(canonical, isRegular)
	if l := s.later.Load(); l != nil {
		found = append(found, l.exceptions.Find(canonical, isRegular)...)
	}
	lifts := func(m pattern.Match) bool { return m.Base != "" || !s.leadsToDir(m.Path) }
	return s.isTemporary(canonical) || slices.ContainsFunc(found, lifts)
}

func (s *Set) isTemporary(canonical string) bool { return within(canonical, s.place.Temp) }

// leadsToDir reports whether a path is the working directory or one of its ancestor directories.
func (s *Set) leadsToDir(canonical string) bool { return resolve.Within(s.place.Dir, canonical) }

func within(canonical string, trees []string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return resolve.Within(canonical, tree) })
}

// isInProject reports whether a path lies in the working directory, unless that is the root.
func (s *Set) isInProject(canonical string) bool {
	return s.place.Dir != "/" && resolve.Within(canonical, s.place.Dir)
}

// isUsers reports whether a path is among the user's own files, and not only a tool's or the system's.
func (s *Set) isUsers(canonical string) bool {
	l := s.later.Load()
	return s.isInProject(canonical) || within(canonical, s.place.Granted) || l != nil && within(canonical, l.granted)
}

func (s *Set) isGranted(canonical string) bool {
	return s.isUsers(canonical) || within(canonical, s.place.Tools)
}

// applies reports whether a match counts. A match of a bare name does not count among the system's files, nor for the
// working directory and its ancestor directories.
func (s *Set) applies(m pattern.Match) bool {
	return m.Base != "" || s.isGranted(m.Path) && !s.leadsToDir(m.Path)
}

// A package manager removes and installs again the contents of these directories. They are known by name, since a
// session could add a marker file to any directory.
var (
	packageDirs    = []string{"node_modules", "site-packages", "dist-packages"}
	dependencyDirs = append([]string{".venv", "venv", ".tox", ".nox"}, packageDirs...)
)

// isBeneath reports whether an ancestor directory of a path has one of the names. The working directory and its
// ancestor directories do not count.
func (s *Set) isBeneath(canonical string, names []string) bool {
	for dir := resolve.Dir(canonical); !s.leadsToDir(dir); dir = resolve.Dir(dir) {
		if slices.Contains(names, dir[strings.LastIndexByte(dir, '/')+1:]) {
			return true
		}
	}
	return false
}

// isDisposable reports whether a match is only by name, and among installed packages.
func (s *Set) isDisposable(m pattern.Match) bool {
	isByName := m.Base == "" || slices.Contains(m.Rest, "**") && !s.isBeneath(m.Base+"/*", dependencyDirs)
	return isByName && s.isBeneath(m.Path, dependencyDirs)
}

// file is a directory entry that is judged, as it is or as a call would leave it.
type file struct {
	path string
	// kind is its S_IF* type, or zero if it does not exist.
	kind uint32
	// object is the file itself, if it has been looked up.
	object *resolve.Object
	// from and to are set for a move: the paths that are judged as beneath to are still beneath from on disk.
	from, to string
}

func fileOf(o *resolve.Object) file {
	f := file{path: o.Path, kind: o.Stat().Mode & unix.S_IFMT, object: o}
	if o.Unlinked {
		f.path = strings.TrimSuffix(f.path, " (deleted)")
	}
	return f
}

func (f file) isRegular() bool { return f.kind == unix.S_IFREG }
func (f file) isDir() bool     { return f.kind == unix.S_IFDIR }

// onDisk returns where f, or a path near it, lies now.
func (f file) onDisk(canonical string) string {
	if f.to != "" && resolve.Within(canonical, f.to) {
		return f.from + canonical[len(f.to):]
	}
	return canonical
}

// id identifies the real file at f's path, or at an ancestor directory of it. It returns zero if there is none.
func (f file) id(canonical string) resolve.ID {
	if f.object != nil && f.object.Exists() && f.object.Stored == "" && canonical == f.path {
		return f.object.Stat().ID
	}
	st, _ := resolve.Lstat(f.onDisk(canonical))
	return st.ID
}

// hiddenNames returns the hiding guards that cover f's name, whoever made the file.
func (s *Set) hiddenNames(f file) []pattern.Match {
	found := slices.DeleteFunc(s.hiding.Find(f.path, f.isRegular()),
		func(m pattern.Match) bool { return !s.applies(m) })
	if len(found) == 0 || s.isExempt(f.path, f.isRegular()) {
		return nil
	}
	return found
}

// hiddenBy returns the outermost guard that hides f, or nil.
func (s *Set) hiddenBy(f file) *pattern.Match {
	for _, m := range s.hiddenNames(f) {
		if id := f.id(m.Path); id != (resolve.ID{}) && !s.own.hasKept(id) {
			return &m
		}
	}
	return nil
}

// protectedBy returns a protecting pattern that covers f, or nil.
func (s *Set) protectedBy(f file) *pattern.Match {
	for _, m := range s.protecting.Find(f.path, f.isRegular()) {
		if s.applies(m) && !s.isLeftOut(m, f) && !s.isDisposable(m) && !s.isExempt(f.path, f.isRegular()) {
			return &m
		}
	}
	return nil
}

// isLeftOut reports whether a negated pattern takes f out of a match. The negated pattern must be of the same list and
// kind, and match at or beneath the matched path, so a deeper pattern guards again.
func (s *Set) isLeftOut(m pattern.Match, f file) bool {
	return slices.ContainsFunc(s.negated.Find(f.path, f.isRegular()), func(e pattern.Match) bool {
		return e.Rule.List == m.Rule.List && e.Rule.Kind == m.Rule.Kind && resolve.Within(e.Path, m.Path)
	})
}

func hidden(m *pattern.Match, canonical string) *refusal {
	return &refusal{Guard: m.Rule, Path: canonical, Reason: "it is hidden", Hidden: true}
}

func protected(guard pattern.Rule, canonical string) *refusal {
	return &refusal{Guard: guard, Path: canonical, Reason: "it is protected"}
}

// judgeLook judges a call that opens, enters or follows a path. With isNameOnly it judges lstat.
func (s *Set) judgeLook(o *resolve.Object, isNameOnly bool) *refusal {
	if !s.hides || o.Anonymous {
		return nil
	}
	s.surveyLinksBefore(o.Path)
	if r := s.lookAlongPath(o); r != nil {
		return r
	}
	// Most paths match nothing, and need no stat.
	if len(s.hiding.Find(o.Path, false)) == 0 && !o.Unlinked {
		return nil
	}
	f := fileOf(o)
	m := s.hiddenBy(f)
	if m == nil || isNameOnly && (m.Path == f.path || isInWorkTree(m.Path)) {
		return nil
	}
	return hidden(m, f.path)
}

// isInWorkTree reports whether git could take what is beneath a path for deleted, if its names were hidden.
func isInWorkTree(canonical string) bool {
	top, _ := gitdata.Above(canonical)
	return top != ""
}

// lookAlongPath judges the symlinks that a lookup followed, and the directories that it left by "..".
func (s *Set) lookAlongPath(o *resolve.Object) *refusal {
	for _, dir := range o.Left {
		if m := s.hiddenBy(file{path: dir, kind: unix.S_IFDIR}); m != nil {
			return hidden(m, dir)
		}
	}
	for _, link := range o.Symlinks {
		if m := s.hiddenBy(file{path: link, kind: unix.S_IFLNK}); m != nil {
			return hidden(m, link)
		}
	}
	return nil
}

// Covers reports whether the real regular file at a path is kept from being read or, if isChange, from being changed.
func (s *Set) Covers(canonical string, isChange bool) bool {
	if s == nil {
		return false
	}
	f := file{path: canonical, kind: unix.S_IFREG}
	if s.hiddenBy(f) != nil {
		return true
	} else if isChange {
		holding, _ := s.holds(policy.Rewrite, f, nil)
		return s.protectedBy(f) != nil || holding != policy.Plain
	} else if rule, _ := s.maskOf(canonical, nil); rule == nil {
		return false
	}
	o, err := resolve.Find(canonical)
	if err != nil {
		return true
	}
	defer o.Close()
	return s.secretRule(o) != nil
}

// Keeps reports whether a regular file can be neither written nor replaced. A second hard link may be unguarded.
func (s *Set) Keeps(canonical string) bool {
	st, err := resolve.Lstat(canonical)
	if err != nil || st.Links != 1 || !s.Covers(canonical, true) {
		return false
	}
	return s.judgeRemove(resolve.Known(canonical, st)) != nil ||
		s.Holds(policy.Remove, canonical, st.Kind()) != policy.Plain
}

// ProtectedIn returns the entries of a directory that a protecting or holding pattern names, or leads through.
func (s *Set) ProtectedIn(dir string) (names []string) {
	for _, g := range slices.Concat(s.protecting.Globs(), s.holding.Globs()) {
		if rest, isBeneath := strings.CutPrefix(g.Base, dir+"/"); isBeneath && !s.isExempt(g.Base, false) {
			name, _, _ := strings.Cut(rest, "/")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Close releases the files that the session made under hidden names.
func (s *Set) Close() {
	if s != nil {
		s.own.close()
	}
}

// fromAnywhere spells one of the set's patterns for a reader with another working directory or home.
func (s *Set) fromAnywhere(text string) string {
	if rest, isNegated := strings.CutPrefix(text, "!"); isNegated {
		return "!" + s.fromAnywhere(rest)
	}
	if text == "~" || strings.HasPrefix(text, "~/") {
		return pattern.Escape(s.place.Home) + text[1:]
	}
	return pattern.From(s.place.Dir, text)
}
