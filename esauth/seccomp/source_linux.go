// Package seccomp is the authorizer's event source on Linux. It says what becomes of each system call, and turns the
// calls on files and processes into events.
//
// The package serves package launcher, and cannot be used without it.
package seccomp

import (
	"cmp"
	"errors"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/sockets"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trace"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

type Config struct {
	Authorizer *esauth.Authorizer
	// Plan is the outermost session's.
	Plan *plan.Plan
	// Labels, if not zero, are the labels to give the sessions.
	Labels spawn.Labels
	// Nest is given a connection to each process that asks for a child session.
	Nest func(parent *Sandbox, connection int) error
	// Hooks are the outermost session's.
	Hooks Hooks
}

// Source serves one filter, and with it a session and all its descendants.
type Source struct {
	server  trap.Server
	network *sockets.Network
	tracer  *trace.Tracer
	mounts  Mounts                // or nil
	reads   map[int]untrappedRead // by the number of the call
	nest    func(parent *Sandbox, connection int) error
	onExec  func(pid int)
	// Substitute is as in Hooks, but never nil.
	Substitute func(canonical string) string

	terminals     Terminals     // or nil
	terminalNeeds atomic.Uint32 // a bit for each that was seen
}

// New returns a source with no sessions yet.
func New(config Config) *Source {
	p := config.Plan
	s := &Source{nest: config.Nest, onExec: config.Hooks.OnExec, server: trap.Server{
		Plan: p, Authorizer: config.Authorizer, Labels: cmp.Or(config.Labels, spawn.NewLabels()), Table: newTable(),
		Surroundings: func(s *session.Session) resolve.Surroundings { return SandboxOf(s).Surroundings() },
	}}
	s.tracer, s.terminals = trace.New(&s.server), config.Hooks.Terminals
	s.reads, s.mounts = map[int]untrappedRead{}, config.Hooks.Mounts
	if s.mounts != nil {
		s.server.OnAllowed = s.mounts.NoteAllowed
	}
	if s.Substitute = config.Hooks.Substitute; s.Substitute == nil {
		s.Substitute = func(string) string { return "" }
	}
	t := table{s.server.Table, s, p}
	t.addFiles()
	t.addLegacy()
	t.addProcesses()
	t.addRefusals()
	s.network = sockets.New(&s.server, config.Hooks.Hosts, config.Hooks.Loopback, config.Hooks.NewKeeper)
	for _, edit := range config.Hooks.Calls {
		edit(s)
	}
	return s
}

func (s *Source) Filter() []unix.SockFilter {
	rules := make([]filter.Rule, len(s.server.Table))
	for number, e := range s.server.Table {
		rules[number] = e.Rule
	}
	return filter.Compile(auditArch, rules)
}

// Confine has the outermost session's command start under its floor and the filter.
func (s *Source) Confine(c *spawn.Command) error {
	if !s.server.Plan.Traps.Any && s.server.Table.TrapsAny() {
		return errors.New("the filter traps calls, and the plan has no authorizer to answer them")
	}
	root := s.server.Root
	c.Ruleset, c.Label, c.Filter = landlock.Ruleset(root), s.server.Labels.Of(root), s.Filter()
	return nil
}

func (s *Source) Serve(listener int) { s.server.Serve(listener) }

// SessionOf returns nil for a process that is in none of the sessions.
func (s *Source) SessionOf(pid int) *session.Session { return s.server.SessionOf(pid) }

// ReapOrphans reaps this process's children as they die, from now on.
func (s *Source) ReapOrphans() { s.tracer.Start() }

func (s *Source) Server() *trap.Server { return &s.server }

func (s *Source) Network() *sockets.Network { return s.network }
