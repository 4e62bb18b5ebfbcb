package esauth

import (
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/guard"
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
	home  func() string // canonical
	hooks event.Hooks[Record]
	save  func(Operation, *event.Event) (done func(), err error)
}

// NewAuthorizer returns an authorizer that never suggests granting home.
func NewAuthorizer(home string) *Authorizer {
	return &Authorizer{home: sync.OnceValue(func() string { return resolve.Canonical(home) })}
}

// SetHooks must come before any session begins.
func (a *Authorizer) SetHooks(hooks event.Hooks[Record]) { a.hooks = hooks }

// SetJournal has save called before each allowed change. If that returns a done, it is called after the change.
func (a *Authorizer) SetJournal(save func(Operation, *event.Event) (done func(), err error)) {
	a.save = save
}

// saveOrDeny never lets a change be made unsaved.
func (a *Authorizer) saveOrDeny(s *session.Session, e *event.Event, r *ruling) (done func()) {
	done, err := a.save(r.op, e)
	if err == nil {
		return done
	}
	r.fail(s, "it could not be saved for undo: ", err)
	return done
}

// fail denies an allowed call, because something that had to come before it has failed.
func (r *ruling) fail(s *session.Session, reason string, err error) {
	errno := unix.EIO
	errors.As(err, &errno)
	for s.Parent != nil {
		s = s.Parent
	}
	*r = ruling{op: r.op, errno: errno, refusal: errno, deniedBy: s, reason: reason + err.Error()}
}

// NoteChange records a change of the session's grant.
func (a *Authorizer) NoteChange(s *session.Session, c Change) {
	announce(s, ChangeRecord, Record{Change: &c})
}

// holds keeps a call that would be denied waiting for the user. If it reports true, the call is the caller's to repeat.
func (a *Authorizer) holds(s *session.Session, e *event.Event, r *ruling, caller Caller) bool {
	waiter, canWait := caller.(event.Waiter)
	if !s.Asks || !canWait || r.routine || r.needs == nil {
		return false
	}
	record := a.decisionRecord(s, e, r, caller.Describe(), Enforcement{Outcome: NoOutcome})
	if a.hooks.IsProbe != nil && a.hooks.IsProbe(record) {
		return false
	}
	judgeAgain, leave := a.hooks.Hold(record)
	if judgeAgain == nil {
		return false
	}
	defer leave()
	waiter.RepeatAfter(judgeAgain)
	return true
}

// Begin opens a session with its start record. From then on deliver, which may
// be nil, gets the session's records, possibly from several goroutines at once.
func (a *Authorizer) Begin(s *session.Session, start Record, detail event.Detail, deliver func(Record)) {
	l := session.State[ledger](s)
	l.detail, l.deliver = detail, deliver
	l.open.Store(true)

	start.Children, start.Grant = s.IsChildren(), []Granted{}
	for _, entry := range s.Policy.Entries {
		start.Grant = append(start.Grant, Granted{Spec: entry.Facet.String(), Origin: entry.Origin})
	}
	start.Guards = guardsOf(s)
	announce(s, StartRecord, start)
}

// guardsOf lists a session's own guards, and then those of each session around it.
func guardsOf(s *session.Session) (guards []Guard) {
	for owner := s; owner != nil; owner = owner.Parent {
		set := owner.Policy.Guards
		if set == nil {
			continue
		}
		for _, rule := range set.Rules {
			g := guardOf(rule)
			if owner != s {
				g.Session, g.Pattern = owner.ID, set.FromAnywhere(rule.Pattern)
			}
			guards = append(guards, g)
		}
	}
	return guards
}

func guardOf(r guard.Rule) Guard {
	return Guard{Kind: string(r.Kind), Pattern: r.Pattern, Origin: r.Origin}
}

// End closes a session with its end record.
func (a *Authorizer) End(s *session.Session, status int) {
	if l := openLedger(s); l != nil && l.open.Swap(false) {
		announce(s, EndRecord, l.endRecord(status))
	}
}

func announce(s *session.Session, kind RecordType, r Record) {
	stamp(&r, kind, s)
	for ; s != nil; s = s.Parent {
		if l := session.State[ledger](s); l.deliver != nil {
			l.deliver(r)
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
	if openLedger(s) == nil {
		caller.Answer(event.Verdict{Errno: unix.EACCES})
		return
	}

	r := a.decide(s, op, e)
	var settle func()
	if a.save != nil && !r.denied() && !isRead(op) {
		settle = a.saveOrDeny(s, e, &r)
	}
	if !r.denied() {
		if err := e.Notes.Commit(); err != nil {
			r.fail(s, "the guards could not take note of it: ", err)
		}
	}
	if r.denied() && !r.moot {
		if a.holds(s, e, &r, caller) {
			return
		}
		a.remember(s, e, &r, caller)
	}
	if op == Connect && !r.denied() {
		noteAdmission(s, e.Endpoint)
	}
	level, wanted := r.detail(), false
	for reader := s; reader != nil; reader = reader.Parent {
		wanted = wanted || session.State[ledger](reader).detail >= level
	}
	var process Process
	var asked time.Time // taken before the answer, so that one thread's records sort in the order of its calls
	if wanted {
		process, asked = caller.Describe(), time.Now().UTC()
		for _, o := range []*resolve.Object{e.Object, e.Second} {
			if o != nil {
				o.Stat() // as it was before the operation, and while it has a handle
			}
		}
	}

	enforcement := caller.Answer(event.Verdict{Errno: r.refusal, Settle: settle})
	if r.denied() && enforcement.Outcome != Blocked {
		enforcement = Enforcement{Outcome: NoOutcome}
	}

	for reader := s; reader != nil; reader = reader.Parent {
		session.State[ledger](reader).count(&r, enforcement)
	}
	if wanted {
		record := a.decisionRecord(s, e, &r, process, enforcement)
		record.Time = asked
		deliverDecision(s, record, e, level)
	}
}

func deliverDecision(s *session.Session, r Record, e *event.Event, level event.Detail) {
	for ; s != nil; s = s.Parent {
		l := session.State[ledger](s)
		if l.deliver == nil || l.detail < level {
			continue
		}
		// A child session's launcher runs inside the parent, and must not learn what
		// the parent hides. At the least detail, only files that exist are recorded,
		// so even a redacted record would tell it that.
		if outer := s.Parent; outer == nil || !hides(outer, e) {
			l.deliver(r)
		} else if l.detail > event.Denials {
			l.deliver(redacted(r))
		}
	}
}

func hides(s *session.Session, e *event.Event) bool {
	isOutside := func(dir string) bool { return !s.Policy.Reach(dir).Visible() }
	isHidden := func(o *resolve.Object) bool {
		return o != nil && (!isVisible(s, o) || slices.ContainsFunc(o.Left, isOutside) || s.Policy.AllGuards.Conceals(o))
	}
	return !e.Own && isHidden(e.Object) || isHidden(e.Second)
}

func redacted(r Record) Record {
	for _, resource := range []*Resource{&r.Observation.Resource, &r.Observation.Destination} {
		*resource = Resource{RequestedPath: resource.RequestedPath}
	}
	r.Policy = Policy{Decision: r.Policy.Decision, DeniedBy: r.Policy.DeniedBy, Reason: "outside the parent session's grant"}
	r.Observation.Routine, r.Observation.MayMatter = false, false
	return r
}

// Allows is Evaluate for the decision alone.
func (a *Authorizer) Allows(s *session.Session, op Operation, e *event.Event) bool {
	r := a.decide(s, op, e)
	return !r.denied()
}

// Evaluate says what policy makes of an event that nobody is waiting on.
func (a *Authorizer) Evaluate(s *session.Session, op Operation, e *event.Event) Record {
	r := a.decide(s, op, e)
	return a.decisionRecord(s, e, &r, Process{}, Enforcement{Outcome: NoOutcome})
}

func (a *Authorizer) decisionRecord(s *session.Session, e *event.Event, r *ruling, process Process, enforcement Enforcement) Record {
	record := Record{
		Process:     process,
		Observation: Observation{Operation: r.op, Call: e.Call, Argv: e.Argv, Target: e.Target, Routine: r.routine, MayMatter: r.mayMatter},
		Policy:      Policy{Decision: Allow, Reason: r.reason, Facet: r.facet},
		Enforcement: enforcement,
	}
	stamp(&record, DecisionRecord, s)
	record.Observation.Resource = identify(e.Object)
	if r.op == Rename || r.op == Link {
		record.Observation.Destination = identify(e.Second)
	}
	if e.Target == "" && e.Endpoint.Host != "" {
		record.Observation.Target = e.Endpoint.String()
	}
	if !r.denied() {
		record.Enforcement.Route = e.Route
	} else {
		record.Policy.Decision, record.Policy.DeniedBy, record.Policy.Guard = Deny, r.deniedBy.ID, guardOf(r.guard)
		record.Policy.Suggestion, record.Policy.Flags = a.suggest(a.withPrivateState(r.deniedBy, r.op, e, r.needs))
	}
	return record
}
