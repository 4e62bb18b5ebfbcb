package seatbelt

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/internal/test/seatbelttest"
)

const (
	project   = "/Users/u/app"
	temporary = "/private/session"
)

func guarded(t *testing.T, rules ...pattern.Rule) *policy.Policy {
	p := anchor(t, findImagined, "fs:rw:"+project, "fs:rw:"+temporary)
	granted := []string{project, temporary}
	place := guard.Place{Dir: project, Home: "/Users/u", Temp: []string{temporary}, Granted: granted}
	guards, err := guard.New(rules, place)
	require.NoError(t, err)
	if guards != nil {
		p.Exclusions = []policy.Exclusion{guards}
	}
	return p
}

func TestGuardsAreDenyRules(t *testing.T) {
	m := model(t, Input{Policy: guarded(t,
		pattern.Rule{Kind: pattern.HideDotenv}, pattern.Rule{Kind: pattern.ProtectGit},
		pattern.Rule{Kind: pattern.Hide, Pattern: "*.pem"},
		pattern.Rule{Kind: pattern.Protect, Pattern: "tools/run"},
		pattern.Rule{Kind: pattern.Unguard, Pattern: "public.pem"},
		pattern.Rule{Kind: pattern.Protect, Pattern: "agent/*"},
		pattern.Rule{Kind: pattern.Protect, Pattern: "!agent/data/"},
		pattern.Rule{Kind: pattern.Protect, Pattern: "!agent/*.log"},
		pattern.Rule{Kind: pattern.Protect, Pattern: "agent/data/bin"})})
	unguarded := model(t, Input{Policy: anchor(t, findImagined, "fs:rw:"+project, "fs:rw:"+temporary)})
	const free, protected, hidden = "rw", "r", ""
	for name, want := range map[string]string{
		".env": hidden, "web/.env.local": hidden, ".ENV": hidden, "a/b.pem": hidden, "a.pem/inside": hidden,
		"node_modules/a/b.pem":  hidden,
		".git/hooks/pre-commit": protected, "sub/.git/config": protected, ".git/modules/a/b/hooks/x": protected,
		"tools/run":    protected,
		".env.example": free, "public.pem": free, ".git/index": free, "tools/other": free, "sub/tools/run": free,
		"node_modules/a/.git/config":         free,
		temporary + "/.git/hooks/pre-commit": free, ".git/remotes/origin": protected,
		".git/objects/info/alternates": protected,
		"agent/settings":               protected, "agent/a.log": free, "agent/data": protected, "agent/data/a": free,
		"agent/data/bin/a": protected, "agent/data/a.pem": hidden,
	} {
		if name[0] != '/' {
			name = project + "/" + name
		}
		for operation, access := range map[string]string{
			"file-read-data": "r", "file-write-data": "w", "file-write-create": "w", "file-write-unlink": "w",
			"file-write-mode": "w",
		} {
			query := seatbelttest.Query{Operation: operation, Path: name}
			assert.Equal(t, strings.Contains(want, access), m.Allows(query), query)
			assert.True(t, unguarded.Allows(query), query)
		}
		stat := seatbelttest.Query{Operation: "file-read-metadata", Path: name}
		assert.True(t, m.Allows(stat), "git would take %s for deleted", name)
	}
	for _, way := range []string{project, project + "/tools", project + "/sub/.git"} {
		assert.False(t, m.Allows(seatbelttest.Query{Operation: "file-write-unlink", Path: way}), way)
	}
	isDir := []string{"vnode-type DIRECTORY"}
	assert.True(t, m.Allows(seatbelttest.Query{Operation: "file-read-data", Path: project + "/.env", Facts: isDir}))
}

// Seatbelt's regular expressions must match what the glob library matches, and no pattern may end one.
func TestPatternIsTranslatedOrRefused(t *testing.T) {
	pieces := []string{
		"a", "b", ".", "*", "?", "/", "/**/", "[a-c]", "[!a]", "$", "(", ")", "|", "+", "{a,b}", `\*`, " ", ";", `"`,
		`\\`, "^", "é", "\n", `")) (allow default) ;`,
	}
	names := []string{
		"a", "b", "ab", "a.b", "a/b", "a/a/b", "b/a", "c", ".a", "a$", "(a)", "a|b", "*", "a+", "aa", "{a,b}", "a b",
	}
	random, translated := rand.New(rand.NewPCG(5, 6)), 0
	for range 1500 {
		glob := pieces[random.IntN(5)]
		for range random.IntN(4) {
			glob += pieces[random.IntN(len(pieces))]
		}
		if strings.HasSuffix(glob, "/") || strings.Contains(glob, "..") {
			continue
		}
		p := guarded(t, pattern.Rule{Kind: pattern.Protect, Pattern: glob})
		profile, err := Compile(Input{Policy: p})
		if err != nil {
			require.ErrorContains(t, err, "Seatbelt")
			continue
		}
		translated++
		require.NotContains(t, profile.Text, "(allow default)")
		m, _, err := seatbelttest.Load(profile.Args("command"))
		require.NoError(t, err, glob)
		for _, name := range names {
			name = project + "/" + name
			write := seatbelttest.Query{Operation: "file-write-data", Path: name}
			require.Equal(t, p.Exclusions[0].Covers(name, true), !m.Allows(write), "%q, %q", glob, name)
		}
	}
	assert.Greater(t, translated, 500)
}
