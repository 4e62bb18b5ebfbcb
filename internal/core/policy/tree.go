package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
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

// Top returns the node of "/".
func (p *Policy) Top() *Node { return &p.tree }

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

func (n *Node) clone() *Node {
	copied := &Node{root: n.root, children: make(map[string]*Node, len(n.children))}
	for name, child := range n.children {
		copied.children[name] = child.clone()
	}
	return copied
}

// Addition is a facet that the user has added to a running session.
type Addition struct {
	Facet grant.Facet
	// Anchor is what an fs facet's path named. It has no handle.
	Anchor *resolve.Object
}

// AnchorAddition resolves a facet as a launch does.
func AnchorAddition(facet grant.Facet) (Addition, error) {
	anchored, object, err := anchorFacet(facet, resolve.Find)
	object.Close()
	if err != nil {
		return Addition{}, &PathError{Spec: facet.String(), Err: err}
	}
	return Addition{anchored, object}, nil
}

// Now returns a policy whose Entries, Grant and Roots have the additions too.
func (p *Policy) Now() *Policy {
	if widened := p.widened.Load(); widened != nil {
		return widened
	}
	return p
}

// HasAdditions reports whether the user has added any facet that is still in force.
func (p *Policy) HasAdditions() bool { return p.widened.Load() != nil }

// SetAdditions replaces the additions. It makes a copy of the policy, so that readers need no lock.
func (p *Policy) SetAdditions(all []Addition) {
	if len(all) == 0 {
		p.widened.Store(nil)
		return
	}
	w := &Policy{Entries: slices.Clone(p.Entries), Roots: slices.Clone(p.Roots), net: slices.Clone(p.net)}
	w.tree = *p.tree.clone()
	facets := p.Grant.Facets()
	for _, a := range all {
		entry := Entry{Facet: a.Facet, Origin: OriginAddition}
		w.Entries, facets = append(w.Entries, entry), append(facets, a.Facet)
		if a.Facet.Kind() == grant.Net {
			w.addNet(a.Facet)
		} else if a.Anchor != nil {
			root := rootOf(entry, a.Anchor)
			root.IsAdded = true
			w.addRoot(root)
			w.noteSpelling(a.Anchor, entry.Role)
		}
	}
	w.Grant = grant.New(facets...)
	p.widened.Store(w)
}
