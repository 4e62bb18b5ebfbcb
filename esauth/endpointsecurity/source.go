// Package endpointsecurity is the authorizer's source of events on macOS. It is
// tested against a fake of Apple's library, and has not run on a Mac.
//
// The package serves the supervisor. Programs start sessions through package launcher.
package endpointsecurity

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/macos/libes"
	"github.com/contain/contain/session"
)

type Config struct {
	Authorizer *esauth.Authorizer
	// Fatal is told, once and on a goroutine of its own, that events were lost or
	// the client failed. It must end the session, which is denied everything from then on.
	Fatal func(error)
}

// Abilities are what the system gave the client.
type Abilities struct {
	// Descendants says that the client hears of this process's descendants alone.
	// Otherwise every process on the machine waits for it, so it must never be stopped.
	Descendants bool
	// FailClosed says that the system denies what the client does not answer.
	FailClosed bool
}

// host is what a Source takes from the system.
type host struct {
	lib  *libes.Library
	pid  int
	find resolve.Finder
	// started returns when the process that now has a pid began, or zero.
	started func(pid int) (microseconds int64)
}

// Source is an Endpoint Security client that serves one session, and the one that its programs share.
type Source struct {
	host
	config    Config
	abilities Abilities
	tree      tree

	// gate is held while a message is handled, and guards the next three fields. The lock order is gate, and then
	// either a request's mu or the tree's mu.
	gate     sync.Mutex
	phase    phase
	heard    bool
	sequence uint64

	waiting sync.Map // each *request that has no answer yet
	workers sync.WaitGroup
	failed  atomic.Bool
	close   func() error
}

type phase uint8

const (
	serving phase = iota
	closing
	deleted
)

// Govern makes the next child of this process the command of s. That child must start as /usr/bin/sandbox-exec, whose
// own exec is taken for the user's act. Terminal is the path of the pty that was made for the command, if any.
func (src *Source) Govern(s *session.Session, terminal string) { src.tree.expect(s, terminal) }

func (src *Source) Abilities() Abilities { return src.abilities }

// Members returns the ids of the session's processes, in order. The news of a
// fork or an exit can lag, so whoever ends them must ask until none is left.
func (src *Source) Members() []int { return src.tree.pids(src.started) }

// Close denies what still waits and deletes the client. From then on nothing
// here governs the session's processes, so end them first.
func (src *Source) Close() error { return src.close() }

// handle takes one message. Every later message waits behind it, so handle does no I/O.
func (src *Source) handle(client libes.Client, m libes.Message) {
	src.gate.Lock()
	defer src.gate.Unlock()
	if src.phase == deleted {
		return
	}
	r := &request{source: src, client: client, message: m, waits: m.IsAuth()}
	defer r.denyOnPanic()
	if m.Version() < libes.OldestVersion {
		const format = "its messages have version %d, and %d is needed; update macOS"
		src.fail(fmt.Errorf(format, m.Version(), libes.OldestVersion))
		r.answer(false)
		return
	}
	src.checkSequence(m.Sequence())

	r.actor = m.Actor()
	if !r.waits {
		src.tree.follow(m, r.actor)
		return
	}
	var err error
	if r.member, err = src.tree.admit(m, r.actor); err != nil {
		src.fail(err)
	}
	switch {
	case r.member == nil:
		r.answer(true) // the process is not in a session, so the event is not recorded
	case src.phase == closing:
		r.answer(false)
	default:
		r.start()
	}
}

// checkSequence ends the session at a gap. What was lost may have been allowed
// unseen, or have been the fork of a process that would then pass for an outsider.
func (src *Source) checkSequence(sequence uint64) {
	lost := int64(sequence - src.sequence - 1)
	isGap := src.heard && lost != 0
	src.heard, src.sequence = true, sequence
	if !isGap {
		return
	}
	err := fmt.Errorf("%d events were lost before number %d", lost, sequence)
	isFirst := src.failed.CompareAndSwap(false, true)
	if src.phase != serving {
		return
	}
	recorded := make(chan struct{})
	src.workers.Go(func() {
		defer close(recorded)
		e := &event.Event{Call: "sequence gap", Target: err.Error()}
		e.Refusal = "nobody ruled on the events that were lost"
		src.config.Authorizer.Authorize(src.tree.governed(), esauth.Unknown, e, settled{})
	})
	if isFirst {
		go func() {
			<-recorded
			src.report(err)
		}()
	}
}

func (src *Source) fail(err error) {
	if src.failed.CompareAndSwap(false, true) {
		go src.report(err)
	}
}

func (src *Source) report(err error) {
	src.config.Fatal(fmt.Errorf("the Endpoint Security client failed: %w", err))
}

func (src *Source) enter(p phase) {
	src.gate.Lock()
	defer src.gate.Unlock()
	src.phase = p
}

// drainTimeout is how long Close waits for records. A decision can hang on a dead volume.
const drainTimeout = 5 * time.Second

// drain leaves no message retained, which deleting the client requires.
func (src *Source) drain() {
	src.enter(closing)
	for r := range src.waiting.Range {
		r.(*request).giveUp("the session ended before a decision")
	}
}
