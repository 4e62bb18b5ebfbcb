package overlay

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// private is a private directory that has been placed. Its target is a root of the policy like any other.
type private struct {
	policy.Mapping
	source job.Source
	// hasAncestors says that the directories between Dir and a granted path are private too, and not the host's.
	hasAncestors bool
	// kept are the names in Dir that stay the host's, granted or not.
	kept []string
	// wouldLast marks a directory that ends with a dry run, and would last in a real run.
	wouldLast bool

	asked Private
	// before has the names at the top of the target at the start, in order, if isNoted is set.
	before  []string
	isNoted bool
	// named has the fingerprint that each possible output had at the start, by its path relative to Dir.
	named map[string]string
}

// mapper is the private directories of one session. The session inherits its ancestors' too.
type mapper struct {
	policy *policy.Policy
	parent *mapper    // nil if no ancestor has a private directory
	own    []*private // innermost first
	// shown has the names that the session's roots have in an ancestor's private directory.
	shown map[string]bool
}

// add puts a granted target in a directory's place, before any child's policy is made.
func (m *mapper) add(in *private) {
	m.policy.MakeCrossable(in.Dir)
	in.Shown = func() []string { return m.shownIn(in) }
	m.own = append(m.own, in)
	slices.SortStableFunc(m.own, func(a, b *private) int { return len(b.Dir) - len(a.Dir) })
	for _, root := range m.policy.Roots {
		if name := m.parent.nameOf(root.Path); name != root.Path && name != in.Dir {
			m.policy.MakeCrossable(name)
			m.shown[name] = true
		}
	}
}

func (m *mapper) Mappings() (all []policy.Mapping) {
	for _, in := range m.own {
		all = append(all, in.Mapping)
	}
	return all
}

func (m *mapper) Locate(canonical, next string) string {
	name := m.nameOf(canonical)
	for owner := m; owner != nil; owner = owner.parent {
		for _, in := range owner.own {
			if !resolve.Within(name, in.Dir) || owner.showsThrough(in, name, next) {
				continue
			}
			// A child session that has nothing in the target still has to cross the host's directory.
			if target := in.Target + name[len(in.Dir):]; m.policy.Reach(target).Visible() {
				return target
			}
			return canonical
		}
	}
	return name
}

// nameOf returns the path in whose place a file in a target is.
func (m *mapper) nameOf(canonical string) string {
	for owner := m; owner != nil; owner = owner.parent {
		for _, in := range owner.own {
			if resolve.Within(canonical, in.Target) {
				return in.Dir + canonical[len(in.Target):]
			}
		}
	}
	return canonical
}

func (m *mapper) Name(canonical string) string {
	if name := m.nameOf(canonical); name != canonical && m.Locate(name, "") == canonical {
		return name
	}
	return canonical
}

func (m *mapper) Above(canonical string) string {
	for owner := m; owner != nil; owner = owner.parent {
		for _, in := range owner.own {
			if canonical == in.Target {
				return m.Locate(resolve.Dir(in.Dir), "")
			}
		}
	}
	return ""
}

// showsThrough reports whether a name in a private directory is granted there, or leads on to a granted path.
func (m *mapper) showsThrough(in *private, name, next string) bool {
	rest := name[len(in.Dir):]
	first, _, _ := strings.Cut(strings.TrimPrefix(rest+"/"+next, "/"), "/")
	if slices.Contains(in.kept, first) || isSideFile(m.policy, name, next) {
		return true
	}
	n, end := m.policy.Node(in.Dir), len(in.Dir)
	for part := range strings.SplitSeq(rest, "/") {
		if part != "" { // the first part is empty, and stands for the private directory itself
			n, end = n.Child(part), end+1+len(part)
		}
		if n == nil {
			return false
		} else if part != "" && !in.hasAncestors || n.IsRoot() || m.shown[name[:end]] {
			return true
		}
	}
	return n.Child(next) != nil
}

// isSideFile reports whether a name in a directory is one that SQLite would use beside a granted file. Such a name
// stays the host's, since rows in a private log would never reach the database. With no name, dir is the whole path.
func isSideFile(p *policy.Policy, dir, name string) bool {
	last := cmp.Or(name, dir)
	for _, suffix := range []string{"-wal", "-shm", "-journal"} {
		if strings.HasSuffix(last, suffix) {
			database := strings.TrimSuffix(path.Join(dir, name), suffix)
			root := p.Reach(database).Root
			return root != nil && root.Path == database && root.Anchor != nil && !root.Anchor.IsDir()
		}
	}
	return false
}

func (m *mapper) shownIn(in *private) (shown []string) {
	_, ends := m.grantedIn(in)
	for _, name := range slices.Concat(ends, in.kept) {
		shown = append(shown, path.Join(in.Dir, name))
	}
	return shown
}

// grantedIn returns the private ancestor directories of what is granted in a private directory, parents first,
// and the host's entries at which the ancestor directories end. The paths are relative.
func (m *mapper) grantedIn(in *private) (ancestors, ends []string) {
	var visit func(n *policy.Node, dir string)
	visit = func(n *policy.Node, dir string) {
		for _, name := range n.Names() {
			child, name := n.Child(name), path.Join(dir, name)
			if in.hasAncestors && !child.IsRoot() && !m.shown[in.Dir+"/"+name] && len(child.Names()) > 0 {
				ancestors = append(ancestors, name)
				visit(child, name)
			} else {
				ends = append(ends, name)
			}
		}
	}
	if top := m.policy.Node(in.Dir); top != nil && !top.IsRoot() {
		visit(top, "")
	}
	return ancestors, ends
}

// makeAncestors makes the private ancestor directories in each target, so that the granted paths seem to lie there.
// After a failure the host's directory is seen in that place, and cannot be written.
func (m *mapper) makeAncestors() {
	for _, in := range m.own {
		ancestors, _ := m.grantedIn(in)
		if len(ancestors) == 0 {
			continue
		}
		if target, err := resolve.OpenRoot(in.Target); err == nil {
			for _, name := range ancestors {
				_ = target.Mkdir(name, 0o700)
			}
			_ = target.Close()
		}
	}
}

// showsFiles reports whether a private directory has a name of the host's that need not stay the same directory.
func (m *mapper) showsFiles() bool {
	return slices.ContainsFunc(m.own, func(in *private) bool {
		return len(in.kept) > 0 || slices.ContainsFunc(in.Shown(), resolve.IsNonDirectory)
	})
}
