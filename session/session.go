// Package session answers who is asking: a session is a process tree, an id, a
// parent and a grant.
//
// The package serves the authorizer. Programs start sessions through package
// launcher.
package session

import (
	"fmt"
	"math/rand/v2"

	"github.com/contain/contain/exec"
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
	// Advisory sessions are judged and never denied.
	Advisory bool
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

// IsChildren reports whether s is the one that its parent's programs share.
func (s *Session) IsChildren() bool { return s.Parent != nil && s.Parent.Children == s }
