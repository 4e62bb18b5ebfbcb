package output

import (
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/test/jobtest"
)

func TestCopyFollowsNoSymlink(t *testing.T) {
	top := jobtest.Tree(t, "from/dir/file from/file to/own/ decoy/file")
	from, to := top+"/from", top+"/to"
	for link, target := range map[string]string{
		from + "/link": top + "/decoy", to + "/dir": "own", to + "/file": "own/file",
	} {
		require.NoError(t, os.Symlink(target, link))
	}
	for _, name := range []string{"link", "link/file", "dir", "dir/file", "file", "../decoy", "."} {
		result := Copy(from, to, name, new(Record))
		assert.False(t, result.HasArrived, name)
		assert.Len(t, result.Left, 1, name)
	}
	assert.NoFileExists(t, to+"/own/file")
	assert.NoDirExists(t, to+"/link")
}

func TestCopyKeepsHolesAndDropsSetIDBits(t *testing.T) {
	top := jobtest.Tree(t, "from/ to/")
	file, err := os.Create(top + "/from/big")
	require.NoError(t, err)
	defer file.Close()
	const size = 1 << 36
	_, err = file.WriteAt([]byte("data"), size/2)
	require.NoError(t, err)
	require.NoError(t, file.Truncate(size))
	require.NoError(t, file.Chmod(0o700|fs.ModeSetuid|fs.ModeSetgid))

	assert.Equal(t, Result{HasArrived: true}, Copy(top+"/from", top+"/to", "big", new(Record)))
	copied, err := os.Open(top + "/to/big")
	require.NoError(t, err)
	defer copied.Close()
	info, err := copied.Stat()
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o700), info.Mode())
	assert.EqualValues(t, size, info.Size())
	assert.Less(t, info.Sys().(*syscall.Stat_t).Blocks, int64(1<<16))
	data := make([]byte, 4)
	_, err = copied.ReadAt(data, size/2)
	require.NoError(t, err)
	assert.Equal(t, "data", string(data))
}
