// Package output copies a file or a tree out of a private directory, to the place that it seemed to have.
//
// A session may be changing the source, and any user the destination. So no symlink is followed on either side.
package output

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/atomicfile"
	"github.com/contain/contain/internal/lib/gitdata"
)

var (
	errSpecial = errors.New("it is neither a regular file nor a directory")
	errForeign = errors.New("the directory belongs to another user")
)

// Result is what came of a copy.
type Result struct {
	// HasArrived says that some file or directory was put in place.
	HasArrived bool
	// Left has the real paths that did not arrive, and why. Sockets and FIFOs hold no data, and are not listed.
	Left []*fs.PathError
}

type copier struct {
	from, to string
	record   *Record
	Result
}

// Copy copies from/name to to/name, and makes the directories between. The paths from and to are canonical, and name is
// clean and relative. Every existing directory beneath to must be the user's own. Copy replaces only the files that the
// record has as they are now, and adds to the record what it writes.
func Copy(from, to, name string, record *Record) Result {
	c := copier{from: from, to: to, record: record}
	if filepath.IsLocal(name) && path.Clean(name) == name && name != "." {
		c.copy(name)
	} else {
		c.Left = []*fs.PathError{{Op: "copy", Path: name, Err: fs.ErrInvalid}}
	}
	return c.Result
}

// Overlaps reports whether a copy to a place could write in one of some directories. Contain's own settings and
// journals may lie in /tmp, and no copy may reach those.
func Overlaps(place string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		dir = resolve.Canonical(dir)
		return resolve.Within(dir, place) || resolve.Within(place, dir)
	})
}

func (c *copier) copy(name string) {
	switch st, _, err := resolve.LstatEntry(c.from + "/" + name); {
	case err != nil:
		c.leave(name, err)
	case st.Is(unix.S_IFREG):
		c.leave(name, c.copyFile(name))
	case st.Is(unix.S_IFDIR):
		c.leave(name, c.copyDir(name))
	case !st.Is(unix.S_IFSOCK) && !st.Is(unix.S_IFIFO):
		c.leave(name, errSpecial)
	}
}

func (c *copier) leave(name string, err error) {
	if err != nil {
		c.Left = append(c.Left, &fs.PathError{Op: "copy", Path: c.to + "/" + name, Err: err})
	}
}

func (c *copier) copyDir(name string) error {
	entries, err := gitdata.ReadDir(c.from + "/" + name)
	if err != nil {
		return err
	}
	dir, err := c.enter(name)
	if err != nil {
		return err
	}
	_ = dir.Close()
	for _, entry := range entries {
		c.copy(name + "/" + entry.Name())
	}
	return nil
}

// enter opens a real directory. It makes that directory and those above it, if need be.
func (c *copier) enter(name string) (*os.Root, error) {
	if name == "." {
		return resolve.OpenRoot(c.to)
	}
	above, err := c.enter(path.Dir(name))
	if err != nil {
		return nil, err
	}
	defer above.Close()
	source, _ := resolve.Lstat(c.from + "/" + name) // after a failure, only the owner can enter the new directory
	if err := above.Mkdir(path.Base(name), safeMode(fs.FileMode(source.Mode))|0o700); err == nil {
		c.HasArrived = true
	} else if !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	dir, err := resolve.OpenRoot(c.to + "/" + name)
	if err != nil {
		return nil, err
	}
	if !isOwn(dir) {
		_ = dir.Close()
		return nil, errForeign
	}
	return dir, nil
}

// safeMode has no set-id bit, and lets no other user write.
func safeMode(mode fs.FileMode) fs.FileMode { return mode & 0o755 }

func (c *copier) copyFile(name string) error {
	source, info, err := gitdata.OpenFile(c.from + "/" + name)
	if err != nil {
		return err
	}
	defer source.Close()
	dir, err := c.enter(path.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	destination, put := c.to+"/"+name, atomicfile.Create
	replaces := c.record.has(destination)
	if replaces {
		put = atomicfile.Replace
	} else if _, err := dir.Lstat(path.Base(name)); err == nil {
		return fs.ErrExist
	}
	var made resolve.Stat
	err = put(dir, path.Base(name), safeMode(info.Mode()), func(file *os.File) error {
		if err := copyData(file, source, info.Size()); err != nil {
			return err
		} else if replaces && !c.record.has(destination) { // the user may have changed it during a long copy
			return fs.ErrExist
		}
		_ = dir.Chtimes(path.Base(file.Name()), time.Time{}, info.ModTime()) // the contents matter more than the time
		made, err = resolve.Fstat(int(file.Fd()))
		return err
	})
	if err == nil {
		c.HasArrived = true
		c.record.add(destination, made)
	}
	return err
}

// copyData keeps the holes of a sparse file, and stops at size even if the file is still growing.
func copyData(to, from *os.File, size int64) error {
	for end := int64(0); end < size; {
		start, err := from.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || start >= size {
			break
		} else if err != nil {
			return err
		}
		if end, err = from.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		end = min(max(end, start+1), size)
		if _, err := io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start)); err != nil {
			return err
		}
	}
	return to.Truncate(size)
}
