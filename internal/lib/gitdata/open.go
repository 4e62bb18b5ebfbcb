package gitdata

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

var errNotRegular = errors.New("it is not a regular file")

// OpenFile opens a regular file for reading. It follows no symlink, which could lead to another repository, and it does
// not wait for the writer of a FIFO.
func OpenFile(canonical string) (*os.File, fs.FileInfo, error) {
	file, err := openOwn(canonical, unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = unix.EISDIR
	case !info.Mode().IsRegular():
		err = errNotRegular
	default:
		return file, info, nil
	}
	file.Close()
	return nil, nil, &fs.PathError{Op: "open", Path: canonical, Err: err}
}

// OpenDir opens a directory, following no symlink.
func OpenDir(canonical string) (*os.File, error) { return openOwn(canonical, unix.O_DIRECTORY) }

// ReadDir lists a directory in no order, following no symlink. An absent directory is empty.
func ReadDir(canonical string) ([]fs.DirEntry, error) {
	dir, err := OpenDir(canonical)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(-1)
}

func openOwn(canonical string, flags int) (*os.File, error) {
	fd, err := resolve.OpenCanonical(canonical, unix.O_RDONLY|flags, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: canonical, Err: err}
	}
	return os.NewFile(uintptr(fd), canonical), nil
}
