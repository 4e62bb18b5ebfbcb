package session

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// NumberBits is the width of a session's number. Numbers are never used again.
const NumberBits = 24

// tree is an outermost session and its descendants, while they are open.
type tree struct {
	mu     sync.RWMutex
	open   map[uint64]*Session // by number
	opened atomic.Uint64
}

// Open adds s to its parent's tree, or starts a tree. Open must precede the other methods in this file.
func (s *Session) Open() error {
	if s.Parent != nil {
		s.tree = s.Parent.tree
	} else {
		s.tree = &tree{open: map[uint64]*Session{}}
	}
	s.tree.mu.Lock()
	defer s.tree.mu.Unlock()
	s.number = s.tree.opened.Add(1)
	switch {
	case s.Parent != nil && s.Parent.sealed:
		return errors.New("the parent session is ending")
	case s.number >= 1<<NumberBits:
		return errors.New("this supervisor has served as many sessions as it can number")
	}
	s.tree.open[s.number] = s
	return nil
}

// Close takes s out of its tree.
func (s *Session) Close() {
	s.tree.mu.Lock()
	defer s.tree.mu.Unlock()
	delete(s.tree.open, s.number)
}

// Number tells s from every other session of its tree.
func (s *Session) Number() uint64 { return s.number }

// IsAlone reports whether the tree has never had another session.
func (s *Session) IsAlone() bool { return s.tree.opened.Load() == 1 }

// Find returns the open session of the tree that has a number, or nil.
func (s *Session) Find(number uint64) *Session {
	s.tree.mu.RLock()
	defer s.tree.mu.RUnlock()
	return s.tree.open[number]
}

// Family returns the open sessions among s and its descendants.
func (s *Session) Family() []*Session {
	s.tree.mu.RLock()
	defer s.tree.mu.RUnlock()
	open := slices.Collect(maps.Values(s.tree.open))
	return slices.DeleteFunc(open, func(other *Session) bool { return !s.Contains(other) })
}

// Seal keeps s and its descendants from gaining child sessions.
func (s *Session) Seal() {
	s.tree.mu.Lock()
	defer s.tree.mu.Unlock()
	for _, other := range s.tree.open {
		other.sealed = other.sealed || s.Contains(other)
	}
}
