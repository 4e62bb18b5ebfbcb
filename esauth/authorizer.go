package esauth

import (
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

// Caller is the process behind an event, as its event source knows it.
type Caller interface {
	// Describe is called before the answer, and only if a record will be made.
	Describe() Process
	// Answer delivers the verdict and says what came of it.
	Answer(event.Verdict) Enforcement
}

// Authorizer decides and records the events of a tree of sessions. It is for
// event sources, whose half of the exchange is internal to this module.
type Authorizer struct {
	home func() string // canonical

	mu       sync.RWMutex
	journals map[*session.Session]*journal
}

// journal is where one session's records go. Those of its descendants go there too.
type journal struct {
	session *session.Session
	parent  *journal
	detail  event.Detail
	deliver func(Record)

	allowed, denied, blocked atomic.Uint64
}

// NewAuthorizer returns an authorizer that never suggests granting home.
func NewAuthorizer(home string) *Authorizer {
	canonical := sync.OnceValue(func() string {
		if resolved, err := filepath.EvalSymlinks(home); err == nil {
			return resolved
		}
		return home
	})
	return &Authorizer{home: canonical, journals: map[*session.Session]*journal{}}
}

// Begin opens a session with its start record. From then on deliver, which may
// be nil, gets the session's records, possibly from several goroutines at once.
func (a *Authorizer) Begin(s *session.Session, start Record, detail event.Detail, deliver func(Record)) {
	a.mu.Lock()
	j := &journal{session: s, parent: a.journals[s.Parent], detail: detail, deliver: deliver}
	a.journals[s] = j
	a.mu.Unlock()

	start.Children, start.Grant = s.IsChildren(), []Granted{}
	for _, entry := range s.Policy.Entries {
		start.Grant = append(start.Grant, Granted{Spec: entry.Facet.String(), Origin: entry.Origin})
	}
	j.announce(StartRecord, start)
}

// End closes a session with its end record.
func (a *Authorizer) End(s *session.Session, status int) {
	a.mu.Lock()
	j := a.journals[s]
	delete(a.journals, s)
	a.mu.Unlock()
	if j != nil {
		counts := Counts{Allowed: j.allowed.Load(), Denied: j.denied.Load(), Blocked: j.blocked.Load()}
		j.announce(EndRecord, Record{Status: &status, Counts: &counts})
	}
}

func (j *journal) announce(kind RecordType, r Record) {
	stamp(&r, kind, j.session)
	for ; j != nil; j = j.parent {
		if j.deliver != nil {
			j.deliver(r)
		}
	}
}

func stamp(r *Record, kind RecordType, s *session.Session) {
	r.Version, r.Type, r.Time, r.Session = FormatVersion, kind, time.Now().UTC(), s.ID
	if s.Parent != nil {
		r.Parent = s.Parent.ID
	}
}

// Authorize takes one event through decision, answer and record. A caller
// whose session is nil, or has ended, is denied.
func (a *Authorizer) Authorize(s *session.Session, op Operation, e *event.Event, caller Caller) {
	a.mu.RLock()
	own := a.journals[s]
	a.mu.RUnlock()
	if own == nil {
		caller.Answer(event.Verdict{Errno: unix.EACCES})
		return
	}

	r := a.decide(s, op, e)
	level, wanted := r.detail(), false
	for j := own; j != nil; j = j.parent {
		wanted = wanted || j.detail >= level
	}
	var process Process
	var asked time.Time // before the answer, after which the caller's next call may overtake this record
	if wanted {
		process, asked = caller.Describe(), time.Now().UTC()
		for _, o := range []*resolve.Object{e.Object, e.Second} {
			if o != nil {
				o.Stat() // as it was before the operation, and while it has a handle
			}
		}
	}

	verdict := event.Verdict{Errno: r.errno, Root: r.root}
	if r.deniedBy != nil && r.deniedBy.Advisory {
		verdict.Errno = 0
	}
	enforcement := caller.Answer(verdict)
	if r.denied() && enforcement.Outcome != Blocked {
		enforcement = Enforcement{Outcome: NoOutcome}
	}

	for j := own; j != nil; j = j.parent {
		j.count(&r, enforcement)
	}
	if wanted {
		record := a.decisionRecord(s, e, &r, process, enforcement)
		record.Time = asked
		own.record(record, e, level)
	}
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

func (j *journal) record(r Record, e *event.Event, level event.Detail) {
	for ; j != nil; j = j.parent {
		if j.deliver == nil || j.detail < level {
			continue
		}
		// A child session's launcher runs inside the parent, and must not learn
		// from a record what the parent hides. Nor from getting one: the least detail
		// has only the denials of files that exist.
		if outer := j.session.Parent; outer == nil || !hides(outer, e) {
			j.deliver(r)
		} else if j.detail > event.Denials {
			j.deliver(redacted(r))
		}
	}
}

func hides(s *session.Session, e *event.Event) bool {
	isOutside := func(dir string) bool { return !s.Policy.Reach(dir).Visible() }
	isHidden := func(o *resolve.Object) bool {
		return o != nil && (!isVisible(s, o) || slices.ContainsFunc(o.Left, isOutside))
	}
	return !e.Own && isHidden(e.Object) || isHidden(e.Second)
}

func redacted(r Record) Record {
	for _, resource := range []*Resource{&r.Observation.Resource, &r.Observation.Destination} {
		*resource = Resource{RequestedPath: resource.RequestedPath}
	}
	r.Policy = Policy{Decision: r.Policy.Decision, DeniedBy: r.Policy.DeniedBy, Reason: "outside the parent session's grant"}
	r.Observation.Routine = false
	return r
}

// Evaluate says what policy makes of an event that nobody is waiting on.
func (a *Authorizer) Evaluate(s *session.Session, op Operation, e *event.Event) Record {
	r := a.decide(s, op, e)
	return a.decisionRecord(s, e, &r, Process{}, Enforcement{Outcome: NoOutcome})
}

func (a *Authorizer) decisionRecord(s *session.Session, e *event.Event, r *ruling, process Process, enforcement Enforcement) Record {
	record := Record{
		Process:     process,
		Observation: Observation{Operation: r.op, Call: e.Call, Argv: e.Argv, Target: e.Target, Routine: r.routine},
		Policy:      Policy{Decision: Allow, Reason: r.reason, Facet: r.facet},
		Enforcement: enforcement,
	}
	stamp(&record, DecisionRecord, s)
	object := e.Object
	if r.object != nil {
		object = r.object
	}
	record.Observation.Resource = identify(object)
	if r.op == Rename || r.op == Link {
		record.Observation.Destination = identify(e.Second)
	}
	if e.Target == "" && e.Endpoint.Host != "" {
		record.Observation.Target = e.Endpoint.String()
	}
	if r.denied() {
		record.Policy.Decision, record.Policy.DeniedBy = Deny, r.deniedBy.ID
		record.Policy.Suggestion, record.Policy.Flags = a.suggest(r.needs)
	}
	return record
}
