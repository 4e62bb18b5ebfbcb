package grant

import (
	"slices"
	"strings"
)

// index finds a facet that covers a given one without trying each in turn.
type index struct {
	// forests holds the facets that name a subtree, by mode.
	forests map[Mode]forest
	// others holds the rest. Few facets can cover one of those, so each possibility is looked up.
	others map[Facet]bool
}

func newIndex(facets []Facet) index {
	ix := index{forests: map[Mode]forest{}, others: map[Facet]bool{}}
	for _, f := range facets {
		if f.kind == FS || f.mode == Prefix {
			ix.forests[f.mode] = append(ix.forests[f.mode], root{f.subtree(), f})
		} else {
			ix.others[f] = true
		}
	}
	for mode, roots := range ix.forests {
		ix.forests[mode] = roots.outermost()
	}
	return ix
}

func (ix index) covers(f Facet) bool { return ix.widest(f) != Facet{} }

// widest returns an indexed facet that covers f and that no other indexed
// facet covers, or the zero Facet if nothing covers f.
func (ix index) widest(f Facet) Facet {
	if full := (Facet{kind: f.kind, mode: Full}); ix.others[full] {
		return full
	}
	switch f.mode {
	case ReadOnly:
		if writable := ix.forests[ReadWrite].above(f); writable != (Facet{}) {
			return writable
		}
		return ix.forests[ReadOnly].above(f)
	case ReadWrite, Prefix:
		return ix.forests[f.mode].above(f)
	case ArgvExact:
		return ix.firstHeld(Facet{kind: Exec, mode: Allowlist, resource: f.program()}, f)
	case Connect, Listen:
		for _, pattern := range f.endpoint.widenings() {
			if wider := (Facet{kind: Net, mode: f.mode, endpoint: pattern}); ix.others[wider] {
				return wider
			}
		}
		return Facet{}
	default:
		return ix.firstHeld(f)
	}
}

func (ix index) firstHeld(candidates ...Facet) Facet {
	for _, f := range candidates {
		if ix.others[f] {
			return f
		}
	}
	return Facet{}
}

// root is a facet with its subtree worked out.
type root struct {
	subtree string
	facet   Facet
}

// forest is a list of subtrees. In sorted order a subtree is followed directly
// by all that lie inside it, which both methods rely on.
type forest []root

// outermost sorts the forest and drops each subtree that lies inside another.
func (roots forest) outermost() forest {
	slices.SortFunc(roots, func(a, b root) int { return strings.Compare(a.subtree, b.subtree) })
	var kept forest
	for _, r := range roots {
		if len(kept) == 0 || !strings.HasPrefix(r.subtree, kept[len(kept)-1].subtree) {
			kept = append(kept, r)
		}
	}
	return kept
}

// above searches a result of outermost for the facet whose subtree holds that
// of f. It returns the zero Facet if there is none.
func (roots forest) above(f Facet) Facet {
	subtree := f.subtree()
	i, found := slices.BinarySearchFunc(roots, subtree, func(r root, s string) int {
		return strings.Compare(r.subtree, s)
	})
	switch {
	case found:
		return roots[i].facet
	case i > 0 && strings.HasPrefix(subtree, roots[i-1].subtree):
		return roots[i-1].facet
	default:
		return Facet{}
	}
}
