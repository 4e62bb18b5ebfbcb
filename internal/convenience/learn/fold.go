package learn

import (
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// foldAt is how many of a directory's entries it takes to grant the directory.
const foldAt = 3

var (
	// userBases, under the home directory, have a directory for each tool.
	userBases = []string{".cache", ".config", ".local", ".local/share", ".local/state", "Library", "Library/Caches"}
	// sharedDirs hold unrelated things, or credentials beside settings. Needing a
	// few of their entries is no reason to grant the rest.
	sharedDirs = []string{
		"/etc", "/etc/ssl", "/etc/ssh", "/var", "/var/lib", "/var/tmp", "/tmp", "/opt", "/run", "/run/user", "/dev", "/proc", "/sys",
		"/srv", "/mnt", "/media",
	}
	sharedHomeDirs = []string{".ssh", ".aws", ".gnupg", ".kube", ".docker", ".cargo", ".m2", ".gradle", ".config/gh", ".config/git", "Documents"}
)

// isTooWide reports whether a directory is one that is never granted.
func (f *Findings) isTooWide(dir string) bool {
	return dir == "/" || dir != "" && resolve.Within(f.home, dir)
}

func (f *Findings) isUserBase(dir string) bool {
	return slices.Contains(userBases, strings.TrimPrefix(dir, f.home+"/"))
}

// isBroad reports whether a directory is granted only if it was itself needed.
func (f *Findings) isBroad(dir string) bool {
	isProjects := dir != f.project && resolve.Within(f.project, dir)
	return f.isTooWide(dir) || f.isUserBase(dir) || isProjects ||
		slices.Contains(sharedDirs, dir) || slices.Contains(sharedHomeDirs, strings.TrimPrefix(dir, f.home+"/"))
}

// tree is paths, each with the access that is needed beneath it.
type tree map[string]policy.Access

// above returns the most access that the directories above a path have.
func (t tree) above(name string) (access policy.Access) {
	for name != "/" {
		name = path.Dir(name)
		access = max(access, t[name])
	}
	return access
}

func (t tree) prune() {
	maps.DeleteFunc(t, func(name string, access policy.Access) bool { return t.above(name) >= access })
}

func (t tree) leadsTo(dir string) bool {
	for name := range t {
		if resolve.Within(name, dir) {
			return true
		}
	}
	return false
}

// fold returns the paths to grant, and those of them that the command made and
// that a profile has to make.
func (f *Findings) fold() (t tree, create map[string]bool) {
	t, create = tree{}, map[string]bool{}
	f.addMade(t, create)
	for name, access := range f.paths {
		f.addNeeded(t, name, access)
	}
	for dir := range f.looked {
		if !f.isBroad(dir) && !t.leadsTo(dir) && !f.givenLeadsTo(dir) {
			f.addNeeded(t, dir, policy.ReadAccess)
		}
	}
	t.prune()
	for f.foldOnce(t) {
		t.prune()
	}
	return t, create
}

func (f *Findings) givenLeadsTo(dir string) bool {
	return slices.ContainsFunc(f.givenGrant().Facets(), func(facet grant.Facet) bool {
		return facet.Path() != "" && resolve.Within(facet.Path(), dir)
	})
}

func (f *Findings) addMade(t tree, create map[string]bool) {
	for _, name := range slices.Sorted(maps.Keys(f.made)) {
		st, err := resolve.Lstat(name)
		switch dir := path.Dir(name); {
		case err == nil && st.Is(unix.S_IFDIR) && !f.isUserBase(name) && !looksTemporary(name):
			t[name], create[name] = policy.WriteAccess, true
		case err == nil && f.isUserBase(name):
			// It comes with whatever was made in it.
		case !f.isTooWide(dir):
			t[dir] = policy.WriteAccess
		default:
			if err == nil {
				t[name] = policy.WriteAccess
			}
			f.addGap("create or delete", name, "that would take a grant of "+dir)
		}
	}
}

func (f *Findings) addNeeded(t tree, name string, access policy.Access) {
	if access == policy.ReadAccess && resolve.Within(name, f.project) && !f.isBroad(f.project) {
		name = f.project // tomorrow's run will read other files of it
	}
	// A profile is text, and a temporary name will not come again.
	for (!utf8.ValidString(name) || looksTemporary(name) && name != f.project) && !f.isBroad(path.Dir(name)) {
		name = path.Dir(name)
	}
	if _, err := resolve.Lstat(name); err == nil && utf8.ValidString(name) {
		t[name] = max(t[name], access)
	}
}

// looksTemporary recognises the random names of mkstemp and its kin.
func looksTemporary(name string) bool {
	base := strings.TrimPrefix(path.Base(name), ".")
	return strings.HasSuffix(base, ".tmp") || strings.HasPrefix(base, "tmp") && len(base) >= len("tmpXXXXXX")
}

// foldOnce grants each directory that enough granted paths lie in.
func (f *Findings) foldOnce(t tree) (folded bool) {
	type key struct {
		dir    string
		access policy.Access
	}
	entries := map[key]int{}
	for name, access := range t {
		entries[key{path.Dir(name), access}]++
	}
	for k, count := range entries {
		if count >= foldAt && !f.isBroad(k.dir) {
			t[k.dir], folded = max(t[k.dir], k.access), true
		}
	}
	return folded
}
