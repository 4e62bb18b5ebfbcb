// Package gitdir finds the git directory of a work tree, and reads the small files in it, without running git.
package gitdir

import (
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// MaxFileSize bounds a configuration, a pointer, a to-do list and a blob.
const MaxFileSize = 4 << 20

var errNotSmallFile = errors.New("it is not a regular file of at most 4 MiB")

// Read returns the contents of a small regular file.
func Read(o *resolve.Object) (string, error) {
	file, err := OpenRegular(o)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if len(text) > MaxFileSize {
		return "", errNotSmallFile
	}
	return string(text), err
}

// OpenRegular opens a file for reading. It refuses a FIFO or a device, whose open could block.
func OpenRegular(o *resolve.Object) (*os.File, error) {
	switch {
	case !o.Exists():
		return nil, o.Missing
	case !o.Stat().Is(unix.S_IFREG):
		return nil, errNotSmallFile
	}
	return o.Open()
}

func ReadFile(name string) (string, error) {
	o, err := resolve.Find(name)
	if err != nil {
		return "", err
	}
	defer o.Close()
	return Read(o)
}

// PointerTarget returns the path in a .git file, as it is written.
func PointerTarget(text string) (target string, isPointer bool) {
	return strings.CutPrefix(strings.TrimRight(text, "\r\n"), "gitdir: ")
}

// From makes a name that was read from a file in dir absolute. It does not clean the name, as git does not.
func From(dir, name string) string {
	if path.IsAbs(name) {
		return name
	}
	return dir + "/" + name
}

// DirOf returns the git directory of a work tree, or "" if top is not the top of a work tree.
func DirOf(top string) string {
	if _, err := resolve.Lstat(top + "/.git"); err != nil {
		return ""
	}
	name := top + "/.git"
	if text, err := ReadFile(name); err == nil {
		target, isPointer := PointerTarget(text)
		if !isPointer {
			return ""
		}
		name = From(top, target)
	}
	if found := resolve.Describe(name); found != nil && found.IsDir() {
		return found.Path
	}
	return ""
}
