// Package held is a project's store of the changes that wait for the user, and of its masked copies.
//
// The store has a directory for each held path P, at tree/P. In it are the note, which makes P held, and the file,
// symlink or empty directory that sessions find at P. A deletion has only a note. No session can reach the store by its
// own path, so the notes can be trusted, and the files cannot.
package held

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/mask"
)

// Version is the format of a note.
const Version = 1

// The store's own names start with ownPrefix, so a path that has such a name cannot be held.
const (
	ownPrefix = ".contain-held-"
	noteName  = ownPrefix + "note"
	fileName  = ownPrefix + "file"
	asideName = ownPrefix + "aside"
	// asideNoteName has the note that a displaced version had, which says how the real file is masked.
	asideNoteName = ownPrefix + "aside-note"
)

// Note describes a held path.
type Note struct {
	Version int `json:"v"`
	// Kind is the S_IF* type of the held file, or zero for a deletion.
	Kind uint32 `json:"kind"`
	// Base is the real file as it was when the path was last held.
	Base State `json:"base"`
	// Place is filled in by Editor.Hold.
	Place Place `json:"place"`
	// Mask is set if the real file is shown with placeholders, should it have secrets.
	Mask mask.Format `json:"mask,omitempty"`
	// Settings is Base as it was shown, if the file has git's settings, which are merged key by key.
	Settings []byte `json:"settings,omitempty"`
	Authority
}

// Authority is what the session that last changed a held path could do.
type Authority struct {
	// Depth counts the sessions around that session.
	Depth       int      `json:"depth,omitempty"`
	Credentials []string `json:"credentials,omitempty"`
}

// Store is safe for concurrent use. Its paths are canonical, and are those that programs use.
//
// Lock order: the lock of Edit, and then mu.
type Store struct {
	// Dir is the store's canonical directory.
	Dir string

	editing    sync.Mutex
	lock       *os.File
	generation counter
	states     *lru.Cache[resolve.Version, State]

	mu    sync.Mutex
	seen  uint64           // the generation that nodes was read in
	nodes map[string]*node // by path; the root is ""
}

// node is one directory of the tree, as it was read.
type node struct {
	note  *Note
	names map[string]bool
}

// Peek returns a store that is only read, and that need not exist.
func Peek(dir string) *Store {
	s := &Store{Dir: dir, nodes: map[string]*node{}, generation: new(atomic.Uint64)}
	s.states, _ = lru.New[resolve.Version, State](maxStates) // only a size below one fails
	return s
}

// Open makes the store if need be.
func Open(dir string) (_ *Store, err error) {
	if err := os.MkdirAll(TreeOf(dir), 0o700); err != nil {
		return nil, err
	}
	s := Peek(dir)
	if s.lock, err = os.OpenFile(dir+"/lock", os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return nil, err
	}
	if s.generation, err = mapCounter(s.lock); err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	return s, nil
}

// TreeOf returns the part of a store that has the held changes, and that journals record.
func TreeOf(dir string) string { return dir + "/tree" }

// NodeOf returns the directory that has all that is held at and beneath a path.
func NodeOf(dir, canonical string) string { return TreeOf(dir) + strings.TrimSuffix(canonical, "/") }

// NameOf returns the path that a file in a store stands for, or "".
func NameOf(dir, stored string) string {
	rest, isInside := strings.CutPrefix(stored, dir+"/")
	if _, rest, _ = strings.Cut(rest, "/"); !isInside || !strings.HasPrefix(path.Base(rest), ownPrefix) {
		return ""
	}
	return resolve.Dir("/" + rest)
}

// IsNote reports whether a file in a store is a note.
func IsNote(stored string) bool { return path.Base(stored) == noteName }

// File returns where the held file of a path is.
func (s *Store) File(canonical string) string { return NodeOf(s.Dir, canonical) + "/" + fileName }

// Aside returns where the last version of a path is that a later change has displaced.
func (s *Store) Aside(canonical string) string { return NodeOf(s.Dir, canonical) + "/" + asideName }

// Note returns nil for a path that is not held.
func (s *Store) Note(canonical string) (note *Note) {
	s.visit(canonical, func(n *node, isLast bool) {
		if isLast {
			note = n.note
		}
	})
	return note
}

// Crosses reports whether a path or one of its ancestor directories is held.
func (s *Store) Crosses(canonical string) (crosses bool) {
	s.visit(canonical, func(n *node, _ bool) { crosses = crosses || n.note != nil })
	return crosses
}

// Names returns the names in a directory at or beneath which something may be held, in order.
func (s *Store) Names(dir string) (names []string) {
	s.visit(dir, func(n *node, isLast bool) {
		if isLast {
			names = slices.Sorted(maps.Keys(n.names))
		}
	})
	return names
}

// HasEntries reports whether an entry of a directory is held. It is asked at each lookup, so it stops at the first.
func (s *Store) HasEntries(dir string) (has bool) {
	s.visit(dir, func(n *node, isLast bool) {
		if !isLast {
			return
		}
		for name := range n.names {
			if has = s.node(strings.TrimSuffix(dir, "/")+"/"+name).note != nil; has {
				return
			}
		}
	})
	return has
}

// Has reports whether something may be held at or beneath a path.
func (s *Store) Has(canonical string) (has bool) {
	s.visit(canonical, func(_ *node, isLast bool) { has = isLast })
	return has
}

// Walk visits each path at and beneath top that has a place in the store, parents first. The note may be nil.
func (s *Store) Walk(top string, visit func(canonical string, note *Note)) {
	visit(top, s.Note(top))
	for _, name := range s.Names(top) {
		s.Walk(path.Join(top, name), visit)
	}
}

// visit goes down the nodes that lead to a path, as far as they exist.
func (s *Store) visit(canonical string, each func(n *node, isLast bool)) {
	canonical = strings.TrimSuffix(canonical, "/")
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := s.generation.Load(); now != s.seen {
		s.seen = now
		clear(s.nodes)
	}
	for end := 0; ; {
		n := s.node(canonical[:end])
		if each(n, end == len(canonical)); end == len(canonical) {
			return
		}
		name, _, _ := strings.Cut(canonical[end+1:], "/")
		if end += 1 + len(name); !n.names[name] {
			return
		}
	}
}

// node needs mu.
func (s *Store) node(canonical string) *node {
	n := s.nodes[canonical]
	if n == nil {
		n = s.read(canonical)
		s.nodes[canonical] = n
	}
	return n
}

// read takes a note that is damaged, or is from a later release, for none. The file beside it counts as set aside.
func (s *Store) read(canonical string) *node {
	n := &node{names: map[string]bool{}}
	entries, _ := os.ReadDir(NodeOf(s.Dir, canonical))
	for _, entry := range entries {
		if name := entry.Name(); entry.IsDir() && !strings.HasPrefix(name, ownPrefix) {
			n.names[name] = true
		} else if name == noteName {
			text, _ := os.ReadFile(NodeOf(s.Dir, canonical) + "/" + noteName)
			if json.Unmarshal(text, &n.note) != nil || n.note != nil && n.note.Version != Version {
				n.note = nil
			}
		}
	}
	return n
}

// Refresh has every process read the store anew. It must follow a change that no Editor has made, such as an undo.
func (s *Store) Refresh() { s.generation.Add(1) }

// Use marks the store as a running session's, until the result is closed.
func (s *Store) Use() (*os.File, error) { return s.lockDir(unix.LOCK_SH) }

// IsInUse reports whether a session is running that could change the store.
func (s *Store) IsInUse() bool {
	dir, err := s.lockDir(unix.LOCK_EX | unix.LOCK_NB)
	return err != nil || dir.Close() != nil
}

func (s *Store) lockDir(how int) (*os.File, error) {
	dir, err := os.Open(s.Dir)
	if err != nil {
		return nil, err
	}
	if err := flock(dir, how); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

func flock(file *os.File, how int) error {
	err := unix.Flock(int(file.Fd()), how)
	for errors.Is(err, unix.EINTR) {
		err = unix.Flock(int(file.Fd()), how)
	}
	if err != nil {
		return fmt.Errorf("cannot lock %s: %w", file.Name(), err)
	}
	return nil
}
