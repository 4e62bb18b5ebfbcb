package guard

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/lib/pattern"
)

func protecting(t *testing.T, dir, text string) *Set {
	place := Place{Dir: dir, Home: "/home/u", Granted: []string{"/"}}
	s, err := New([]pattern.Rule{{Kind: pattern.Protect, Pattern: text}}, place)
	require.NoError(t, err, text)
	return s
}

func TestEscapedPathMatchesOnlyItself(t *testing.T) {
	pieces := append(strings.Fields(`* ** ? [ ] [a] [[: {a,b} } \ ! # ~ é a`), " ", "\n", "\xff")
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var name string
		for range 1 + random.IntN(4) {
			name += pieces[random.IntN(len(pieces))]
		}
		s := protecting(t, "/app", pattern.Escape("/top/"+name+"/file"))
		require.True(t, s.Covers("/top/"+name+"/file", true), name)
		require.False(t, s.Covers("/top/b/file", true), name)
		require.False(t, s.Covers("/top/"+name+"b/file", true), name)
	}
}

func TestPatternMeansTheSameFromAnywhere(t *testing.T) {
	const dir = "/work/a[1]*"
	paths := []string{dir + "/key", dir + "/sub/key", "/work/key", "/work/a1/key", "/home/u/key", "/else/key", "/key"}
	for text := range strings.FieldsSeq("key ./key sub/k* ../key . .. sub/ /key ~ ~/k?y **/key") {
		here := protecting(t, dir, text)
		elsewhere := Place{Dir: "/else", Home: "/else", Granted: []string{"/"}}
		there, err := New([]pattern.Rule{{Kind: pattern.Protect, Pattern: here.fromAnywhere(text)}}, elsewhere)
		require.NoError(t, err)
		covered := 0
		for _, name := range paths {
			assert.Equal(t, here.Covers(name, true), there.Covers(name, true), "%s, %s", text, name)
			if here.Covers(name, true) {
				covered++
			}
		}
		assert.Positive(t, covered, text)
	}
}

func TestRulesAreBounded(t *testing.T) {
	_, err := New(make([]pattern.Rule, pattern.MaxRules+1), Place{})
	require.ErrorContains(t, err, "may have 16384 guards")
	for text, cause := range map[string]string{
		strings.Repeat("a", 4097): "4096 bytes", "a\x00": "NUL", " ": "empty",
		`a\`: "nothing after it", "[[:alpha:]]": "named classes", "~/a": "HOME is not set",
	} {
		_, err := New([]pattern.Rule{{Kind: pattern.Hide, Pattern: text}}, Place{Dir: "/app"})
		assert.ErrorContains(t, err, cause)
	}
}

func TestNegatedPatternLiftsOnlyWhatItsOwnListProtectsAboveIt(t *testing.T) {
	var rules []pattern.Rule
	for _, text := range []string{"tool/*", "!tool/data/", "!tool/*.log", "tool/data/bin", "*.pem"} {
		rules = append(rules, pattern.Rule{Kind: pattern.Protect, Pattern: text, List: 1})
	}
	rules = append(rules, pattern.Rule{Kind: pattern.Protect, Pattern: "tool/kept.log", List: 2})
	s, err := New(rules, Place{Dir: "/app"})
	require.NoError(t, err)
	for name, isProtected := range map[string]bool{
		"tool": false, "tool/settings": true, "tool/deep/a.log": true, "tool/a.log": false, "tool/kept.log": true,
		"tool/data": true, "tool/data/a": false, "tool/data/bin/a": true, "tool/data/a.pem": true,
	} {
		assert.Equal(t, isProtected, s.Covers("/app/"+name, true), name)
	}
	assert.Equal(t, "!/app/tool/data/", s.fromAnywhere("!tool/data/"))
}
