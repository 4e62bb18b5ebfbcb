package guard

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

func TestWatchedFileIsKnownUntilItsNumberIsFree(t *testing.T) {
	dir := resolve.Canonical(t.TempDir())
	var w watched
	defer w.close()
	require.NoError(t, os.WriteFile(dir+"/file", nil, 0o600))
	require.NoError(t, os.Mkdir(dir+"/dir", 0o700))
	require.NoError(t, os.Symlink(dir, dir+"/link"))
	for _, name := range []string{dir + "/file", dir + "/dir", dir + "/link"} {
		handle, err := resolve.Pin(name)
		require.NoError(t, err)
		st, err := resolve.Fstat(handle)
		require.NoError(t, err)
		require.True(t, w.add(handle, st.ID), name)
		require.NoError(t, unix.Close(handle))

		require.NoError(t, os.Rename(name, name+".moved"))
		assert.True(t, w.has(st.ID), name)
		require.NoError(t, os.Remove(name+".moved"))
		assert.False(t, w.has(st.ID), name)
	}
}
