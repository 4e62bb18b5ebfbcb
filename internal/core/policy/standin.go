package policy

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// StandIn is a private directory: a store that takes the place of one of the host's. It only changes what
// paths mean. The store is a root like any other, and each call is judged on the file that it then names.
type StandIn struct {
	// Dir is the path that programs use, and Store is the canonical path of what they get.
	Dir, Store string
	// HasWays says that the directories between Dir and a granted path are private too. Otherwise they are the host's.
	HasWays bool
	// Lasts says that the store outlives the session, and may be another's at the same time.
	Lasts bool
	// Kept are the names in Dir that stay the host's, granted or not.
	Kept []string
}

// AddStandIn puts a granted store in a directory's place, before any child's policy is made.
func (p *Policy) AddStandIn(in StandIn) {
	p.insert(in.Dir)
	p.StandIns = append(p.StandIns, in)
	slices.SortStableFunc(p.StandIns, func(a, b StandIn) int { return len(b.Dir) - len(a.Dir) })
	// What was granted in an ancestor's store shows through under the name that it has there.
	for _, root := range p.Roots {
		if name := p.parent.nameOf(root.Path); name != root.Path && name != in.Dir {
			p.insert(name).isShown = true
		}
	}
}

// HasStandIns reports whether the session or an ancestor has a private directory.
func (p *Policy) HasStandIns() bool {
	return p != nil && (len(p.StandIns) > 0 || p.parent.HasStandIns())
}

// Locate returns where a lookup that has come to a directory looks for the next name. With no next name,
// it returns where that path itself is.
func (p *Policy) Locate(canonical, next string) string {
	if !p.HasStandIns() {
		return canonical
	}
	name := p.nameOf(canonical)
	for owner := p; owner != nil; owner = owner.parent {
		for _, in := range owner.StandIns {
			if !resolve.Within(name, in.Dir) || owner.showsThrough(in, name, next) {
				continue
			}
			// A child session that has nothing in the store still has to cross the host's directory.
			if stored := in.Store + name[len(in.Dir):]; p.Reach(stored).Visible() {
				return stored
			}
			return canonical
		}
	}
	return name
}

// nameOf returns the path that a file in a store stands in for.
func (p *Policy) nameOf(canonical string) string {
	for ; p != nil; p = p.parent {
		for _, in := range p.StandIns {
			if resolve.Within(canonical, in.Store) {
				return in.Dir + canonical[len(in.Store):]
			}
		}
	}
	return canonical
}

// Name returns the path by which the session knows a file.
func (p *Policy) Name(canonical string) string {
	if name := p.nameOf(canonical); name != canonical && p.Locate(name, "") == canonical {
		return name
	}
	return canonical
}

// Above returns where ".." leads from the top of a store, or "" for any other directory.
func (p *Policy) Above(canonical string) string {
	for owner := p; owner != nil; owner = owner.parent {
		for _, in := range owner.StandIns {
			if canonical == in.Store {
				return p.Locate(resolve.Dir(in.Dir), "")
			}
		}
	}
	return ""
}

// showsThrough reports whether a name in a private directory is granted there, or leads on to something that is.
func (p *Policy) showsThrough(in StandIn, name, next string) bool {
	if first, _, _ := strings.Cut(strings.TrimPrefix(name[len(in.Dir):]+"/"+next, "/"), "/"); slices.Contains(in.Kept, first) {
		return true
	}
	n := p.Now().tree.find(in.Dir)
	for part := range strings.SplitSeq(name[len(in.Dir):], "/") {
		switch {
		case part == "":
		case n.children[part] == nil:
			return false
		case !in.HasWays:
			return true
		default:
			n = n.children[part]
		}
		if n.root != nil || n.isShown {
			return true
		}
	}
	return n.children[next] != nil
}

// WaysIn returns the directories that a store needs, so that the granted paths seem to lie in it. They are relative, and parents come first.
func (p *Policy) WaysIn(in StandIn) []string {
	ways, _ := p.grantedIn(in)
	return ways
}

// ShownIn returns the outermost paths in a private directory that stay the host's.
func (p *Policy) ShownIn(in StandIn) (shown []string) {
	_, ends := p.grantedIn(in)
	for _, name := range slices.Concat(ends, in.Kept) {
		shown = append(shown, path.Join(in.Dir, name))
	}
	return shown
}

// ShowsFilesThrough reports whether a private directory, or /dev/shm, has a name of the host's that need not stay the same directory.
func (p *Policy) ShowsFilesThrough() bool {
	isFile := func(name string) bool {
		st, err := resolve.Lstat(name)
		return err == nil && !st.Is(unix.S_IFDIR)
	}
	return slices.ContainsFunc(append([]StandIn{{Dir: "/dev/shm"}}, p.StandIns...), func(in StandIn) bool { return len(in.Kept) > 0 || slices.ContainsFunc(p.ShownIn(in), isFile) })
}

// grantedIn returns the private ways to what is granted in a private directory, and the host's entries at which they end.
func (p *Policy) grantedIn(in StandIn) (ways, ends []string) {
	var visit func(n *node, way string)
	visit = func(n *node, way string) {
		for name, child := range n.children {
			if name = path.Join(way, name); in.HasWays && child.root == nil && !child.isShown && len(child.children) > 0 {
				ways = append(ways, name)
				visit(child, name)
			} else {
				ends = append(ends, name)
			}
		}
	}
	if top := p.Now().tree.find(in.Dir); top != nil && top.root == nil {
		visit(top, "")
	}
	return ways, ends
}

// find returns the node of a path that has been inserted, or nil.
func (n *node) find(canonical string) *node {
	for name := range strings.SplitSeq(canonical[1:], "/") {
		if n = n.children[name]; n == nil {
			break
		}
	}
	return n
}
