package esauth

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/session"
)

// maxListed bounds the processes that an end record lists.
const maxListed = 16

// ledger is where one session's records go. Those of its descendants go there too.
type ledger struct {
	detail  event.Detail
	deliver func(Record)
	open    atomic.Bool // between Begin and End

	allowed, denied, blocked atomic.Uint64

	mu    sync.Mutex
	ended []Process
}

func openLedger(s *session.Session) *ledger {
	if s == nil || !session.State[ledger](s).open.Load() {
		return nil
	}
	return session.State[ledger](s)
}

func (l *ledger) count(r *ruling, enforcement Enforcement) {
	switch {
	case r.moot:
	case !r.denied():
		l.allowed.Add(1)
	case enforcement.Outcome == Blocked:
		l.blocked.Add(1)
		fallthrough
	default:
		l.denied.Add(1)
	}
}

// NoteEnded takes a process that outlived the command, and is about to be killed.
func (a *Authorizer) NoteEnded(s *session.Session, p Process) {
	l := session.State[ledger](s)
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.ended) < maxListed {
		l.ended = append(l.ended, p)
	}
}

func (l *ledger) complete(end *Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	end.Counts = &Counts{Allowed: l.allowed.Load(), Denied: l.denied.Load(), Blocked: l.blocked.Load()}
	end.Ended = slices.Clone(l.ended)
}
