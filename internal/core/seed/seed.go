// Package seed keeps a project's cache from starting cold. When a session asks for a file that its cache lacks, and
// the user's own cache has one of that name, the supervisor copies it in first.
//
// So the session cannot change the user's cache, nor list it. In a build cache a name is a hash of
// the inputs, which only a project that has those inputs can ask for.
package seed

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// maxSettled bounds the names that are remembered.
const maxSettled = 1 << 18

// Seed is one cache, and the one that it is filled from. Both paths are canonical.
type Seed struct {
	Dir, Source string
	// Lists says that a directory beneath Source can be listed by whoever knows its name. Source itself never can.
	Lists  bool
	Origin string

	copying singleflight.Group
	mu      sync.Mutex
	// settled are not fetched again in this session, so that what a tool has deleted stays deleted.
	settled map[string]bool
}

// String spells the source as a profile does.
func (s *Seed) String() string {
	if s.Lists {
		return s.Source + "/*"
	}
	return s.Source
}

// Withheld reports whether a canonical path of the source is kept from the session.
type Withheld func(canonical string) bool

// Fetch brings a canonical path in Dir up to date, and reports whether that may have changed it.
func (s *Seed) Fetch(canonical string, isWithheld Withheld) (changed bool) {
	name := strings.TrimPrefix(canonical[len(s.Dir):], "/")
	return name != "" && s.once(name, func() bool { return s.fetch(name, isWithheld) })
}

// Fill fetches all the entries of a directory that is about to be listed.
func (s *Seed) Fill(canonical string, isWithheld Withheld) {
	name := canonical[len(s.Dir):]
	if !s.Lists || name == "" {
		return
	}
	s.once(name+"/", func() bool {
		dir, err := openSource(s.Source + name)
		if err != nil {
			return false
		}
		defer dir.Close()
		entries, _ := dir.Readdirnames(0)
		for _, entry := range entries {
			s.Fetch(canonical+"/"+entry, isWithheld)
		}
		return true
	})
}

func (s *Seed) once(name string, do func() bool) bool {
	result, _, _ := s.copying.Do(name, func() (any, error) {
		s.mu.Lock()
		wasSettled := s.settled[name]
		if s.settled == nil || len(s.settled) == maxSettled {
			s.settled = map[string]bool{}
		}
		s.settled[name] = true
		s.mu.Unlock()
		return !wasSettled && do(), nil
	})
	return result.(bool)
}

// fetch gives up on any error, since the cache is then only colder.
func (s *Seed) fetch(name string, isWithheld Withheld) bool {
	original, _, err := resolve.LstatEntry(s.Source + "/" + name)
	// A tool keeps its settings, which may hold a secret, at the top of its cache.
	isWanted := original.Is(unix.S_IFREG) && strings.Contains(name, "/") || original.Is(unix.S_IFDIR) && s.Lists
	if err != nil || !isWanted || isWithheld(s.Source+"/"+name) {
		return false
	}
	if own, err := resolve.Lstat(s.Dir + "/" + name); err == nil && (!own.Is(unix.S_IFREG) || own.Changed >= original.Modified) {
		return false
	}
	// The session can write here, so no symlink may lead out.
	cache, err := openCache(s.Dir)
	if err != nil {
		return false
	}
	defer cache.Close()
	if original.Is(unix.S_IFDIR) {
		return cache.MkdirAll(name, 0o755) == nil
	}
	return cache.MkdirAll(path.Dir(name), 0o755) == nil && copyFile(s.Source+"/"+name, cache, name) == nil
}

// openCache makes the directory if the tool has not yet.
func openCache(canonical string) (*os.Root, error) {
	cache, err := resolve.OpenRoot(canonical)
	if !errors.Is(err, unix.ENOENT) {
		return cache, err
	}
	above, err := openCache(resolve.Dir(canonical))
	if err != nil {
		return nil, err
	}
	defer above.Close()
	_ = above.Mkdir(path.Base(canonical), 0o700) // another run may be first
	return resolve.OpenRoot(canonical)
}

// openSource follows no symlink, since a package that was unpacked there could have brought one.
func openSource(canonical string) (*os.File, error) {
	o, err := resolve.Find(canonical)
	if err != nil {
		return nil, err
	}
	defer o.Close()
	if !o.Exists() || o.Path != canonical {
		return nil, unix.ENOENT
	}
	return o.Open()
}

// copyFile puts the copy in place whole, with the mode and time of the original.
func copyFile(source string, cache *os.Root, name string) error {
	from, err := openSource(source)
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return unix.EINVAL
	}
	draft := path.Dir(name) + "/.contain-" + rand.Text()
	to, err := cache.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err = errors.Join(err, to.Close(), cache.Chtimes(draft, time.Time{}, info.ModTime())); err == nil {
		err = cache.Rename(draft, name)
	}
	if err != nil {
		_ = cache.Remove(draft)
	}
	return err
}
