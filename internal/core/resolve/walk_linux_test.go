package resolve

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
)

func canonicalTempDir(t *testing.T) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	return dir
}

// tangle is a random tree of directories, files and symlinks, with few names so that paths often meet them.
type tangle struct {
	*rand.Rand
	root string
}

func (g tangle) path() string {
	names := []string{"a", "b", "c", "a", "b", "c", "missing", ".", "..", ""}
	parts := []string{[]string{g.root, "/proc/self/root" + g.root, ".", "a", "b", "c"}[g.IntN(6)]}
	for range g.IntN(4) {
		parts = append(parts, names[g.IntN(len(names))])
	}
	return strings.Join(parts, "/")
}

func (g tangle) fill(t *testing.T, dir string, depth int) {
	t.Helper()
	for _, name := range []string{dir + "/a", dir + "/b", dir + "/c"} {
		switch kind := g.IntN(5); {
		case kind < 2 && depth > 0:
			require.NoError(t, os.Mkdir(name, 0o755))
			g.fill(t, name, depth-1)
		case kind < 3:
			require.NoError(t, os.WriteFile(name, nil, 0o644))
		default:
			require.NoError(t, os.Symlink(g.path(), name))
		}
	}
}

// assertAgreesWithKernel returns why the file is missing, or zero.
func assertAgreesWithKernel(t *testing.T, dirfd int, name string, flags Flags) unix.Errno {
	t.Helper()
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC}
	if flags&NoFollow != 0 {
		how.Flags |= unix.O_NOFOLLOW
	}
	var o Object
	require.NoError(t, View{TID: os.Getpid()}.Lookup(&o, dirfd, name, flags), name)
	defer o.Close()
	fd, err := unix.Openat2(dirfd, name, &how)
	if err != nil {
		require.Equal(t, err, o.Missing, "%s with flags %b", name, flags)
		require.Equal(t, -1, o.Handle())
		return o.Missing
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	require.NoError(t, unix.Fstat(fd, &st))
	canonical, err := procfs.OwnDescriptorPath(fd)
	require.NoError(t, err)
	got := []any{o.Exists(), o.Path, o.Stat().ID}
	require.Equal(t, []any{true, canonical, StatOf(&st).ID}, got, "%s with flags %b", name, flags)
	return 0
}

func openDescriptors(t *testing.T) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(entries)
}

func TestLookupAgreesWithTheKernel(t *testing.T) {
	outcomes := map[unix.Errno]int{}
	for seed := range uint64(40) {
		g := tangle{rand.New(rand.NewPCG(seed, 0)), canonicalTempDir(t)}
		g.fill(t, g.root, 3)
		dirfd, err := unix.Open(g.root, unix.O_PATH, 0)
		require.NoError(t, err)
		procfs.Status(os.Getpid()) // opens /proc for good
		before := openDescriptors(t)
		for range 50 {
			name := g.path()
			for _, flags := range []Flags{0, NoFollow, Exact, Exact | NoFollow} {
				outcomes[assertAgreesWithKernel(t, dirfd, name, flags)]++
			}
		}
		require.Equal(t, before, openDescriptors(t), "a handle has leaked")
		require.NoError(t, unix.Close(dirfd))
	}
	for _, errno := range []unix.Errno{0, unix.ENOENT, unix.ENOTDIR, unix.ELOOP} {
		assert.Greater(t, outcomes[errno], 100, "too few lookups ended in %v", errno)
	}
}

func TestLookupFollowsAsManySymlinksAsTheKernel(t *testing.T) {
	root := canonicalTempDir(t)
	require.NoError(t, os.WriteFile(root+"/0", nil, 0o644))
	for i := range maxSymlinks + 1 {
		require.NoError(t, os.Symlink(fmt.Sprint(i), fmt.Sprint(root, "/", i+1)))
	}
	assert.Zero(t, assertAgreesWithKernel(t, unix.AT_FDCWD, fmt.Sprint(root, "/", maxSymlinks), 0))
	assert.Equal(t, unix.ELOOP, assertAgreesWithKernel(t, unix.AT_FDCWD, fmt.Sprint(root, "/", maxSymlinks+1), 0))
}

func TestMissingPathIsNotCleanedAsText(t *testing.T) {
	root := canonicalTempDir(t)
	o, err := Find(root + "/missing/../granted")
	require.NoError(t, err)
	assert.Equal(t, root+"/missing", o.Path)
	assert.True(t, o.CutShort)
}
