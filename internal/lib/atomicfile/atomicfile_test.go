package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// rootWithFile returns a directory whose only entry is "file", which says "old".
func rootWithFile(t *testing.T) *os.Root {
	dir, err := os.OpenRoot(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { dir.Close() })
	require.NoError(t, dir.WriteFile("file", []byte("old"), 0o644))
	return dir
}

// files returns the text of every file in a tree, so that a leftover temporary file shows.
func files(t *testing.T, dir *os.Root) map[string]string {
	texts := map[string]string{}
	require.NoError(t, fs.WalkDir(dir.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := dir.ReadFile(name)
		texts[name] = string(text)
		return err
	}))
	return texts
}

func TestReplaceShowsTheOldFileUntilTheNewOneIsComplete(t *testing.T) {
	dir := rootWithFile(t)
	require.NoError(t, Replace(dir, "file", 0o600, func(file *os.File) error {
		_, err := file.WriteString("new")
		assert.Equal(t, "old", files(t, dir)["file"])
		return err
	}))
	assert.Equal(t, map[string]string{"file": "new"}, files(t, dir))
	info, err := dir.Stat("file")
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())
}

func TestAFailureChangesNothing(t *testing.T) {
	dir, failure := rootWithFile(t), errors.New("the disk is full")
	require.NoError(t, dir.Mkdir("sub", 0o700))
	assert.ErrorIs(t, Replace(dir, "file", 0o600, func(*os.File) error { return failure }), failure)
	assert.Error(t, Replace(dir, "sub", 0o600, Bytes(nil)))
	assert.ErrorIs(t, Replace(dir, "missing/file", 0o600, Bytes(nil)), fs.ErrNotExist)
	assert.Equal(t, map[string]string{"file": "old"}, files(t, dir))
}

func TestReplacePathDoesNotFollowASymlinkAtTheName(t *testing.T) {
	dir := rootWithFile(t)
	require.NoError(t, dir.Symlink("file", "link"))
	require.NoError(t, ReplacePath(filepath.Join(dir.Name(), "link"), 0o600, Bytes([]byte("new"))))
	assert.Equal(t, map[string]string{"file": "old", "link": "new"}, files(t, dir))
}

func TestCreateKeepsAnExistingFile(t *testing.T) {
	dir := rootWithFile(t)
	require.NoError(t, dir.Mkdir("sub", 0o700))
	assert.ErrorIs(t, Create(dir, "file", 0o600, Bytes([]byte("new"))), fs.ErrExist)
	assert.NoError(t, Create(dir, "sub/file", 0o600, Bytes([]byte("new"))))
	assert.Equal(t, map[string]string{"file": "old", "sub/file": "new"}, files(t, dir))
}
