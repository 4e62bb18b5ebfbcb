package policy

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
)

// enterTree makes these empty files in a new working directory, and returns its path.
func enterTree(t *testing.T, files ...string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	t.Chdir(root)
	for _, file := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		require.NoError(t, os.WriteFile(file, nil, 0o644))
	}
	return root
}

func wishesFor(t *testing.T, specs ...string) (wishes []Wish) {
	t.Helper()
	for _, spec := range specs {
		facets, err := grant.ParseSpec(spec)
		require.NoError(t, err)
		wishes = append(wishes, Wish{Entry: Entry{Facet: facets[0]}})
	}
	return wishes
}

func anchorSpecs(t *testing.T, parent *Policy, specs ...string) (*Policy, []Wish) {
	t.Helper()
	p, dropped, err := Anchor(wishesFor(t, specs...), DenyLinks, resolve.Find, parent)
	require.NoError(t, err)
	return p, dropped
}

func reachOf(p *Policy, canonical string) string {
	switch reach := p.Reach(canonical); {
	case reach.Allows(WriteAccess):
		return "rw"
	case reach.Allows(ReadAccess):
		return "ro"
	case reach.Visible():
		return "ancestor"
	}
	return "hidden"
}

func TestReachGoesByWholeComponents(t *testing.T) {
	root := enterTree(t, "a/b/out/x", "a/b/out/locked/x", "a/bc/x", "a/file")
	p, _ := anchorSpecs(t, nil, "fs:ro:"+root+"/a/b", "fs:rw:"+root+"/a/b/out",
		"fs:ro:"+root+"/a/b/out/locked", "fs:rw:"+root+"/a/file")
	for name, want := range map[string]string{
		"": "ancestor", "/a": "ancestor", "/other": "hidden",
		"/a/b": "ro", "/a/b/missing/deep": "ro", "/a/bc": "hidden", "/a/bc/x": "hidden",
		"/a/b/out": "rw", "/a/b/out/locked/x": "rw", "/a/b/outer": "ro",
		"/a/file": "rw", "/a/file/x": "hidden", "/a/file2": "hidden",
	} {
		assert.Equal(t, want, reachOf(p, root+name), name)
	}
	assert.Equal(t, "hidden", reachOf(p, "pipe:[1]"))
	assert.Equal(t, "hidden", reachOf(p, root[1:]+"/a/b"))
}

func TestOnlyAnOptionalPathMayBeMissing(t *testing.T) {
	wishes := wishesFor(t, "fs:ro:"+enterTree(t)+"/missing")
	_, _, err := Anchor(wishes, DenyLinks, resolve.Find, nil)
	require.ErrorContains(t, err, "does not exist")
	wishes[0].Optional = true
	p, _, err := Anchor(wishes, DenyLinks, resolve.Find, nil)
	require.NoError(t, err)
	assert.Empty(t, p.Roots)
}

func TestChildIsAnchoredBeforeItIsAttenuated(t *testing.T) {
	root := enterTree(t, "app/src/x", "docs/x", "keys/x")
	require.NoError(t, os.Symlink("../keys", "app/out"))
	require.NoError(t, os.Symlink("src", "app/in"))
	require.NoError(t, os.Symlink("../keys/../app", "app/detour"))
	parent, _ := anchorSpecs(t, nil, "fs:rw:"+root+"/app", "fs:ro:"+root+"/docs")
	for asked, want := range map[string]struct {
		src, docs string
		dropped   int
	}{
		"/app/in":     {"rw", "hidden", 0},
		"/app/out":    {"hidden", "hidden", 1},
		"/missing":    {"hidden", "hidden", 1}, // no error: that would show what exists
		"/docs":       {"hidden", "ro", 1},
		"/app/detour": {"hidden", "hidden", 1},
		"":            {"rw", "ro", 1},
	} {
		child, dropped := anchorSpecs(t, parent, "fs:rw:"+root+asked)
		assert.Equal(t, want.src, reachOf(child, root+"/app/src"), asked)
		assert.Equal(t, want.docs, reachOf(child, root+"/docs"), asked)
		assert.Equal(t, "hidden", reachOf(child, root+"/keys"), asked)
		assert.Len(t, dropped, want.dropped, asked)
	}
}

func isLinkedOutside(t *testing.T, p *Policy, name string, access Access) bool {
	t.Helper()
	o, err := resolve.Find(name)
	require.NoError(t, err)
	defer o.Close()
	require.True(t, o.Exists())
	return p.LinkedOutside(o, access)
}

func TestEveryNameOfAFileMustBeGranted(t *testing.T) {
	root := enterTree(t, "app/file", "app/sub/x", "docs/x", "keys/x")
	p, _ := anchorSpecs(t, nil, "fs:rw:"+root+"/app", "fs:rw:"+root+"/app/sub", "fs:ro:"+root+"/docs")
	expect := func(read, write bool, change error) {
		t.Helper()
		require.NoError(t, change)
		assert.Equal(t, read, !isLinkedOutside(t, p, root+"/app/file", ReadAccess), "read")
		assert.Equal(t, write, !isLinkedOutside(t, p, root+"/app/file", WriteAccess), "write")
	}
	link := func(name string) error {
		st, _ := resolve.Lstat("app/file")
		p.NoteName(st.ID, root+"/"+name)
		return os.Link("app/file", name)
	}
	expect(true, true, os.Link("app/file", "app/sub/second"))
	expect(true, true, os.Rename("app/sub", "app/moved"))
	expect(true, false, link("docs/third"))
	expect(false, false, link("keys/fourth"))
	expect(true, false, os.Chmod("app/file", 0o444))
	expect(false, false, os.Chmod("app/file", 0o644))
	p.Hardlinks = ReadLinks
	expect(true, false, nil)
	p.Hardlinks = AllowLinks
	expect(true, true, nil)
}

func TestHintsDoNotStandInForNames(t *testing.T) {
	root := enterTree(t, "app/other", "keys/secret")
	require.NoError(t, os.Link("keys/secret", "app/alias"))
	require.NoError(t, os.Symlink(".", "app/again"))
	p, _ := anchorSpecs(t, nil, "fs:rw:"+root+"/app")
	st, err := resolve.Lstat(root + "/app/alias")
	require.NoError(t, err)
	p.NoteName(st.ID, root+"/app/other", root+"/app/missing", root+"/app/again/alias", root+"/app/ALIAS")
	assert.True(t, isLinkedOutside(t, p, root+"/app/alias", ReadAccess))
}

func TestChildMayNameAnAddressOfItsParentsHost(t *testing.T) {
	parent, _ := anchorSpecs(t, nil, "net:connect:localhost:80", "net:listen:0.0.0.0")
	for spec, kept := range map[string]bool{
		"net:connect:127.0.0.1:80": true, "net:connect:[::1]:80": true, "net:listen:[::]:80": true,
		"net:connect:127.0.0.2:80": false, "net:connect:127.0.0.1:81": false, "net:listen:127.0.0.1:80": false,
	} {
		child, dropped := anchorSpecs(t, parent, spec)
		assert.Equal(t, kept, slices.Equal(child.Grant.Specs(), []string{spec}), spec)
		assert.Equal(t, kept, dropped == nil, spec)
	}
}

func TestNarrowestNetFacetIsTheOneNamed(t *testing.T) {
	p, _ := anchorSpecs(t, nil, "net:connect:*:443", "net:connect:localhost",
		"net:connect:localhost:443", "net:connect:a.test")
	for to, want := range map[grant.Endpoint]string{
		{Host: "127.0.0.1", Port: 443}: "net:connect:localhost:443", {Host: "::1", Port: 80}: "net:connect:localhost",
		{Host: "b.test", Port: 443}: "net:connect:*:443", {Host: "a.test"}: "net:connect:a.test",
		{Host: "b.test"}: "", {Host: "*"}: "", {}: "", {Host: "not a host", Port: 443}: "",
	} {
		facet, allowed := p.AllowsNet(grant.Connect, to)
		assert.Equal(t, want, facet.String(), "%v", to)
		assert.Equal(t, want != "", allowed, "%v", to)
	}
}
