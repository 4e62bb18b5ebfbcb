package seccomp

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/names"
	"github.com/contain/contain/internal/linux/spawn"
)

// Config is what a Source needs to know of the host and the mode.
type Config struct {
	Authorizer *esauth.Authorizer
	ABI        landlock.ABI
	// SkipOpens leaves read-only opens to Landlock; SkipStat lets stat through.
	SkipOpens, SkipStat bool
	// WatchTerminal notes whether the command misses a terminal that it was not given.
	WatchTerminal bool
	// Nest is given a connection to each process that asks for a child session.
	Nest func(parent *Sandbox, connection int) error
}

// labelIndexBits are the low bits of a label, which number one supervisor's
// sessions. The rest is random, and tells its processes from all others.
const labelIndexBits = 24

// Source serves one filter, and with it a session and all its descendants.
type Source struct {
	config   Config
	table    table
	listener filter.Listener
	workers  pool
	// capabilities are this process's own, which it must not lend to a caller.
	capabilities [2]unix.CapUserData

	root      *Sandbox
	sandboxes registry
	labelBase uint64
	labels    atomic.Uint64
	narrowing sync.Map // the pid of each new image that is being narrowed, to its *Sandbox

	kept      *keptSockets // nil if sockets can be copied from the caller
	bindings  bindings
	names     names.Table
	resolvers resolvers

	terminalNeeds atomic.Uint32 // a bit for each that was seen
}

// New returns a source with no sessions yet.
func New(config Config) *Source {
	s := &Source{config: config}
	s.labelBase = (1<<62 | rand.Uint64()>>2) >> labelIndexBits << labelIndexBits
	if !canCopyDescriptors() {
		s.kept = newKeptSockets(SameTree(s.labelBase))
	}
	s.table = newTable(config, s.kept != nil)
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &s.capabilities[0])
	return s
}

// Filter returns the filter whose notifications this source handles.
func (s *Source) Filter() []unix.SockFilter {
	rules := make([]filter.Rule, len(s.table))
	for number, e := range s.table {
		rules[number] = e.rule
	}
	return filter.Compile(auditArch, rules)
}

// Serve starts answering the filter's notifications.
func (s *Source) Serve(listener int) {
	s.listener = filter.Listener(listener)
	s.listener.WakeInPlace()
	s.workers.start(s)
}

// IsLabel reports whether a value could be a session's label. A process outside
// any session has the label "unlimited", or a small number.
func IsLabel(label uint64) bool { return label>>62 == 1 }

// SameTree returns a test for the labels of every session that shares a
// supervisor with the given one.
func SameTree(label uint64) func(uint64) bool {
	return func(other uint64) bool { return other>>labelIndexBits == label>>labelIndexBits }
}

// sandboxOf resolves a thread to its session, or to nil.
func (s *Source) sandboxOf(tid int) *Sandbox {
	label, err := spawn.LabelOf(tid)
	if err != nil {
		return nil
	}
	return s.sandboxes.find(label)
}

// callerOf is sandboxOf for a thread that is known to be under the filter.
func (s *Source) callerOf(tid int) *Sandbox {
	if s.labels.Load() == 1 {
		return s.root
	}
	return s.sandboxOf(tid)
}
