package profile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/resolve"
)

func TestNothingIsLookedUpAfterAFault(t *testing.T) {
	text := "version = 1\nhide = ['${unknown}']\nprivate = ['/a']\nprobes = ['read /b']"
	source, err := newSource("p", "", []byte(text))
	require.NoError(t, err)
	dir := t.TempDir()
	set := &Set{host: newHost(Run{Dir: dir, Project: dir})}
	assert.ErrorContains(t, set.add(source), ":2: unknown variable")
	assert.Empty(t, set.Settings)
	assert.Empty(t, set.Probes)
}

func TestLockfilesAreReadOnceEachAndOnlyNearby(t *testing.T) {
	base := resolve.Canonical(t.TempDir())
	root := base + "/root"
	wanted := []string{".", "build", "a", "a/b", "a/b/c", "a/b/c/d/e"}
	for _, dir := range append([]string{"../other", "x/y/z", "node_modules", ".hidden"}, wanted...) {
		require.NoError(t, os.MkdirAll(filepath.Join(root, dir), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, dir, "pnpm-lock.yaml"), []byte(dir+"\n"), 0o600))
	}
	require.NoError(t, os.Symlink("../other", root+"/linked"))
	require.NoError(t, os.Symlink(base+"/other/pnpm-lock.yaml", root+"/x/pnpm-lock.yaml"))
	h := &host{Run: Run{Project: root + "/a/b/c"}, root: root}
	assert.ElementsMatch(t, wanted, strings.Fields(string(h.pnpmLockfiles())))
}
