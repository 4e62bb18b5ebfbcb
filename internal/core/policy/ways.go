package policy

import "slices"

// Ways returns, in order, the paths that are visible without being granted: the
// directories and symlinks on the way to a root.
func (p *Policy) Ways() (ways []string) {
	var visit func(n *node, path string)
	visit = func(n *node, path string) {
		for name, child := range n.children {
			if p.Reach(path+"/"+name).Root == nil {
				ways = append(ways, path+"/"+name)
				visit(child, path+"/"+name)
			}
		}
	}
	visit(&p.tree, "")
	slices.Sort(ways)
	return ways
}
