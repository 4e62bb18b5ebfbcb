package grant_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
)

// parseList parses specs separated by "|".
func parseList(list string) grant.Grant {
	return grant.MustParse(strings.FieldsFunc(list, func(r rune) bool { return r == '|' })...)
}

func TestStrictCovering(t *testing.T) {
	for _, c := range [][2]string{
		{"fs:rw:/work|exec:allowlist:git,ls", "fs:ro:/work/src"},
		{"fs:rw:/a", "fs:ro:/a"},
		{"fs:ro:/", "fs:ro:/a"},
		{"fs:ro:/a|fs:ro:/a-b|fs:ro:/a/b", "fs:ro:/a/c"},
		{"exec:full", "exec:allowlist:git|exec:argv-exact:ls -l"},
		{"exec:allowlist:git,ls", "exec:allowlist:git"},
		{"exec:allowlist:git", "exec:argv-exact:git|exec:argv-exact:git status"},
		{"net:connect:*", "net:connect:https://a.test:443"},
		{"net:connect:a.test", "net:connect:a.test:443|net:connect:ssh://a.test"},
		{"net:listen:*:80", "net:listen:[::1]:80"},
		{"import:full", "import:prefix:sigil"},
		{"import:prefix:sigil", "import:prefix:sigil.fs"},
		{"pty:on", ""},
	} {
		big, small := parseList(c[0]), parseList(c[1])
		assert.True(t, big.Covers(small), c)
		assert.False(t, small.Covers(big), c)
		assert.False(t, big.Equal(small), c)
		assert.False(t, small.Equal(big), c)
	}
}

func TestDisjointGrants(t *testing.T) {
	for _, c := range [][2]string{
		{"fs:rw:/work|exec:allowlist:git,ls", "fs:rw:/etc"},
		{"fs:rw:/a/b", "fs:ro:/a/bc"},
		{"fs:ro:/a", "fs:ro:/A"},
		{"fs:ro:/a", "fs:ro:/a:b|fs:ro:/a,b"},
		{"exec:allowlist:git", "exec:allowlist:/tmp/evil/git|exec:argv-exact:/tmp/evil/git status"},
		{"exec:allowlist:git", "exec:argv-exact:gitk|exec:argv-exact:'git status'"},
		{"exec:allowlist:a,b", "exec:argv-exact:a,b"},
		{"exec:argv-exact:git status", "exec:argv-exact:git push|exec:argv-exact:git status ''|exec:argv-exact:git"},
		{"net:connect:*", "net:listen:*"},
		{"net:connect:a.test", "net:connect:b.a.test"},
		{"net:connect:*:80", "net:connect:a.test:443"},
		{"net:connect:http://*", "net:connect:https://a.test"},
		{"import:prefix:sigil", "import:prefix:sigilx|import:prefix:sigil,fs"},
		{"exec:full", "import:full"},
		{"pty:on", "eval:on|ffi:on"},
	} {
		a, b := parseList(c[0]), parseList(c[1])
		assert.False(t, a.Covers(b), c)
		assert.False(t, b.Covers(a), c)
		assert.Empty(t, a.Attenuate(b).Specs(), c)
	}
}

func TestAttenuate(t *testing.T) {
	for _, c := range []struct{ a, b, want string }{
		{"fs:ro:/a", "fs:rw:/a/b", "fs:ro:/a/b"},
		{"fs:rw:/a/b|fs:ro:/a", "fs:rw:/a", "fs:rw:/a/b|fs:ro:/a"},
		{"fs:ro:/a/b|fs:ro:/a|fs:rw:/a", "fs:rw:/", "fs:rw:/a"},
		{
			"exec:allowlist:git,ls", "exec:allowlist:ls,cat|exec:argv-exact:git log",
			"exec:allowlist:ls|exec:argv-exact:git log",
		},
		{"net:connect:*:443", "net:connect:example.test", "net:connect:example.test:443"},
		{"net:listen:https://*", "net:listen:*:443", "net:listen:https://*:443"},
		{"import:prefix:a|pty:on", "import:prefix:a.b|ffi:on", "import:prefix:a.b"},
	} {
		a, b, want := parseList(c.a), parseList(c.b), parseList(c.want).Facets()
		assert.ElementsMatch(t, want, a.Attenuate(b).Facets(), c)
		assert.ElementsMatch(t, want, b.Attenuate(a).Facets(), c)
	}
}

func TestEqualIgnoresOrderAndRedundancy(t *testing.T) {
	assert.True(t, parseList("pty:on|fs:rw:/a").Equal(parseList("fs:ro:/a/b|fs:rw:/a|pty:on")))
}

func TestConstructionDropsOnlyExactDuplicates(t *testing.T) {
	want := []string{"fs:ro:/a/link", "pty:on", "fs:rw:/a"}
	g := parseList("fs:ro:/a/link|pty:on|fs:rw:/a|fs:ro:/a/link/")
	assert.Equal(t, want, g.Specs())
	assert.Equal(t, want, grant.New(slices.Concat(g.Facets(), g.Facets())...).Specs())
	assert.Equal(t, want, parseList("fs:ro:/a/link|pty:on").Union(parseList("fs:rw:/a|pty:on")).Specs())
}

func TestZeroValuesPermitNothing(t *testing.T) {
	var none grant.Facet
	assert.Empty(t, none.String())
	assert.Empty(t, grant.New(none).Facets())
	assert.Equal(t, []string{}, grant.Grant{}.Specs())
	for _, f := range grant.MustParse(canonicalSpecs...).Facets() {
		assert.False(t, none.Covers(f), f)
		assert.True(t, f.Covers(none), f)
		assert.False(t, grant.Grant{}.Covers(grant.New(f)), f)
	}
}

func TestGrantsAreImmutable(t *testing.T) {
	facets := parseList("exec:argv-exact:git status|exec:full").Facets()
	g := grant.New(facets...)
	clear(facets)
	clear(g.Facets())
	clear(g.Facets()[0].Argv())
	assert.Equal(t, []string{"exec:full"}, g.Attenuate(g).Specs())
	assert.Equal(t, []string{"exec:argv-exact:git status", "exec:full"}, g.Specs())
}

func TestSpecsFoldAllowlists(t *testing.T) {
	g := parseList("pty:on|exec:allowlist:b|ffi:on|exec:allowlist:a")
	assert.Equal(t, []string{"pty:on", "exec:allowlist:b,a", "ffi:on"}, g.Specs())

	nearlyFull := "exec:allowlist:" + strings.Repeat("x", 65536-len("exec:allowlist:,a"))
	g = grant.MustParse(nearlyFull, "exec:allowlist:a,b,c")
	assert.Equal(t, []string{nearlyFull + ",a", "exec:allowlist:b,c"}, g.Specs())
	assert.Equal(t, []string{nearlyFull, "exec:allowlist:ab"}, grant.MustParse(nearlyFull, "exec:allowlist:ab").Specs())
	assert.True(t, g.Equal(grant.MustParse(g.Specs()...)))
}

func BenchmarkLargestGrants(b *testing.B) {
	parents := grant.MustParse(numbered("fs:ro:/home/u/%d", 16384)...)
	children := grant.MustParse(numbered("fs:ro:/home/u/%d/src", 16384)...)
	b.Run("Covers", func(b *testing.B) {
		for b.Loop() {
			require.True(b, parents.Covers(children))
		}
	})
	b.Run("Attenuate", func(b *testing.B) {
		for b.Loop() {
			require.Len(b, parents.Attenuate(children).Facets(), 16384)
		}
	})
}
