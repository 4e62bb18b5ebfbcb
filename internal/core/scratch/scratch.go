// Package scratch makes and removes the directories that last as long as a session. The command can change what is in
// them, and a parent session can change the path to a child's, so every step goes through handles.
package scratch

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

const namePrefix = "contain-"

// Name returns what a session's directories are called.
func Name(sessionID string) string { return namePrefix + sessionID + machineSuffix() }

// machineSuffix marks the directories that a sweep can tell to be dead. That leaves out the
// directories of other machines on a shared filesystem, and of releases that took no lock.
var machineSuffix = sync.OnceValue(func() string {
	host, _ := os.Hostname()
	return fmt.Sprintf(".%04x", uint16(checksum(host)))
})

func checksum(text string) uint32 {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(text))
	return hash.Sum32()
}

// Dir is a directory that only its owner can enter.
type Dir struct {
	Path   string
	parent *os.Root
	lock   *os.File
}

// Make creates a directory at a canonical path, where nothing may be yet.
func Make(canonical string) (*Dir, error) {
	d, err := open(canonical)
	if err != nil {
		return nil, err
	}
	err = d.claim()
	if err == nil {
		err = d.parent.Mkdir(filepath.Base(canonical), 0o700)
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

// RemoveAll removes directories that another process made.
func RemoveAll(canonicals []string) {
	for _, canonical := range canonicals {
		if d, err := open(canonical); err == nil {
			_ = d.Remove()
		}
	}
}

func open(canonical string) (*Dir, error) {
	if !strings.HasPrefix(filepath.Base(canonical), namePrefix) {
		return nil, fs.ErrInvalid
	}
	parent, err := resolve.OpenRoot(resolve.Dir(canonical))
	return &Dir{Path: canonical, parent: parent}, err
}

func (d *Dir) Remove() error {
	defer d.close()
	return removeTree(d.parent, filepath.Base(d.Path))
}

// RemoveTree deletes a directory that a session has had, if it is there.
func RemoveTree(parent, name string) error {
	root, err := os.OpenRoot(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	return removeTree(root, name)
}

func removeTree(parent *os.Root, name string) error {
	if parent.Remove(name) == nil || parent.RemoveAll(name) == nil {
		return nil
	}
	// Some tools leave directories that nobody may write, as Go's module cache does.
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() {
		return unix.ENOTDIR
	}
	_ = parent.Chmod(name, 0o700)
	if tree, err := parent.OpenRoot(name); err == nil {
		_ = fs.WalkDir(tree.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = tree.Chmod(name, 0o700)
			}
			return nil
		})
		_ = tree.Close()
	}
	return parent.RemoveAll(name)
}

func (d *Dir) close() {
	_ = d.parent.Close()
	_ = d.lock.Close() // a nil file is harmless
}
