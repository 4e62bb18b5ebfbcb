package profile

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/pnpm"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/atomicfile"
)

// maxSeedFileSize bounds what is read of a file that a session may have written.
const maxSeedFileSize = 256 << 20

// errNotNow leaves a copy and its note as they are, for the next run to try again.
var errNotNow = errors.New("the file cannot be understood")

// fileSeed is a seed of one file, whose copy has a name in a directory that sessions can write.
type fileSeed struct {
	source string
	dir    *os.Root
	name   string
	note   *seedNote
}

// copyFile brings the copy up to date. Of the two files that list all the user's projects, it hands over this project's part.
func (h *host) copyFile(each Seed, warn func(string)) error {
	base := filepath.Dir(each.Dir)
	if private := h.privateAround(base); private != "" {
		if project.MakeStore(h.root, private) != nil {
			return nil // the private directory then ends with the session
		}
		base = project.Store(h.root, private)
	}
	destination := h.stored(each.Dir)
	dir, err := resolve.OpenRoot(resolve.Canonical(base))
	if err != nil {
		return err
	}
	defer dir.Close()
	err = h.withNote(destination, func(note *seedNote) error {
		f := fileSeed{source: each.Source, dir: dir, name: destination[len(base)+1:], note: note}
		switch {
		case filepath.Base(f.source) == ".claude.json":
			return h.shareClaudeSettings(f, warn)
		case strings.HasSuffix(f.source, "/store/v11/index.db"):
			if lockfiles := h.pnpmLockfiles(); lockfiles != nil && dir.MkdirAll(path.Dir(f.name), 0o755) == nil {
				_ = pnpm.ShareIndex(f.source, dir, f.name, lockfiles) // the store is then only colder
			}
			return nil
		}
		return f.follow()
	})
	if errors.Is(err, errNotNow) {
		return nil
	}
	return err
}

// follow keeps the copy the same as the source, until a session changes it.
func (f fileSeed) follow() error {
	hash := func(text []byte) []byte { return fmt.Appendf(nil, `"%x"`, sha256.Sum256(text)) }
	current, err := f.read()
	isThere := !errors.Is(err, fs.ErrNotExist)
	if isThere && err != nil {
		return nil
	}
	text, err := os.ReadFile(f.source)
	switch {
	case err == nil && isThere && bytes.Equal(current, text):
	case isThere && !bytes.Equal(hash(current), f.note.Given):
		return nil
	case errors.Is(err, fs.ErrNotExist) && isThere:
		return f.dir.Remove(f.name)
	case err != nil:
		return err
	default:
		err = f.write(text, isThere)
	}
	f.note.Given = hash(text)
	return err
}

// read fails unless the copy is a regular file. A session could point a symlink at a file that it may not read.
func (f fileSeed) read() ([]byte, error) {
	entry, err := f.dir.Lstat(f.name)
	if err != nil {
		return nil, err
	} else if !entry.Mode().IsRegular() || entry.Size() > maxSeedFileSize {
		return nil, fs.ErrInvalid
	}
	file, err := f.dir.OpenFile(f.name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if opened, err := file.Stat(); err != nil || !os.SameFile(entry, opened) {
		return nil, fs.ErrInvalid
	}
	return io.ReadAll(io.LimitReader(file, maxSeedFileSize))
}

// write puts the copy in place whole. Unless it replaces one, it gives way to a file that has appeared meanwhile.
func (f fileSeed) write(text []byte, replaces bool) error {
	if err := f.dir.MkdirAll(path.Dir(f.name), 0o700); err != nil {
		return err
	}
	if replaces {
		return atomicfile.Replace(f.dir, f.name, 0o600, atomicfile.Bytes(text))
	}
	if err := atomicfile.Create(f.dir, f.name, 0o600, atomicfile.Bytes(text)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// pnpmLockfiles returns the text of those from the working directory up to the project's root, and two levels beneath both.
// It follows no symlink out of the project, which could lead to another project's.
func (h *host) pnpmLockfiles() (texts []byte) {
	const maxDirs = 256
	root, err := os.OpenRoot(h.root)
	if err != nil {
		return nil
	}
	defer root.Close()
	depths := map[string]int{}
	var visit func(dir string, depth int)
	visit = func(dir string, depth int) {
		last, wasVisited := depths[dir]
		if wasVisited && last >= depth || len(depths) >= maxDirs && depth < 2 {
			return
		} else if depths[dir] = depth; !wasVisited && len(texts) < maxSeedFileSize {
			text, _ := fileSeed{dir: root, name: path.Join(dir, "pnpm-lock.yaml")}.read() // most directories have none
			texts = append(texts, text...)
		}
		if depth == 0 {
			return
		}
		entries, _ := fs.ReadDir(root.FS(), dir)
		for _, entry := range entries {
			if name := entry.Name(); entry.IsDir() && name[0] != '.' && name != "node_modules" {
				visit(path.Join(dir, name), depth-1)
			}
		}
	}
	here, _ := filepath.Rel(h.root, h.Project) // both are absolute
	for dir := here; dir != "."; dir = path.Dir(dir) {
		visit(dir, 0)
	}
	visit(here, 2)
	visit(".", 2)
	return texts
}
