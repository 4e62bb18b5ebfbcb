package policy

import (
	"maps"
	"slices"
	"strings"
)

// Node is one component of a path that is granted, or that leads to a granted path.
type Node struct {
	children map[string]*Node
	root     *Root
}

// Node returns the node of a canonical path, or nil if the path is neither a root nor leads to one.
func (p *Policy) Node(canonical string) *Node {
	n := &p.Now().tree
	for name := range strings.SplitSeq(canonical[1:], "/") {
		if n = n.children[name]; n == nil {
			break
		}
	}
	return n
}

// Child returns the node of a name in n, or nil.
func (n *Node) Child(name string) *Node { return n.children[name] }

// Names returns the names in n that have a node, in order.
func (n *Node) Names() []string { return slices.Sorted(maps.Keys(n.children)) }

// IsRoot reports whether a facet names this very path.
func (n *Node) IsRoot() bool { return n.root != nil }

// MakeCrossable lets the session stat and cross a path and its ancestor directories. It grants nothing in them.
func (p *Policy) MakeCrossable(canonical string) { p.insert(canonical) }

func (p *Policy) insert(canonical string) *Node {
	n := &p.tree
	for name := range strings.SplitSeq(canonical, "/") {
		if name == "" {
			continue
		}
		if n.children == nil {
			n.children = map[string]*Node{}
		}
		if n.children[name] == nil {
			n.children[name] = new(Node)
		}
		n = n.children[name]
	}
	return n
}

func (p *Policy) addRoot(root *Root) {
	n := p.insert(root.Path)
	if n.root == nil || n.root.Access < root.Access {
		n.root = root
	}
	p.Roots = append(p.Roots, root)
}

// Crossable returns, in order, the paths that are visible without being granted:
// the ancestor directories of the roots, and the symlinks by which the user named the roots.
func (p *Policy) Crossable() (paths []string) {
	var visit func(n *Node, dir string)
	visit = func(n *Node, dir string) {
		for name, child := range n.children {
			if p.Reach(dir+"/"+name).Root == nil {
				paths = append(paths, dir+"/"+name)
				visit(child, dir+"/"+name)
			}
		}
	}
	visit(&p.tree, "")
	slices.Sort(paths)
	return paths
}

func (n *Node) clone() *Node {
	copied := &Node{root: n.root, children: make(map[string]*Node, len(n.children))}
	for name, child := range n.children {
		copied.children[name] = child.clone()
	}
	return copied
}
