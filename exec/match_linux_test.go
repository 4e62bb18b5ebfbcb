package exec

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// A tree has the directories first and second on its PATH.
type tree struct {
	*testing.T
	Search
}

func newTree(t *testing.T) tree {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	return tree{t, Search{Path: ".:" + dir + "/first:" + dir + "/second", Dir: dir, Find: resolve.Find}}
}

func (t tree) write(name, text string, mode os.FileMode) string {
	path := t.Dir + "/" + name
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), mode))
	return path
}

func (t tree) program(name string) string { return t.write(name, "binary", 0o755) }

func (t tree) find(path string) *resolve.Object {
	o, err := resolve.Find(path)
	require.NoError(t, err)
	t.Cleanup(o.Close)
	return o
}

func (t tree) rules(specs ...string) *Rules {
	g := grant.MustParse(specs...)
	var wishes []policy.Wish
	for _, facet := range g.Facets() {
		wishes = append(wishes, policy.Wish{Entry: policy.Entry{Facet: facet}})
	}
	p, _, err := policy.Anchor(wishes, "", resolve.Find, nil)
	require.NoError(t, err)
	pins, err := PinEntries(g, t.Search, nil)
	require.NoError(t, err)
	return NewRules(p, pins)
}

func TestPinSearchesAsAShellDoes(t *testing.T) {
	d := newTree(t)
	t.Chdir(d.Dir)
	d.program("tool") // in the relative directory of PATH
	d.write("first/tool", "not executable", 0o644)
	target := d.program("second/target")
	require.NoError(t, os.Symlink("target", d.Dir+"/second/tool"))

	for name, want := range map[string]Pin{
		"tool":      {Found: d.Dir + "/second/tool", File: target},
		"./tool":    {Found: d.Dir + "/./tool", File: d.Dir + "/tool"},
		"out/later": {Found: d.Dir + "/out/later"},
	} {
		pin, found := d.Pin(name)
		want.Entry = name
		assert.True(t, found, name)
		assert.Equal(t, want, pin)
	}
	_, err := PinEntries(grant.MustParse("exec:allowlist:absent"), d.Search, nil)
	assert.ErrorContains(t, err, "not on PATH")
}

func TestChildKeepsItsParentsPins(t *testing.T) {
	d := newTree(t)
	original := d.program("second/tool")
	parent := d.rules("exec:allowlist:tool").Pins()
	d.program("first/tool")
	child, err := PinEntries(grant.MustParse("exec:argv-exact:tool status"), d.Search, parent)
	require.NoError(t, err)
	assert.Equal(t, original, child.All()["tool"].File)
}

func TestAdmitAndSuggest(t *testing.T) {
	d := newTree(t)
	tool, shadowed, exact := d.program("first/tool"), d.program("second/tool"), d.program("first/exact")
	rules := d.rules("exec:allowlist:tool", "exec:argv-exact:exact status")
	for _, c := range []struct {
		file               string
		argv               []string
		admits, suggestion string
	}{
		{file: tool, argv: []string{"tool", "anything"}, admits: "exec:allowlist:tool"},
		{file: exact, argv: []string{"exact", "status"}, admits: "exec:argv-exact:exact status"},
		{file: exact, argv: []string{"exact", "push"}, suggestion: "exec:argv-exact:exact push"},
		{file: tool, argv: []string{tool}, suggestion: "exec:allowlist:" + tool},
		{file: shadowed, argv: []string{"tool"}, suggestion: "exec:full"},
		{file: exact, argv: []string{"tool"}, suggestion: "exec:full"},
		{file: tool, suggestion: "exec:full"},
	} {
		file := d.find(c.file)
		spec, err := rules.Admit(file, c.argv, false)
		assert.Equal(t, c.admits, spec, "%+v", c)
		assert.Equal(t, c.admits == "", err != nil, "%+v", c)
		if err != nil {
			suggestion, _ := rules.Suggest(file, c.argv)
			assert.Equal(t, c.suggestion, suggestion)
			_, err = d.rules(suggestion).Admit(file, c.argv, false)
			assert.NoError(t, err, suggestion)
		}
	}
}

func TestSuggestionAdmitsAnOddName(t *testing.T) {
	d := newTree(t)
	for _, name := range []string{"a,b", "a:b", "a b", " a", "a ", "it's", "a*", "a\nb", "#a"} {
		file, argv := d.find(d.program("first/"+name)), []string{name, "x y"}
		suggestion, _ := d.rules().Suggest(file, argv)
		_, err := d.rules(suggestion).Admit(file, argv, false)
		assert.NoError(t, err, "%q", suggestion)
	}
}

func TestPredictFollowsInterpreters(t *testing.T) {
	d := newTree(t)
	loader := d.program("loader")
	binary := d.write("binary", string(elfHead(t, loader)), 0o755)
	inner := d.write("inner", "#!"+binary+" -a -b\n", 0o755)
	outer := d.write("outer", "#!"+inner+"\n", 0o755)

	image := Predict(d.find(outer), []string{"any", "argument"}, resolve.Find)
	defer image.Close()
	assert.True(t, image.Script)
	assert.Equal(t, binary, image.Program.Path)
	assert.Equal(t, []string{binary, "-a -b", inner, outer, "argument"}, image.Argv)
	require.Len(t, image.Loaded, 3)
	assert.Equal(t, loader, image.Loaded[2].Path)

	endless := Predict(d.find(d.write("loop", "#!"+d.Dir+"/loop\n", 0o755)), nil, resolve.Find)
	defer endless.Close()
	assert.Len(t, endless.Loaded, maxInterpreters)
}
