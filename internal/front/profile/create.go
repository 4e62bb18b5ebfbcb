package profile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/atomicfile"
	"github.com/contain/contain/internal/lib/option"
)

// link is a symlink in the project's cache. Through it, a tool that wants one directory for everything reaches the
// user's read-only downloads.
type link struct {
	entry        item
	name, target string // name is relative to the cache
}

func (s *Set) addLink(entry item) error {
	name, target, hasArrow := strings.Cut(entry.text, " -> ")
	name, inCache := strings.CutPrefix(name, "${cache}/")
	if !hasArrow || !inCache || !filepath.IsLocal(name) {
		return errors.New(`a symlink is written "${cache}/NAME -> TARGET"`)
	}
	targets, err := substitute(target, withoutEmptyVariables(s.host.lookup))
	if err != nil || s.host.cache == "" {
		return err
	}
	// With no target, a link that an earlier run made is removed.
	target = ""
	if len(targets) > 0 {
		target, err = Absolute(targets[0], s.host.Dir)
	}
	s.links = append(s.links, link{entry: entry, name: name, target: target})
	return err
}

// Unmade lists the granted directories that do not exist until Create is called.
func (s *Set) Unmade() (paths []string) {
	for _, dir := range s.directories {
		paths = append(paths, dir.text)
	}
	return paths
}

// Create makes the directories, symlinks and copies of files that the profiles ask for.
func (s *Set) Create(warn func(option.Message)) error {
	const deletable = "%w; the cache %s can be deleted"
	var failures []error
	for _, dir := range s.directories {
		if err := os.MkdirAll(dir.text, 0o700); err != nil {
			failures = append(failures, dir.faultf("cannot make %s: %w", dir.text, err))
		}
	}
	for name, text := range s.host.copies {
		if err := writeCopy(s.host.cache, filepath.Join(copiesDir, name), text); err != nil {
			failures = append(failures, fmt.Errorf("cannot copy a tool's settings: "+deletable, err, s.host.cache))
		}
	}
	for _, seed := range s.host.seeded {
		if err := s.host.sweep(seed); err != nil {
			failures = append(failures, err)
		}
	}
	for _, seed := range s.firstCopies {
		if err := s.host.copyFile(seed, warn); err != nil {
			failures = append(failures, fmt.Errorf("cannot copy %s to %s: %w", seed.Source, seed.Dir, err))
		}
	}
	for _, l := range s.links {
		if err := l.create(s.host.cache); err != nil {
			failures = append(failures, l.entry.faultf("cannot link %s: "+deletable, l.name, err, s.host.cache))
		}
	}
	_ = project.NoteUse(filepath.Dir(s.host.cache), s.host.root) // not every run has a cache
	if len(failures) > 0 && s.host.InSession {
		warn(option.Sprintf("narrowed to what the parent session has: %v", failures[0]))
		return nil
	}
	return cmp.Or(failures...)
}

// openCache lets no symlink be followed out of the cache, since contained programs write there.
func openCache(cache string) (*os.Root, error) {
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return nil, err
	}
	return os.OpenRoot(cache)
}

// writeCopy replaces the file whole, since another run may be reading it.
func writeCopy(cache, name, text string) error {
	if readText(filepath.Join(cache, name)) == text {
		return nil
	}
	root, err := openCache(cache)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return atomicfile.Replace(root, name, 0o600, atomicfile.Bytes([]byte(text)))
}

// create leaves alone whatever a tool has put in the link's place.
func (l link) create(cache string) error {
	// In a nested run, the parent's link may be what was taken for the user's cache.
	if l.target == filepath.Join(cache, l.name) {
		return nil
	}
	root, err := openCache(cache)
	if err != nil {
		return err
	}
	defer root.Close()
	isWanted := exists(l.target)
	if current, err := root.Readlink(l.name); err == nil && (current != l.target || !isWanted) {
		if err := root.Remove(l.name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if !isWanted {
		return nil
	}
	if err := root.MkdirAll(filepath.Dir(l.name), 0o700); err != nil {
		return err
	}
	if err := root.Symlink(l.target, l.name); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
