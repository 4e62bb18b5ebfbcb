// Package trap receives the system calls that a filter suspends, and gives their
// handlers the means to read them, put them to the authorizer and answer them.
//
// Other threads of the caller can change the arguments at any time. So a call is left
// to the kernel only where the floor enforces the same answer, or where the worst a race
// can win is metadata. Otherwise the call is performed, on the handle or copy that was checked.
package trap

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/ownrules"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/session"
)

// Server serves one filter, and with it a session and all its descendants.
type Server struct {
	Plan         *plan.Plan
	Authorizer   *esauth.Authorizer
	Table        Table
	Root         *session.Session
	Surroundings func(*session.Session) resolve.Surroundings
	Labels       spawn.Labels
	Listener     filter.Listener
	OwnRules     ownrules.Registry
	// OnAllowed, if not nil, is shown each event before its call goes ahead.
	OnAllowed func(*event.Event)

	changes      changes
	workers      pool
	capabilities [2]unix.CapUserData // this process's own, which it must not lend to a caller
	marks        [256]atomic.Uint32  // marked threads, by their low bits

	blocking procfs.ByThread[Syscall] // a thread's last call, if a signal may end it
	waits    procfs.ByThread[*Wait]
	waiting  atomic.Int32
	poller   poller
}

func (s *Server) Serve(listener int) {
	s.capabilities, _ = procfs.Capabilities(0)
	s.Listener = filter.Listener(listener)
	s.Listener.WakeInPlace()
	s.workers.start(s)
}

// Labelled returns the open session that has a label, or nil.
func (s *Server) Labelled(label uint64) *session.Session {
	if !s.Labels.Has(label) {
		return nil
	}
	return s.Root.Find(label - uint64(s.Labels))
}

// SessionOf returns the open session that a process or thread belongs to, or nil.
func (s *Server) SessionOf(tid int) *session.Session {
	label, _ := spawn.LabelOf(tid) // zero if it is gone
	return s.Labelled(label)
}

type activity struct{ calls atomic.Int32 }

// AddBusy counts the calls in progress, for a session and its ancestors.
func AddBusy(s *session.Session, calls int32) {
	for ; s != nil; s = s.Parent {
		session.State[activity](s).calls.Add(calls)
	}
}

func IsBusy(s *session.Session) bool { return session.State[activity](s).calls.Load() > 0 }

// Table says what becomes of each system call, by number.
type Table []Entry

// Entry is what the filter does with a call, and who handles it if it is trapped.
type Entry struct {
	Name string
	Rule filter.Rule
	// Handle answers the call, or returns the error that it must fail with.
	Handle func(*Call) error
}

// If is a case in which a call is trapped.
func If(tests ...filter.Test) filter.Case { return filter.When(filter.Notify, tests...) }

// Trap sends a call to a handler: always, or in the cases given.
func (t Table) Trap(number int, name string, handle func(*Call) error, cases ...filter.Case) {
	if cases == nil {
		cases = filter.Always(filter.Notify)
	}
	t[number] = Entry{name, cases, handle}
}

func (t Table) TrapsAny() bool {
	isTrap := func(c filter.Case) bool { return c.Action == filter.Notify }
	return slices.ContainsFunc(t, func(e Entry) bool { return slices.ContainsFunc(e.Rule, isTrap) })
}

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

// spinLimit is a few times as long as a change takes on a local disk.
const spinLimit = 200 * time.Microsecond

// lock spins before it sleeps. Putting a worker to sleep and waking it costs more than the change that it waits for.
func (all *changes) lock() {
	for start := time.Now(); !all.mu.TryLock(); {
		if time.Since(start) > spinLimit {
			all.mu.Lock()
			return
		}
		// The lock's holder may be handing a descriptor to a caller that needs this processor.
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
}

// ExcludeChanges keeps other calls from changing files until this call is answered, if the supervisor performs the
// session's changes. It must precede the lookup: a path must not be judged while an ancestor directory is renamed.
func (c *Call) ExcludeChanges() {
	if c.Session.Policy.Performs.Changes && !c.excludesChanges {
		c.changes.lock()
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
