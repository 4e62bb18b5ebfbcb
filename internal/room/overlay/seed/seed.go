// Package seed keeps a project's cache from starting cold. When a session asks for a file that its cache lacks, and
// the user's own cache has one of that name, the supervisor copies it in first.
//
// So the session cannot change the user's cache, nor list it. In a build cache a name is a hash of
// the inputs, which only a project that has those inputs can ask for.
//
// A copy follows its source until a session writes the copy: it is replaced or removed when the source is. Several
// supervisors may fill one cache at once. They take no lock, because a session could hold a lock against them.
package seed

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// maxSeen bounds the names that are remembered. A name that is forgotten is compared with its source again.
const maxSeen = 1 << 18

// Seed is a project's cache, and the user's cache from which it is filled. Both paths are canonical.
type Seed struct {
	Dir, Source string
	// Lists says that a directory beneath Source can be listed by whoever knows its name. Source itself never can.
	Lists  bool
	Only   Names
	Origin string

	fetching singleflight.Group
	makeSeen sync.Once
	// seen has the version of the source that each name was last brought up to in this session.
	seen *lru.Cache[string, version]
}

// String spells the source as a profile does.
func (s *Seed) String() string {
	text := s.Source
	if s.Lists {
		text += "/*"
	}
	if s.Only != "" {
		text += OnlySeparator + string(s.Only)
	}
	return text
}

// Withheld reports whether a canonical path of the source is kept from the session.
type Withheld func(canonical string) bool

func (s *Seed) nameOf(canonical string) string {
	return strings.TrimPrefix(canonical[len(s.Dir):], "/")
}

// Fetch brings a canonical path in Dir up to date. It reports whether an earlier lookup of the path may be
// out of date, which it also is if another thread or session has just made the copy.
func (s *Seed) Fetch(canonical string, isWithheld Withheld) (mayHaveChanged bool) {
	name := s.nameOf(canonical)
	if name == "" || resolve.Within(name, ReceiptsDir) {
		return false
	}
	result, _, _ := s.fetching.Do(name, func() (any, error) { return s.fetch(name, isWithheld), nil })
	return result.(bool)
}

// Fill brings up to date all the entries of a directory that is about to be listed.
func (s *Seed) Fill(canonical string, isWithheld Withheld) {
	name := s.nameOf(canonical)
	if !s.Lists || name == "" || !s.Only.include(name) {
		return
	}
	for _, entry := range append(entriesOf(canonical), entriesOf(s.Source+"/"+name)...) {
		s.Fetch(canonical+"/"+entry, isWithheld)
	}
}

// IsCopy reports whether a file is a copy that still follows its source.
func (s *Seed) IsCopy(canonical string) bool {
	c, err := openCache(s.Dir, false)
	if err != nil {
		return false
	}
	defer c.Close()
	return s.receiptOf(c, canonical).isCopy
}

// Claim makes a copy the session's own, and then calls open, which reports whether it opened the file for writing.
// The writes may come much later, and the file must not be replaced meanwhile. If open fails, the file is a copy again.
func (s *Seed) Claim(canonical string, open func() bool) {
	c, err := openCache(s.Dir, false)
	if err != nil {
		open()
		return
	}
	defer c.Close()
	r := s.receiptOf(c, canonical)
	// If the receipt cannot be removed, the first write still changes the file's time.
	wasCopy := r.isCopy && c.Remove(r.name) == nil
	if !open() && wasCopy {
		_ = c.Symlink(r.version, r.name)
	}
}

func (s *Seed) receiptOf(c cache, canonical string) receipt {
	name := s.nameOf(canonical)
	return c.receipt(name, name, formatOf(s.Source+"/"+name))
}

// fetch gives up on any error, since the tool then only finds less in the cache.
func (s *Seed) fetch(name string, isWithheld Withheld) bool {
	current, err := s.offered(name, isWithheld)
	if err != nil {
		return false
	}
	s.makeSeen.Do(func() { s.seen, _ = lru.New[string, version](maxSeen) }) // only a size below 1 is an error
	last, wasSeen := s.seen.Get(name)
	if wasSeen && last == current {
		return current.exists()
	}
	_, _, err = resolve.LstatEntry(s.Dir + "/" + name)
	isThere := err == nil
	// What a tool has deleted stays deleted for as long as the source is the same.
	isWanted := current.exists() && last.stamp != current.stamp
	if isThere || isWanted {
		if current, err = s.update(name, current, isWithheld); err != nil {
			return true
		}
	}
	s.seen.Add(name, current)
	return isThere || isWanted
}

// offered returns the version of a name that the source has for the session, which is zero if it has none.
func (s *Seed) offered(name string, isWithheld Withheld) (version, error) {
	st, _, err := resolve.LstatEntry(s.Source + "/" + name)
	if err != nil && !isAbsent(err) {
		return version{}, err
	}
	// A tool keeps its settings, which may contain a secret, at the top of its cache.
	isOffered := st.Is(unix.S_IFREG) && strings.Contains(name, "/") || st.Is(unix.S_IFDIR) && s.Lists
	if err != nil || !isOffered || !s.Only.include(name) || isWithheld(s.Source+"/"+name) {
		return version{}, nil
	}
	return versionOf(st), nil
}

// isAbsent reports whether a lookup failed because nothing is at the path, or a symlink is, since none is followed.
func isAbsent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// update gives a name the source's version, unless a session has written the file. It returns the version used.
func (s *Seed) update(name string, current version, isWithheld Withheld) (version, error) {
	c, err := openCache(s.Dir, current.exists())
	if err != nil {
		return current, err
	}
	defer c.Close()
	source := s.Source + "/" + name
	f := formatOf(source)
	present := c.receipt(name, name, f)
	switch {
	case present.isThere && (!present.isCopy || present.version == current.String()):
		return current, nil
	case present.isDir:
		// The whole package goes at once, or a tool would take what is left for all of it.
		for _, entry := range entriesOf(s.Dir + "/" + name) {
			s.Fetch(s.Dir+"/"+name+"/"+entry, isWithheld)
		}
		if c.removeDir(name, present) != nil || !current.exists() {
			return current, nil
		}
	case !current.exists() || current.isDir:
		if err := c.removeCopy(name, f); err != nil || !current.exists() {
			return current, err
		}
	}
	if err := s.makeParents(c, name); err != nil {
		return current, err
	} else if current.isDir {
		return current, c.makeDir(name)
	}
	draft, current, err := c.draft(source, f)
	if errors.Is(err, errLeftOut) {
		return current, c.removeCopy(name, f)
	} else if err != nil {
		return current, errors.Join(err, c.removeCopy(name, f))
	}
	return current, c.place(draft, name, f, current)
}

// makeParents makes a name's ancestor directories. Each that can be listed gets a receipt, and so follows its source.
func (s *Seed) makeParents(c cache, name string) error {
	parent := path.Dir(name)
	if !s.Lists || parent == "." || !s.Only.include(parent) {
		return c.MkdirAll(parent, 0o755)
	} else if _, err := c.Lstat(parent); err == nil {
		return nil
	} else if err := s.makeParents(c, parent); err != nil {
		return err
	}
	return c.makeDir(parent)
}

func entriesOf(canonical string) []string {
	dir, err := openCanonical(canonical, unix.S_IFDIR)
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.Readdirnames(0)
	return entries
}

// openCanonical follows no symlink, since a package that was unpacked there could have brought one.
func openCanonical(canonical string, fileType uint32) (*os.File, error) {
	o, err := resolve.Find(canonical)
	if err != nil {
		return nil, err
	}
	defer o.Close()
	if !o.Exists() || o.Path != canonical || !o.Stat().Is(fileType) {
		return nil, unix.ENOENT
	}
	return o.Open()
}

// OnlySeparator comes between a seed's source and its Names in a profile.
const OnlySeparator = " only: "

// Names says which paths beneath a source are handed over. It is patterns, separated by spaces. A path must match
// some pattern, and no pattern that starts with "!". With no pattern to match, every path does.
type Names string

func (n Names) Check() error {
	for pattern := range strings.FieldsSeq(string(n)) {
		if !doublestar.ValidatePattern(strings.TrimPrefix(pattern, "!")) {
			return fmt.Errorf("%q is not a pattern", pattern)
		}
	}
	return nil
}

// include reports whether a path, which starts from the source, is handed over.
func (n Names) include(name string) bool {
	matchesOne, needsOne := false, false
	for pattern := range strings.FieldsSeq(string(n)) {
		if !strings.HasPrefix(pattern, "!") {
			matchesOne, needsOne = matchesOne || doublestar.MatchUnvalidated(pattern, name), true
		}
	}
	return (matchesOne || !needsOne) && !n.exclude(name)
}

// exclude reports whether a path matches a pattern that starts with "!".
func (n Names) exclude(name string) bool {
	for pattern := range strings.FieldsSeq(string(n)) {
		if pattern[0] == '!' && doublestar.MatchUnvalidated(pattern[1:], name) {
			return true
		}
	}
	return false
}
