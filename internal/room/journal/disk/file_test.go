package disk

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/resolve"
)

// sparse makes a file of some size that has an "x" at each offset, and holes elsewhere.
func sparse(t *testing.T, size int64, offsets ...int64) string {
	name := resolve.Canonical(t.TempDir()) + "/file"
	file, err := os.Create(name)
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, file.Truncate(size))
	for _, at := range offsets {
		_, err := file.WriteAt([]byte("x"), at)
		require.NoError(t, err)
	}
	return name
}

// Stored copies are named by these sums, so a change here makes every journal look damaged.
func TestSumIsPinned(t *testing.T) {
	for want, name := range map[Sum]string{
		"af5570f5a1810b7af78caf4bc70a660f0df51e42baf91d4de5b2328de0e83dfc": sparse(t, 0),
		"a7f83ea527316b43c5a23208cb10300726911dc0be74cb272f17ab3eb4806e93": sparse(t, 1, 0),
		"9183ae06e6731fb07d286f8c8c5f7f891d226361794d17765ac04f49223eeb14": sparse(t, 3*blockSize+5, 7, 3*blockSize),
	} {
		assert.Equal(t, want, SumOf(name))
	}
}

func TestSumAndCopyGoByContentsAndNotByHoles(t *testing.T) {
	seen := map[Sum]bool{}
	for _, shape := range [][]int64{
		{0}, {1}, {1, 0}, {blockSize - 1}, {blockSize}, {blockSize + 1}, {blockSize - 1, blockSize - 2},
		{blockSize, blockSize - 1}, {blockSize + 1, blockSize - 1}, {blockSize + 1, blockSize},
		{4 * blockSize, 0}, {4 * blockSize, blockSize}, {4 * blockSize, 2*blockSize + 9000},
		{4 * blockSize, blockSize - 1, 3 * blockSize},
	} {
		holed, dense, copied := sparse(t, shape[0], shape[1:]...), sparse(t, 0), sparse(t, 0)
		data, err := os.ReadFile(holed)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(dense, data, 0o600))
		sum := SumOf(holed)
		assert.Equal(t, sum, SumOf(dense), shape)
		assert.False(t, seen[sum], "%v has the sum of other contents", shape)
		assert.True(t, HaveSameContents(holed, dense), shape)
		seen[sum] = true

		assert.Equal(t, sum, copyFile(t, holed, copied), shape)
		got, err := os.ReadFile(copied)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(data, got), shape)
	}
}

func copyFile(t *testing.T, source, target string) Sum {
	from, s, err := Open(source)
	require.NoError(t, err)
	defer from.Close()
	to, _, err := OpenToWrite(target)
	require.NoError(t, err)
	defer to.Close()
	sum, err := from.CopyTo(t.Context(), to, &s)
	require.NoError(t, err)
	return sum
}

// A terabyte is more than the test could read or write before its timeout.
func TestHolesAreNeitherReadNorCopied(t *testing.T) {
	const size = 1 << 40
	source, target := sparse(t, size, 0, size/2), sparse(t, 0)
	assert.Equal(t, SumOf(source), copyFile(t, source, target))
	s, err := Look(target)
	require.NoError(t, err)
	assert.EqualValues(t, size, s.Size)
	assert.Less(t, s.Used, int64(size>>10))
}

func TestOpenReadsAFileWithNoRightsAndFollowsNoSymlink(t *testing.T) {
	name := sparse(t, 1, 0)
	want := SumOf(name)
	require.NoError(t, os.Chmod(name, 0))
	assert.Equal(t, want, SumOf(name))
	s, err := Look(name)
	require.NoError(t, err)
	assert.Zero(t, s.Mode&0o777)

	dir := resolve.Dir(name)
	require.NoError(t, os.Symlink(name, dir+"/last"))
	require.NoError(t, os.Symlink(dir, dir+"/ancestor"))
	assert.Empty(t, SumOf(dir+"/last"))
	assert.Empty(t, SumOf(dir+"/ancestor/file"))
	s, err = Look(dir + "/ancestor/file")
	require.NoError(t, err)
	assert.False(t, s.Exists())
}
