package byname

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func plant(t *testing.T) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(root+"/a/b", 0o755))
	require.NoError(t, os.WriteFile(root+"/a/File", nil, 0o644))
	for link, target := range map[string]string{
		"deep": "a/b", "a/up": "..", "a/b/whole": root + "/a/File",
		"loop": "loop", "dangling": "a/absent", "top": "/",
	} {
		require.NoError(t, os.Symlink(target, root+"/"+link))
	}
	return root
}

func TestFindAgreesWithTheKernel(t *testing.T) {
	root, random := plant(t), rand.New(rand.NewPCG(1, 2))
	steps := []string{"a", "a", "b", "File", "deep", "up", "whole", "loop", "dangling", "top", "..", ".", ""}
	found := 0
	for range 3000 {
		name := "."
		for range 1 + random.IntN(4) {
			name += "/" + steps[random.IntN(len(steps))]
		}
		for follow, stat := range map[bool]func(string, *unix.Stat_t) error{true: unix.Stat, false: unix.Lstat} {
			o, err := Find(name, root, follow, func(name string, _ *unix.Stat_t) string { return name })
			require.NoError(t, err, name)
			var st unix.Stat_t
			if err := stat(root+"/"+name, &st); err != nil {
				require.Equal(t, err, o.Missing, name)
				continue
			}
			found++
			require.Equal(t, st.Ino, o.Stat.Ino, name)
			require.True(t, Names(o.Path, &st), name)
		}
	}
	assert.Greater(t, found, 500)
}

func TestFindResolvesTheExistingPartOfAMissingPath(t *testing.T) {
	root := plant(t)
	for name, want := range map[string]string{
		"deep/new": "/a/b/new", "deep/new/more": "/a/b/new/more", "dangling": "/a/absent",
		"deep/new/../../File": "/a/b/new",
	} {
		o, err := Find(name, root, true, SpellByListing)
		require.NoError(t, err)
		assert.Equal(t, root+want, o.Path, name)
		assert.Equal(t, unix.ENOENT, o.Missing, name)
		assert.Equal(t, strings.Count(name, "/") > 1, o.CutShort, name)
		assert.Len(t, o.Symlinks, 1, name)
	}
}

func TestSpellingFollowsIdentity(t *testing.T) {
	dir := plant(t) + "/a"
	spell := func(typed, file string) string {
		var st unix.Stat_t
		require.NoError(t, unix.Lstat(dir+file, &st))
		return strings.TrimPrefix(SpellByListing(dir+typed, &st), dir)
	}
	assert.Equal(t, "/File", spell("/FILE", "/File"))
	assert.Equal(t, "/FILE", spell("/FILE", "/.."), "a namesake that is another file")
	require.NoError(t, os.Link(dir+"/File", dir+"/Another"))
	assert.Equal(t, "/File", spell("/file", "/File"))
	assert.Equal(t, "/Another", spell("/another", "/File"))
}
