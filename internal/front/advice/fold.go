package advice

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// How many paths it takes to grant the directory that holds them.
const (
	foldToolsAt = 2 // a directory that is one tool's own
	foldAt      = 3 // any other
)

// Tree is paths, each with the access that is needed beneath it.
type Tree map[string]policy.Access

// Top returns the highest path of the tree that gives a path some access, or "".
func (t Tree) Top(path string, access policy.Access) (top string) {
	for ; filepath.IsAbs(path) && path != "/"; path = filepath.Dir(path) {
		if t[path] >= access {
			top = path
		}
	}
	return top
}

// LeadsTo reports whether the tree has a path at or beneath a directory.
func (t Tree) LeadsTo(dir string) bool {
	for path := range t {
		if resolve.Within(path, dir) {
			return true
		}
	}
	return false
}

func (t Tree) prune() {
	maps.DeleteFunc(t, func(path string, access policy.Access) bool { return t.Top(filepath.Dir(path), access) != "" })
}

// NoteProgram takes the canonical file of a program that was tried, so that its other files fold into its directory.
func (s *Site) NoteProgram(file string) {
	const maxToolDirs = 64
	dir := filepath.Dir(file)
	if isAmong(filepath.Base(dir), "bin sbin libexec") {
		dir = filepath.Dir(dir)
	}
	isNew := filepath.IsAbs(file) && !slices.Contains(s.toolDirs, dir)
	if isNew && !isWithinAny(file, policy.ProgramTrees) && !s.isInProject(file) && len(s.toolDirs) < maxToolDirs {
		s.toolDirs = append(s.toolDirs, dir)
	}
}

// Fold replaces paths by their directories, where the next run would need more of them. It makes no risky grant.
func (s *Site) Fold(t Tree) {
	t.prune()
	for _, path := range slices.Sorted(maps.Keys(t)) {
		if t[path] == policy.ReadAccess && t.Top(path, policy.ReadAccess) == path {
			s.widen(t, s.installationOf(path), policy.ReadAccess)
		}
	}
	t.prune()
	s.foldBy(t, foldToolsAt, s.ownDirOf)
	for s.foldBy(t, foldAt, filepath.Dir) {
	}
}

func (s *Site) foldBy(t Tree, threshold int, dirOf func(path string) string) (hasFolded bool) {
	for _, access := range []policy.Access{policy.WriteAccess, policy.ReadAccess} {
		counts := map[string]int{}
		for path := range t {
			if t[path] == access {
				counts[dirOf(path)]++
			}
		}
		for _, dir := range slices.Sorted(maps.Keys(counts)) {
			hasFolded = counts[dir] >= threshold && s.widen(t, dir, access) || hasFolded
		}
		t.prune()
	}
	return hasFolded
}

func (s *Site) widen(t Tree, dir string, access policy.Access) bool {
	if dir == "" || t[dir] >= access || !s.isPlain(dir, access) {
		return false
	}
	t[dir] = access
	return true
}

// isPlain reports whether a path can be granted with no risk.
func (s *Site) isPlain(path string, access policy.Access) bool {
	return s.pathRisk(path, access, "") == nil
}

// installationOf returns the directory of installed files that a path is in, or "". No such file is read alone.
func (s *Site) installationOf(path string) string {
	parts := strings.Split(path, "/")
	if i := slices.IndexFunc(parts, isPackages); i >= 0 {
		return strings.Join(parts[:i+1], "/")
	}
	if filepath.Base(path) == "pyvenv.cfg" {
		return filepath.Dir(path)
	}
	for _, dir := range s.toolDirs {
		switch {
		case !resolve.Within(path, dir) || s.IsBroad(dir):
		case s.isPlain(dir, policy.ReadAccess):
			return dir
		case isAmong(filepath.Base(child(dir, path)), "lib lib64 libexec share include"):
			return child(dir, path) // tokens are kept beside these
		}
	}
	return ""
}

// ownDirOf returns the directory such as /etc/NAME, ~/.NAME or ~/.config/NAME that a path is in, or "".
func (s *Site) ownDirOf(path string) string {
	for dir := filepath.Dir(path); dir != "/" && filepath.IsAbs(dir); dir = filepath.Dir(dir) {
		base := filepath.Dir(dir)
		isDotDir := base == s.Home && strings.HasPrefix(filepath.Base(dir), ".")
		if isDotDir || s.IsUserBase(base) || isAmong(base, "/etc /etc/xdg /opt /var/lib /var/cache") {
			return dir
		}
	}
	return ""
}
