// Package atomicfile writes a file under a temporary name and then moves it into place, so that a reader never sees a
// partial file. A symlink at the final name is never followed. Nothing is synced to the disk.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Contents fills the temporary file, and may change its mode. It must not close the file.
type Contents func(*os.File) error

// Bytes returns the Contents that write data.
func Bytes(data []byte) Contents {
	return func(file *os.File) error {
		_, err := file.Write(data)
		return err
	}
}

// Replace puts a new file at name, in place of any file that is there. The umask applies to perm.
func Replace(dir *os.Root, name string, perm fs.FileMode, contents Contents) error {
	return put(dir, name, perm, contents, dir.Rename)
}

// ReplacePath is Replace for a path whose ancestor directories are trusted. Symlinks among them are followed.
func ReplacePath(path string, perm fs.FileMode, contents Contents) error {
	dir, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return Replace(dir, filepath.Base(path), perm, contents)
}

// Create is like Replace, but fails with fs.ErrExist if the name is taken.
func Create(dir *os.Root, name string, perm fs.FileMode, contents Contents) error {
	return put(dir, name, perm, contents, dir.Link)
}

// put writes a temporary file beside name, and has place give the file that name.
func put(dir *os.Root, name string, perm fs.FileMode, contents Contents, place func(from, to string) error) error {
	temporary := filepath.Join(filepath.Dir(name), ".contain-"+rand.Text())
	file, err := dir.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	defer dir.Remove(temporary) //nolint:errcheck // After a rename the name is gone, and a leftover only takes space.
	if err := errors.Join(contents(file), file.Close()); err != nil {
		return err
	}
	return place(temporary, name)
}
