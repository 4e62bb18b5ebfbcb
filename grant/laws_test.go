package grant_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
)

const rounds = 2000

// product returns each concatenation of one string from every list.
func product(lists ...[]string) []string {
	joined := []string{""}
	for _, list := range lists {
		var longer []string
		for _, head := range joined {
			for _, tail := range list {
				longer = append(longer, head+tail)
			}
		}
		joined = longer
	}
	return joined
}

// families are small sets of facets that overlap often. Each holds the meet of
// any two of its members, so a lower bound that Attenuate missed is among them.
func families() [][]grant.Facet {
	var all [][]grant.Facet
	for _, specs := range [][]string{
		product([]string{"fs:ro:", "fs:rw:"},
			[]string{"/", "/a", "/a/b", "/a/bc", "/a/b/c", "/a-b", "/a:b", "/a,b", "/b"}),
		product([]string{"exec:"}, []string{
			"full", "allowlist:a", "allowlist:b", "allowlist:/a", "allowlist:a b",
			"argv-exact:a", "argv-exact:a b", "argv-exact:'a b'", "argv-exact:a ''", "argv-exact:b a", "argv-exact:a,b",
		}),
		product([]string{"net:connect:", "net:listen:"}, []string{"", "s://", "t://"},
			[]string{"*", "a", "[::1]"}, []string{"", ":1", ":2"}),
		product([]string{"import:"},
			[]string{"full", "prefix:a", "prefix:a.b", "prefix:a.bc", "prefix:a,b", "prefix:a.b.c", "prefix:b"}),
		{"pty:on", "eval:on", "ffi:on", "exec:full", "import:full"},
	} {
		all = append(all, grant.MustParse(specs...).Facets())
	}
	return all
}

// forAll checks a law on seeded triples of grants. The universe holds every facet that the triple was drawn from.
func forAll(t *testing.T, law func(a, b, c grant.Grant, universe []grant.Facet) bool) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	all := families()
	for range rounds {
		universe := slices.Concat(all[random.IntN(len(all))], all[random.IntN(len(all))])
		draw := func() grant.Grant {
			facets := make([]grant.Facet, random.IntN(7))
			for i := range facets {
				facets[i] = universe[random.IntN(len(universe))]
			}
			return grant.New(facets...)
		}
		a, b, c := draw(), draw(), draw()
		require.True(t, law(a, b, c, universe), "a=%q\nb=%q\nc=%q", a.Specs(), b.Specs(), c.Specs())
	}
}

// permits is the definition of covering, without the index that Grant uses.
func permits(g grant.Grant, f grant.Facet) bool {
	return slices.ContainsFunc(g.Facets(), func(held grant.Facet) bool { return held.Covers(f) })
}

func every(facets []grant.Facet, holds func(grant.Facet) bool) bool {
	return !slices.ContainsFunc(facets, func(f grant.Facet) bool { return !holds(f) })
}

func TestFacetCoversIsAPartialOrder(t *testing.T) {
	universe := slices.Concat(families()...)
	for _, a := range universe {
		for _, b := range universe {
			require.Equal(t, a == b, a.Covers(b) && b.Covers(a), "%s, %s", a, b)
			if a.Covers(b) {
				isTransitive := func(c grant.Facet) bool { return !b.Covers(c) || a.Covers(c) }
				require.True(t, every(universe, isTransitive), "%s, %s", a, b)
			}
		}
	}
}

func TestCoversFollowsItsDefinition(t *testing.T) {
	forAll(t, func(a, b, _ grant.Grant, universe []grant.Facet) bool {
		return a.Covers(b) == every(b.Facets(), func(f grant.Facet) bool { return permits(a, f) }) &&
			every(universe, func(f grant.Facet) bool { return a.Covers(grant.New(f)) == permits(a, f) })
	})
}

func TestCoversIsAPartialOrder(t *testing.T) {
	var chains, ties int
	forAll(t, func(a, b, c grant.Grant, universe []grant.Facet) bool {
		chain := a.Covers(b) && b.Covers(c)
		tie := a.Covers(b) && b.Covers(a)
		if chain && len(c.Facets()) > 0 {
			chains++
		}
		if tie && len(a.Facets()) > 0 {
			ties++
		}
		alike := every(universe, func(f grant.Facet) bool { return permits(a, f) == permits(b, f) })
		return a.Covers(a) && (!chain || a.Covers(c)) && tie == alike && a.Equal(b) == alike
	})
	require.Greater(t, chains, 10, "too few cases tested transitivity")
	require.Greater(t, ties, 10, "too few cases tested antisymmetry")
}

func TestEmptyIsTheBottomAndAllIsTheTop(t *testing.T) {
	top, bottom := grant.All(), grant.Grant{}
	forAll(t, func(a, _, _ grant.Grant, _ []grant.Facet) bool {
		return top.Covers(a) && a.Covers(bottom) && a.Attenuate(top).Equal(a) && a.Attenuate(bottom).Equal(bottom)
	})
}

func TestAttenuateIsTheGreatestLowerBound(t *testing.T) {
	forAll(t, func(a, b, c grant.Grant, universe []grant.Facet) bool {
		meet := a.Attenuate(b)
		return a.Covers(meet) && b.Covers(meet) && meet.Covers(c) == (a.Covers(c) && b.Covers(c)) &&
			every(universe, func(f grant.Facet) bool { return permits(meet, f) == (permits(a, f) && permits(b, f)) })
	})
}

func TestAttenuateIsCommutative(t *testing.T) {
	forAll(t, func(a, b, _ grant.Grant, _ []grant.Facet) bool { return a.Attenuate(b).Equal(b.Attenuate(a)) })
}

func TestAttenuateIsAssociative(t *testing.T) {
	forAll(t, func(a, b, c grant.Grant, _ []grant.Facet) bool {
		return a.Attenuate(b).Attenuate(c).Equal(a.Attenuate(b.Attenuate(c)))
	})
}

func TestAttenuateIsIdempotent(t *testing.T) {
	forAll(t, func(a, _, _ grant.Grant, _ []grant.Facet) bool { return a.Attenuate(a).Equal(a) })
}

func TestAttenuateIsMinimal(t *testing.T) {
	forAll(t, func(a, b, _ grant.Grant, _ []grant.Facet) bool {
		facets := a.Attenuate(b).Facets()
		for i, f := range facets {
			if permits(grant.New(slices.Concat(facets[:i], facets[i+1:])...), f) {
				return false
			}
		}
		return true
	})
}

func TestUnionIsTheLeastUpperBound(t *testing.T) {
	forAll(t, func(a, b, _ grant.Grant, universe []grant.Facet) bool {
		union := a.Union(b)
		return every(universe, func(f grant.Facet) bool {
			return permits(union, f) == (permits(a, f) || permits(b, f))
		})
	})
}

func TestRoundTripKeepsAuthority(t *testing.T) {
	survives := func(g grant.Grant) bool { return g.Equal(grant.MustParse(g.Specs()...)) }
	forAll(t, func(a, b, _ grant.Grant, _ []grant.Facet) bool { return survives(a) && survives(a.Attenuate(b)) })
}

func TestRoundTripKeepsAwkwardArguments(t *testing.T) {
	pieces := []string{"", "a", " ", "\n", "\r", "\t", "#", "'", `"`, `\`, ",", ":", "é", "\xc3", "\xa9", "\ufffd"}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for _, word := range product(pieces, pieces, pieces) {
		f := facet(t, `exec:argv-exact:a "`+escape.Replace(word)+`" b`)
		require.Equal(t, []string{"a", word, "b"}, f.Argv())
		require.Equal(t, f, facet(t, f.String()))
	}
}
