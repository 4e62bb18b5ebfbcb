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
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/pnpm"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/atomicfile"
	"github.com/contain/contain/internal/lib/option"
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

// copyFile brings a seed's copy up to date. Of a file that lists all the user's projects it copies this project's part.
func (h *host) copyFile(each Seed, warn func(option.Message)) error {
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

// write puts the copy in place atomically. Unless replaces is set, a file that has appeared meanwhile is kept.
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

// pnpmLockfiles returns the text of the project's lockfiles near the working directory. It follows no symlink out of
// the project, which could lead to another project's lockfile.
func (h *host) pnpmLockfiles() (texts []byte) {
	root, err := os.OpenRoot(h.root)
	if err != nil {
		return nil
	}
	defer root.Close()
	search := project.Search{MaxDirs: 256, MaxEntries: 1 << 14, Skipped: []string{"node_modules"}}
	files := slices.DeleteFunc(search.Files(h.Project, h.root), func(file string) bool {
		return path.Base(file) != "pnpm-lock.yaml"
	})
	slices.Sort(files)
	for _, file := range slices.Compact(files) {
		if name, err := filepath.Rel(h.root, file); err == nil && len(texts) < maxSeedFileSize {
			text, _ := fileSeed{dir: root, name: name}.read() // its packages are then downloaded again
			texts = append(texts, text...)
		}
	}
	return texts
}
