package trap

import (
	"slices"
	"sync"
	"sync/atomic"
)

// changes orders the calls that change files, in the sessions whose changes the supervisor performs.
//
// Lock order: the lock on changes comes before every lock of a policy, a session or a room. The lock of links.Finder
// comes before those that an Exclusion takes. No lock is taken under that of the tree of sessions, or of the workers.
type changes struct {
	mu sync.Mutex
	// pending is guarded by mu. Its length is in count too, so that a call need not take mu to find it empty.
	pending []func() (isDone bool)
	count   atomic.Int32
}

// ExcludeChanges keeps other calls from changing files until this call is answered, if the supervisor performs the
// session's changes. It must precede the lookup: a path must not be judged while an ancestor directory is renamed.
func (c *Call) ExcludeChanges() {
	if c.Session.Policy.Performs.Changes && !c.excludesChanges {
		c.changes.mu.Lock()
		c.excludesChanges = true
	}
}

// AdmitChanges ends ExcludeChanges early, before a wait.
func (c *Call) AdmitChanges() {
	if c.excludesChanges {
		c.excludesChanges = false
		c.changes.mu.Unlock()
	}
}

// Defer has a change tried before each later call of any process, until it reports that it is done.
// Precondition: the call has excluded changes. The function try runs with changes excluded too.
func (c *Call) Defer(try func() (isDone bool)) {
	c.changes.pending = append(c.changes.pending, try)
	c.changes.count.Add(1)
}

// TryDeferred tries the changes that have been deferred.
func (s *Server) TryDeferred() {
	all := &s.changes
	if all.count.Load() == 0 {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.pending = slices.DeleteFunc(all.pending, func(try func() bool) bool { return try() })
	all.count.Store(int32(len(all.pending)))
}
