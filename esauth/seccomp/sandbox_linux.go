package seccomp

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

// Setup is what a session is given when it starts.
type Setup struct {
	Session *session.Session
	Parent  *Sandbox
	// Ruleset is the session's Landlock layer, or -1. The sandbox takes it over.
	Ruleset int
	TempDir string
}

// Sandbox is what the source keeps for a session.
type Sandbox struct {
	source   *Source
	session  *session.Session
	parent   *Sandbox
	children *Sandbox // of the programs that the command starts, if they are narrowed
	label    uint64
	tempDir  string
	shm      sharedMemory
	busy     atomic.Int32

	mu         sync.Mutex
	ruleset    int
	streams    []int
	joined     bool // a process has been put in the session
	commandPID int  // zero until the first exec
	hops       map[int]hop
	terminals  map[resolve.ID]int  // to a handle on the slave
	ipc        map[ipcObject]int32 // to its key
	listeners  []*listener
	pruneAt    int // how many listeners it takes to look for closed ones
	bound      map[boundName]bool
}

// Add makes a session known. Its policy gains the private /dev/shm.
func (s *Source) Add(setup Setup) (*Sandbox, error) {
	index := s.labels.Add(1)
	if index >= 1<<labelIndexBits {
		return nil, errors.New("this supervisor has served as many sessions as it can number")
	}
	b := &Sandbox{
		source: s, session: setup.Session, parent: setup.Parent, label: s.labelBase | index,
		ruleset: setup.Ruleset, tempDir: setup.TempDir,
		hops: map[int]hop{}, terminals: map[resolve.ID]int{}, ipc: map[ipcObject]int32{}, bound: map[boundName]bool{},
	}
	b.planSharedMemory()
	switch {
	case b.parent == nil:
		s.root, b.joined = b, true
	case b.session.IsChildren():
		b.parent.children, b.joined, b.commandPID = b, true, -1
	}
	s.sandboxes.add(b)
	return b, nil
}

// Label returns what marks the session's processes.
func (b *Sandbox) Label() uint64 { return b.label }

// Ruleset returns the session's Landlock layer, which stays the sandbox's, or -1.
func (b *Sandbox) Ruleset() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ruleset
}

// WithRuleset lends a copy of the layer, which stays open even if the session ends.
func (b *Sandbox) WithRuleset(use func(ruleset int) error) error {
	b.mu.Lock()
	ruleset, err := dup(b.ruleset)
	b.mu.Unlock()
	if err != nil {
		return err
	}
	defer unix.Close(ruleset)
	return use(ruleset)
}

// Settle waits, briefly, for the calls in hand to be recorded. A denial is
// recorded after it is answered, by when the command may have exited.
func (b *Sandbox) Settle() {
	for deadline := time.Now().Add(time.Second); b.busy.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(50 * time.Microsecond)
	}
}

// addBusy counts a call for the session and its ancestors.
func (b *Sandbox) addBusy(calls int32) {
	for ; b != nil; b = b.parent {
		b.busy.Add(calls)
	}
}

// AdoptStreams keeps copies of the command's standard streams, so that it can
// reopen them, and notes its controlling terminal, if that is not -1.
func (b *Sandbox) AdoptStreams(streams []int, terminal int) {
	b.adoptTerminal(terminal)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, stream := range streams {
		if fd, err := dup(stream); err == nil {
			b.streams = append(b.streams, fd)
		}
	}
}

// Sees reports whether a process belongs to the session or to a descendant.
func (b *Sandbox) Sees(pid int) bool {
	other := b.source.sandboxOf(pid)
	return other != nil && b.session.Contains(other.session)
}

// family returns the sandbox and its descendants, by label.
func (b *Sandbox) family() map[uint64]*Sandbox { return b.source.sandboxes.within(b.session) }

// Members returns a test for the labels of the session and of its descendants.
func (b *Sandbox) Members() func(label uint64) bool {
	family := b.family()
	return func(label uint64) bool { return family[label] != nil }
}

// Close forgets the session, so that any process still in it is denied
// everything, and removes what was made for it.
func (b *Sandbox) Close() {
	b.source.sandboxes.remove(b)
	b.mu.Lock()
	for _, fd := range append(b.streams, b.ruleset) {
		_ = unix.Close(fd)
	}
	for _, terminal := range b.terminals {
		_ = unix.Close(terminal)
	}
	for object := range b.ipc {
		object.remove()
	}
	b.ruleset, b.streams = -1, nil
	clear(b.terminals)
	clear(b.ipc)
	b.dropListeners(func(*listener) bool { return true })
	b.mu.Unlock()
	b.shm.remove()
}

// dup copies one of the sandbox's descriptors, so that it outlives Close.
func dup(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3) }
