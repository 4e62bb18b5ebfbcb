package esauth

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/session"
)

// maxListed bounds each list of an end record.
const maxListed = 16

// ledger is where one session's records go. Those of its descendants go there too.
type ledger struct {
	detail  event.Detail
	deliver func(Record)
	open    atomic.Bool // between Begin and End

	allowed, denied, blocked atomic.Uint64

	mu        sync.Mutex
	unreached []Unreached
	ended     []Process
	admitted  *simplelru.LRU[grant.Endpoint, struct{}]
	recent    []remembered // the latest last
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

// NoteDial takes the result of a connection that a facet allowed, before the caller learns it. The last one to each host and port counts.
func (a *Authorizer) NoteDial(s *session.Session, to grant.Endpoint, failure string) {
	if policy.HostOf(policy.NetFacet(grant.Connect, to)) == policy.Loopback {
		to.Host = "localhost" // clients try each of its addresses
	}
	l, target := session.State[ledger](s), to.String()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unreached = slices.DeleteFunc(l.unreached, func(u Unreached) bool { return u.Target == target })
	if failure != "" && len(l.unreached) < maxListed {
		l.unreached = append(l.unreached, Unreached{Target: target, Error: failure})
	}
}

// maxAdmitted names are remembered. After that one may be recorded a second time.
const maxAdmitted = 4096

// noteAdmission records a name's first use, in each session that has it by a domain alone.
func noteAdmission(s *session.Session, to grant.Endpoint) {
	for ; s != nil; s = s.Parent {
		domain, isAdmitted := s.Policy.ByDomainAlone(to)
		if !isAdmitted || !session.State[ledger](s).isFirstUse(to) {
			continue
		}
		r := Record{Change: &Change{Action: Admitted, Specs: []string{policy.NetFacet(grant.Connect, to).String()}, Domain: domain.String()}}
		stamp(&r, ChangeRecord, s)
		deliverDecision(s, r, new(event.Event), event.Decisions)
	}
}

func (l *ledger) isFirstUse(to grant.Endpoint) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.admitted == nil {
		l.admitted, _ = simplelru.NewLRU[grant.Endpoint, struct{}](maxAdmitted, nil) // the size is positive
	}
	isFirst := !l.admitted.Contains(to)
	l.admitted.Add(to, struct{}{})
	return isFirst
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

// complete adds the ledger's counts and lists to an end record.
func (l *ledger) complete(end *Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	end.Counts = &Counts{Allowed: l.allowed.Load(), Denied: l.denied.Load(), Blocked: l.blocked.Load()}
	end.Unreached, end.Ended = slices.Clone(l.unreached), slices.Clone(l.ended)
}
