package policy

import (
	"slices"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
)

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

// HasAdditions reports whether there are any at the moment.
func (p *Policy) HasAdditions() bool { return p.widened.Load() != nil }

// SetAdditions replaces the additions. It makes a copy, so that readers need no lock.
func (p *Policy) SetAdditions(all []Addition) {
	if len(all) == 0 {
		p.widened.Store(nil)
		return
	}
	w := &Policy{Entries: slices.Clone(p.Entries), Roots: slices.Clone(p.Roots), net: slices.Clone(p.net), tree: *p.tree.clone()}
	facets := p.Grant.Facets()
	for _, a := range all {
		w.Entries, facets = append(w.Entries, Entry{a.Facet, OriginAddition}), append(facets, a.Facet)
		if a.Facet.Kind() == grant.Net {
			w.addNet(a.Facet)
		} else if a.Anchor != nil {
			w.addRoot(&Root{Path: a.Anchor.Path, Access: AccessOf(a.Facet), Spec: a.Facet.String(), Anchor: a.Anchor, IsAdded: true})
			w.noteSpelling(a.Anchor, OriginAddition)
		}
	}
	w.Grant = grant.New(facets...)
	p.widened.Store(w)
}

func (n *node) clone() *node {
	copied := &node{root: n.root, isShown: n.isShown, children: make(map[string]*node, len(n.children))}
	for name, child := range n.children {
		copied.children[name] = child.clone()
	}
	return copied
}
