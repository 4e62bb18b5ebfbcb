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
