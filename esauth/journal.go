package esauth

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/session"
)

// maxListed bounds each list of an end record.
const maxListed = 16

// journal is where one session's records go. Those of its descendants go there too.
type journal struct {
	detail  event.Detail
	deliver func(Record)
	open    atomic.Bool // between Begin and End

	allowed, denied, blocked atomic.Uint64

	mu        sync.Mutex
	unreached []Unreached
	ended     []Process
	changes   *Changes
	ending    Ending
	admitted  map[grant.Endpoint]bool
	recent    []remembered // the latest last
}

func openJournal(s *session.Session) *journal {
	if s == nil || !session.State[journal](s).open.Load() {
		return nil
	}
	return session.State[journal](s)
}

func (j *journal) count(r *ruling, enforcement Enforcement) {
	switch {
	case r.moot:
	case !r.denied():
		j.allowed.Add(1)
	case enforcement.Outcome == Blocked:
		j.blocked.Add(1)
		fallthrough
	default:
		j.denied.Add(1)
	}
}

// NoteDial takes the result of a connection that a facet allowed, before the caller learns it. The last one to each host and port counts.
func (a *Authorizer) NoteDial(s *session.Session, to grant.Endpoint, failure string) {
	if policy.HostOf(policy.NetFacet(grant.Connect, to)) == policy.Loopback {
		to.Host = "localhost" // clients try each of its addresses
	}
	j, target := session.State[journal](s), to.String()
	j.mu.Lock()
	defer j.mu.Unlock()
	j.unreached = slices.DeleteFunc(j.unreached, func(u Unreached) bool { return u.Target == target })
	if failure != "" && len(j.unreached) < maxListed {
		j.unreached = append(j.unreached, Unreached{Target: target, Error: failure})
	}
}

// maxAdmitted names are remembered. After that one may be recorded a second time.
const maxAdmitted = 4096

// noteAdmission records a name's first use, in each session that has it by a domain alone.
func noteAdmission(s *session.Session, to grant.Endpoint) {
	for ; s != nil; s = s.Parent {
		domain, isAdmitted := s.Policy.ByDomainAlone(to)
		if !isAdmitted || !session.State[journal](s).isFirstUse(to) {
			continue
		}
		r := Record{Change: &Change{Action: Admitted, Specs: []string{policy.NetFacet(grant.Connect, to).String()}, Domain: domain.String()}}
		stamp(&r, ChangeRecord, s)
		deliverDecision(s, r, new(event.Event), event.Decisions)
	}
}

func (j *journal) isFirstUse(to grant.Endpoint) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.admitted[to] {
		return false
	} else if j.admitted == nil || len(j.admitted) == maxAdmitted {
		j.admitted = map[grant.Endpoint]bool{}
	}
	j.admitted[to] = true
	return true
}

// NoteEnded takes a process that outlived the command, and is about to be killed.
func (a *Authorizer) NoteEnded(s *session.Session, p Process) {
	j := session.State[journal](s)
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.ended) < maxListed {
		j.ended = append(j.ended, p)
	}
}

// NoteEnding takes the rest of a session's end record.
func (a *Authorizer) NoteEnding(s *session.Session, ending Ending) {
	j := session.State[journal](s)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ending = ending
}

// NoteChanges takes the counts for a session's end record.
func (a *Authorizer) NoteChanges(s *session.Session, changes *Changes) {
	j := session.State[journal](s)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.changes = changes
}

func (j *journal) endRecord(status int) Record {
	j.mu.Lock()
	defer j.mu.Unlock()
	counts := Counts{Allowed: j.allowed.Load(), Denied: j.denied.Load(), Blocked: j.blocked.Load()}
	return Record{Status: &status, Counts: &counts, Unreached: slices.Clone(j.unreached), Ended: slices.Clone(j.ended), Changes: j.changes, Ending: j.ending}
}
