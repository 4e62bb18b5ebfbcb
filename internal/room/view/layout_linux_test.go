package view

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// fixture is a scratch tree with a grant. Its "home" is a private directory, whose contents are in "state/home".
type fixture struct {
	root    string
	policy  *policy.Policy
	private []policy.Mapping
	layout  layout
}

func newFixture(t *testing.T) *fixture {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for dir := range strings.FieldsSeq("work/sub docs/out home/tools state/home other") {
		require.NoError(t, os.MkdirAll(root+"/"+dir, 0o755))
	}
	for file := range strings.FieldsSeq("notes home/settings other/decoy") {
		require.NoError(t, os.WriteFile(root+"/"+file, []byte("text"), 0o644))
	}
	var specs []string
	const facets = "rw:work ro:work/sub ro:docs rw:docs/out ro:notes ro:home/tools ro:home/settings rw:state/home"
	for facet := range strings.FieldsSeq(facets) {
		specs = append(specs, "fs:"+strings.Replace(facet, ":", ":"+root+"/", 1))
	}
	wishes := policy.WishesFor(grant.MustParse(specs...).Facets(), policy.RoleUser, "", false)
	p, _, err := policy.Anchor(wishes, policy.DenyLinks, resolve.Find, nil)
	require.NoError(t, err)
	shown := func() []string { return []string{root + "/home/tools", root + "/home/settings"} }
	private := []policy.Mapping{{Dir: root + "/home", Target: root + "/state/home", Lasts: true, Shown: shown}}
	return &fixture{root, p, private, arrange(p, private)}
}

func TestLayoutHasOnlyTheMountsThatAreNeeded(t *testing.T) {
	f := newFixture(t)
	var order []string
	kinds := map[string]kind{}
	for _, m := range f.layout.inOrder() {
		if name, isInTree := strings.CutPrefix(m.At, f.root+"/"); isInTree {
			order, kinds[name] = append(order, name), m.kind
		}
	}
	assert.Equal(t, map[string]kind{
		"work": bind, "docs": bind, "notes": bind, "home": target, "home/tools": bind, "home/settings": bind,
	}, kinds)
	assert.IsIncreasing(t, order, "a mount must come after the mount that it lies in")
	assert.True(t, f.layout[f.root+"/home/tools"].ReadOnly, "the private directory's rule would let it be written")
}

func TestPathsOfTheViewMapToTheHost(t *testing.T) {
	f := newFixture(t)
	for inView, onHost := range map[string]string{
		"/home": "/state/home", "/home/a/b": "/state/home/a/b", "/home/tools/a": "/home/tools/a",
		"/homework": "/homework", "/work/a": "/work/a",
	} {
		assert.Equal(t, f.root+onHost, f.layout.hostPath(f.root+inView))
	}
	assert.Nil(t, f.layout.holder(f.root+"/other/decoy"))
	assert.True(t, f.layout.hasBeneath(f.root+"/home"))
	assert.False(t, f.layout.hasBeneath(f.root+"/work"))
}

func TestLayerCoversTheMountsBeneathIt(t *testing.T) {
	f := newFixture(t)
	added := layout{}.add(bind, f.root+"/home", f.root+"/home")
	require.False(t, f.layout.shows(added))
	after := f.layout.with(layer{added})
	assert.Same(t, added, after.holder(f.root+"/home/tools"))
	assert.NotSame(t, added, f.layout.holder(f.root+"/home"), "the earlier layout was changed")
}
