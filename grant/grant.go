package grant

import (
	"fmt"
	"slices"
	"strings"
)

// Grant is an immutable set of facets, safe for concurrent use. The zero Grant
// is the empty grant: it permits nothing, and every grant covers it.
type Grant struct {
	facets []Facet // distinct, and none is zero
}

// New returns the grant of the given facets, in their order. It drops only exact duplicates and zero facets: a path
// below another may be a symlink, and add authority once it is resolved.
func New(facets ...Facet) Grant {
	distinct := slices.Grow([]Facet(nil), len(facets))
	seen := make(map[Facet]bool, len(facets))
	for _, f := range facets {
		if f != (Facet{}) && !seen[f] {
			seen[f] = true
			distinct = append(distinct, f)
		}
	}
	return Grant{distinct}
}

// Parse returns the grant that the specs describe, keeping facets as [New]
// does. On a bad spec it returns the empty grant and a [*SpecError].
func Parse(specs ...string) (Grant, error) {
	all := make([]Facet, 0, min(len(specs), maxFacets))
	for _, spec := range specs {
		facets, err := ParseSpec(spec)
		if err != nil {
			return Grant{}, err
		}
		if len(all)+len(facets) > maxFacets {
			reason := fmt.Sprintf("the grant has more than %d facets; use fewer, wider ones", maxFacets)
			return Grant{}, &SpecError{Spec: spec, Reason: reason}
		}
		all = append(all, facets...)
	}
	return New(all...), nil
}

// MustParse is [Parse] for specs written in source code. It panics on an error.
func MustParse(specs ...string) Grant {
	g, err := Parse(specs...)
	if err != nil {
		panic(err)
	}
	return g
}

// All returns the grant that covers every grant.
func All() Grant {
	return MustParse("fs:rw:/", "exec:full", "pty:on", "net:connect:*", "net:listen:*",
		"import:full", "eval:on", "ffi:on")
}

// Facets returns the grant's facets in order, in a new slice.
func (g Grant) Facets() []Facet { return slices.Clone(g.facets) }

// Specs returns specs that [Parse] reads back as an equal grant. Allowlist entries are folded into one spec where the
// first of them stands, or into several if one would pass the size limit. The result is never nil.
func (g Grant) Specs() []string {
	specs := make([]string, 0, len(g.facets))
	var allowlist strings.Builder
	var slot int // where in specs the allowlist being built belongs
	for _, f := range g.facets {
		switch {
		case f.mode != Allowlist:
			specs = append(specs, f.String())
		case allowlist.Len() > 0 && allowlist.Len()+len(",")+len(f.resource) <= maxSpecBytes:
			allowlist.WriteString("," + f.resource)
			specs[slot] = allowlist.String()
		default:
			allowlist.Reset()
			allowlist.WriteString(f.String())
			slot = len(specs)
			specs = append(specs, allowlist.String())
		}
	}
	return specs
}

// Covers reports whether g has at least the authority of other: whether each
// facet of other is covered by some facet of g.
func (g Grant) Covers(other Grant) bool {
	held := newIndex(g.facets)
	for _, f := range other.facets {
		if !held.covers(f) {
			return false
		}
	}
	return true
}

// Equal reports whether the two grants cover each other. Order and redundant facets make no difference.
func (g Grant) Equal(other Grant) bool { return g.Covers(other) && other.Covers(g) }

// Union returns the least grant that covers both: the facets of g and then those of other, kept as [New] keeps them.
func (g Grant) Union(other Grant) Grant { return New(slices.Concat(g.facets, other.facets)...) }

// Attenuate returns the greatest grant that both g and narrowing cover. No facet of the result covers another.
//
// Net patterns meet part by part: *:443 with example.test is example.test:443.
// So m ports on one side and n hosts on the other give m×n facets.
func (g Grant) Attenuate(narrowing Grant) Grant {
	ours, ourNet := within(g.facets, newIndex(narrowing.facets))
	theirs, theirNet := within(narrowing.facets, newIndex(g.facets))
	shared := New(slices.Concat(ours, theirs, netMeets(ourNet, theirNet))...).facets

	all := newIndex(shared)
	return Grant{slices.DeleteFunc(shared, func(f Facet) bool { return all.widest(f) != f })}
}

// within returns the facets that limit covers, made read-only where that is all it allows. It also returns the net
// facets that limit does not cover, since it may still cover part of them.
func within(facets []Facet, limit index) (covered, uncoveredNet []Facet) {
	for _, f := range facets {
		switch {
		case limit.covers(f):
			covered = append(covered, f)
		case f.mode == ReadWrite:
			f.mode = ReadOnly
			if limit.covers(f) {
				covered = append(covered, f)
			}
		case f.kind == Net:
			uncoveredNet = append(uncoveredNet, f)
		}
	}
	return covered, uncoveredNet
}

// netMeets returns the overlap of each net facet in ours with each in theirs.
func netMeets(ours, theirs []Facet) []Facet {
	byHost := make(map[string][]Facet)
	for _, f := range theirs {
		byHost[f.endpoint.Host] = append(byHost[f.endpoint.Host], f)
	}
	var meets []Facet
	for _, f := range ours {
		candidates := theirs
		if f.endpoint.Host != anyHost {
			candidates = slices.Concat(byHost[f.endpoint.Host], byHost[anyHost])
		}
		for _, other := range candidates {
			if overlap, ok := f.endpoint.meet(other.endpoint); ok && f.mode == other.mode {
				meets = append(meets, Facet{kind: Net, mode: f.mode, endpoint: overlap})
			}
		}
	}
	return meets
}
