// Package links finds the names that a hard-linked file has in some directory trees.
//
// What it remembers only says where to look. A name counts once it has been seen to lead to the file.
package links

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/contain/contain/internal/core/resolve"
)

const (
	// A file with more than manyNames keeps its answer for answerLife, or else using each name
	// would check all the others. An open descriptor outlasts a new name for longer than that.
	manyNames  = 16
	answerLife = time.Second
	maxAnswers = 1 << 16
	// Even a link that fails leaves a hint, so a caller could pile them up.
	maxHintBytes = 16 << 20
	hintOverhead = 64
)

// Finder searches some trees as far as each question needs, and keeps what it has seen.
type Finder struct {
	// Roots returns the canonical paths to search. None lies in another.
	Roots func() []string

	// mu guards the rest. Roots and Scope.Includes are called with mu locked, so they must not use the Finder.
	mu        sync.Mutex
	search    *search
	hints     map[resolve.ID][]string
	hintBytes int
	answers   *simplelru.LRU[question, answer] // nil until a file has many names
}

// Scope is the names that count. Its values must be comparable.
type Scope interface{ Includes(canonical string) bool }

type question struct {
	file  resolve.ID
	scope Scope
}

type answer struct {
	allWithin bool
	stamp     stamp
	expiry    time.Time
}

// Hint records names that a file has or is about to get, which spares a search.
func (f *Finder) Hint(file resolve.ID, names ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range names {
		f.hint(file, name)
	}
}

func (f *Finder) hint(file resolve.ID, name string) {
	f.hintBytes += len(name) + hintOverhead
	if f.hints == nil || f.hintBytes > maxHintBytes {
		f.hints, f.hintBytes = map[resolve.ID][]string{}, 0
	}
	f.hints[file] = append(f.hints[file], name)
}

// AllWithin reports whether every name of a file, which was found at path, is in the scope.
func (f *Finder) AllWithin(scope Scope, path string, file *resolve.Stat) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if file.Links <= manyNames {
		return f.find(scope, path, file)
	}
	if f.answers == nil {
		f.answers, _ = simplelru.NewLRU[question, answer](maxAnswers, nil) // only a size below one fails
	}
	q := question{file.ID, scope}
	if a, _ := f.answers.Get(q); time.Now().Before(a.expiry) && (a.allWithin || a.stamp == stampOf(file)) {
		return a.allWithin
	}
	allWithin := f.find(scope, path, file)
	f.answers.Add(q, answer{allWithin, stampOf(file), time.Now().Add(answerLife)})
	return allWithin
}

func (f *Finder) find(scope Scope, path string, file *resolve.Stat) bool {
	var hasMoved bool
	isAccountedFor := func() (all bool) {
		all, hasMoved = f.count(scope, path, file.ID)
		return all
	}
	if isAccountedFor() {
		return true
	}
	if s := f.search; s != nil && !hasMoved {
		if s.isConclusive(file) {
			f.remember(file.ID, path)
			return false
		}
		if s.resume(path, file, isAccountedFor) {
			return true
		}
	}
	// Only a search that is made all at once can show that a name is missing.
	f.search = newSearch(f.Roots())
	if f.search.resume(path, file, isAccountedFor) {
		return true
	}
	f.search.conclude(file)
	f.remember(file.ID, path)
	return false
}

// remember lets a name that no search has seen count once it has been used.
func (f *Finder) remember(file resolve.ID, path string) {
	if !slices.Contains(f.search.index.names(file), path) && !slices.Contains(f.hints[file], path) {
		f.hint(file, path)
	}
}

// count reports whether the known names in the scope are all that the file has, and
// whether a name that a search saw no longer leads to the file.
func (f *Finder) count(scope Scope, path string, file resolve.ID) (all, hasMoved bool) {
	// One directory entry can have several paths: through a bind mount, or on a
	// filesystem that ignores case. It must count once.
	type dirEntry struct {
		dir  resolve.ID
		name string
	}
	entries, seen := map[dirEntry]bool{}, map[string]bool{}
	var links uint64
	check := func(name string) (leadsThere bool) {
		if leadsThere, isSeen := seen[name]; isSeen {
			return leadsThere
		}
		st, dir, err := resolve.LstatEntry(name)
		seen[name] = err == nil && st.ID == file
		if !seen[name] {
			return false
		}
		if scope.Includes(name) {
			entries[dirEntry{dir, strings.ToUpper(norm.NFD.String(filepath.Base(name)))}] = true
		}
		links = st.Links
		return true
	}
	if hints := f.hints[file]; hints != nil {
		slices.Sort(hints)
		f.hints[file] = slices.DeleteFunc(slices.Compact(hints), func(name string) bool { return !check(name) })
	}
	check(path)
	if f.search != nil {
		for _, name := range f.search.index.names(file) {
			hasMoved = !check(name) || hasMoved
		}
	}
	return links > 0 && uint64(len(entries)) >= links, hasMoved
}
