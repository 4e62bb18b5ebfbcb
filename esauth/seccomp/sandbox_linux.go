package seccomp

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/nest"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// Sandbox is what the source keeps for a session.
type Sandbox struct {
	source  *Source
	server  *trap.Server
	session *session.Session
	tempDir string
	shm     sharedMemory
	// filler and openers are from the hooks of the session and of its ancestors.
	filler  Filler
	openers []Opener
	amend   func(*operation.Op) // or nil

	commandPID atomic.Int64 // zero until the first exec
	hops       procfs.ByThread[event.NextExec]

	// mu guards the rest. The lock on changes comes before mu, and shm.mu is never taken under mu.
	mu      sync.Mutex
	streams []stream
	ipc     map[ipcObject]int32 // to its key
}

func SandboxOf(s *session.Session) *Sandbox { return session.State[Sandbox](s) }

// Add opens a session. The session's policy gains a /dev/shm of its own.
func (s *Source) Add(added *session.Session, tempDir string) (*Sandbox, error) {
	b, hooks := SandboxOf(added), HooksOf(added)
	if added.Children != nil && hooks.Narrower == nil {
		return nil, errors.New("nothing can narrow the programs of this command")
	}
	b.source, b.server, b.session, b.tempDir = s, &s.server, added, tempDir
	b.ipc = map[ipcObject]int32{}
	b.filler, b.openers, b.amend = hooks.Filler, hooks.Openers, hooks.Amend
	if b.session.Parent != nil {
		parent := SandboxOf(b.session.Parent)
		b.filler, b.openers = cmp.Or(b.filler, parent.filler), slices.Concat(b.openers, parent.openers)
	}
	b.planSharedMemory()
	if b.session.IsChildren() {
		b.commandPID.Store(-1) // the session has no command of its own
	} else if b.session.Parent == nil {
		s.server.Root = b.session
	}
	return b, b.session.Open()
}

func (b *Sandbox) Session() *session.Session { return b.session }

func (b *Sandbox) Source() *Source { return b.source }

func (b *Sandbox) Label() uint64 { return b.server.Labels.Of(b.session) }

// WithRuleset lends the session's Landlock layer, which stays open meanwhile even if the session ends.
func (b *Sandbox) WithRuleset(use func(ruleset int) error) error {
	return landlock.Lend(b.session, use)
}

// JoinArguments are those of the prctl by which a process enters the session.
func (b *Sandbox) JoinArguments() [3]uintptr {
	return [3]uintptr{nest.Option, nest.Join, uintptr(b.Label())}
}

// Seal lets no more processes join the session, and reports whether any has.
func (b *Sandbox) Seal() (inhabited bool) { return nest.Close(b.session) }

// Settle waits, briefly, for the calls in progress to be recorded. A denial is
// recorded after it is answered, by when the command may have exited.
func (b *Sandbox) Settle() {
	for deadline := time.Now().Add(time.Second); trap.IsBusy(b.session) && time.Now().Before(deadline); {
		time.Sleep(50 * time.Microsecond)
	}
}

// Sees reports whether a process belongs to the session or to a descendant.
func (b *Sandbox) Sees(pid int) bool { return b.session.Contains(b.server.SessionOf(pid)) }

// Members returns a test for the labels of the session and of its descendants.
func (b *Sandbox) Members() func(label uint64) bool {
	labels := map[uint64]bool{}
	for _, s := range b.session.Family() {
		labels[b.server.Labels.Of(s)] = true
	}
	return func(label uint64) bool { return labels[label] }
}

func (b *Sandbox) Close() {
	b.server.TryDeferred()
	b.source.network.Release(b.session)
	if terminals := b.source.terminals; terminals != nil {
		terminals.Release(b.session)
	}
	b.mu.Lock()
	for _, s := range b.streams {
		_ = unix.Close(s.fd)
	}
	for object := range b.ipc {
		object.remove()
	}
	b.streams = nil
	clear(b.ipc)
	b.mu.Unlock()
	b.shm.remove()
}
