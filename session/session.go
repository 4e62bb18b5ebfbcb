// Package session answers who is asking: a session is a process tree, an id, a parent and a grant.
//
// It has the one tree of sessions. Other packages keep what they know of a
// session in its [State], and have no list of their own.
//
// The package serves the authorizer. Programs start sessions through package launcher.
package session

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/contain/contain/exec"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
)

// Session is a process tree under one policy.
type Session struct {
	ID       string
	Parent   *Session
	Policy   *policy.Policy
	Programs *exec.Rules

	// Children, if set, is the session of every program that the command starts.
	Children *Session
	// Follows says that a session of Children gets what the user adds to its parent.
	Follows bool
	// IsLive says that the user can see the session and widen it, and Asks that a denial waits for their answer.
	IsLive, Asks bool
	// Learning says that the session's operations are judged and never refused.
	Learning bool
	// Lacking is what the session asked for, and its parent did not have in full.
	Lacking grant.Grant

	state  atomic.Pointer[[]any] // see State
	tree   *tree                 // set by Open
	number uint64
	sealed bool // guarded by the tree's lock
}

// NewID returns an id that no other session has.
func NewID() string {
	return fmt.Sprintf("%016x", rand.Uint64()) // seeded by the system, and not predictable
}

// Contains reports whether other is s or one of its descendants.
func (s *Session) Contains(other *Session) bool {
	for ; other != nil; other = other.Parent {
		if other == s {
			return true
		}
	}
	return false
}

// Depth is 1 for an outermost session, 2 for its child, and so on.
func (s *Session) Depth() int {
	if s == nil {
		return 0
	}
	return 1 + s.Parent.Depth()
}

// Outermost returns the session that has no parent, among s and its ancestors.
func (s *Session) Outermost() *Session {
	for s.Parent != nil {
		s = s.Parent
	}
	return s
}

// IsChildren reports whether s is the session that its parent's programs share.
func (s *Session) IsChildren() bool { return s.Parent != nil && s.Parent.Children == s }

// State returns the session's own value of type T, which starts as zero.
// Each call asks for several, and a scan of the dozen types is quicker than hashing one.
func State[T any](s *Session) *T {
	for {
		var values []any
		known := s.state.Load()
		if known != nil {
			values = *known
		}
		for _, value := range values {
			if found, ok := value.(*T); ok {
				return found
			}
		}
		s.state.CompareAndSwap(known, new(append(slices.Clone(values), new(T))))
	}
}
