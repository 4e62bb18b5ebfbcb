package esauth

import (
	"path"
	"slices"
	"time"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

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
	announce(s, StartRecord, start)
}

// NoteChange records a change of the session's grant. An admission goes only to the readers of allowed decisions.
func (a *Authorizer) NoteChange(s *session.Session, c Change) {
	r := Record{Change: &c}
	if c.Action != Admitted {
		announce(s, ChangeRecord, r)
		return
	}
	stamp(&r, ChangeRecord, s)
	deliverDecision(s, r, new(event.Event), event.Decisions)
}

// End closes a session with its end record, to which it adds what the authorizer has counted.
func (a *Authorizer) End(s *session.Session, end Record) {
	if l := openLedger(s); l != nil && l.open.Swap(false) {
		l.complete(&end)
		announce(s, EndRecord, end)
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

func (a *Authorizer) decisionRecord(s *session.Session, e *event.Event, r *ruling, by Process, how Enforcement) Record {
	seen := Observation{
		Operation: r.op, Call: e.Call, Resource: identify(e.Object), Argv: e.Argv, Target: targetOf(e),
		Routine: r.routine, MayMatter: r.mayMatter,
	}
	if r.op == Rename || r.op == Link {
		seen.Destination = identify(e.Second)
	}
	decided := Policy{Decision: Allow, Reason: r.reason, Facet: r.facet}
	if r.denied() {
		decided.Decision, decided.DeniedBy, decided.Guard = Deny, r.deniedBy.ID, r.rule
		decided.Suggestion, decided.Flags = a.suggest(advised(r, e))
	} else {
		how.Route = e.Route
	}
	record := Record{Process: by, Observation: seen, Policy: decided, Enforcement: how}
	stamp(&record, DecisionRecord, s)
	return record
}

func targetOf(e *event.Event) string {
	if e.Target == "" && e.Endpoint.Host != "" {
		return e.Endpoint.String()
	}
	return e.Target
}

func deliverDecision(s *session.Session, r Record, e *event.Event, level event.Detail) {
	for ; s != nil; s = s.Parent {
		l := session.State[ledger](s)
		if l.deliver == nil || l.detail < level {
			continue
		}
		// A child session's launcher runs inside the parent, and must not learn what
		// the parent hides. At the least detail, only files that exist are recorded,
		// so even a redacted record would tell the launcher that the file exists.
		if s.Parent == nil || !hides(s.Parent, e) {
			l.deliver(r)
		} else if l.detail > event.Denials {
			l.deliver(redacted(r))
		}
	}
}

// hides reports whether an event is about a file that the session may not know of.
func hides(s *session.Session, e *event.Event) bool {
	isOutside := func(dir string) bool { return !s.Policy.Reach(dir).Visible() }
	isHidden := func(o *resolve.Object) bool {
		return o != nil && (!isVisible(s, o) || slices.ContainsFunc(o.Left, isOutside) || s.Policy.Conceals(o))
	}
	return !e.Own && isHidden(e.Object) || isHidden(e.Second)
}

func redacted(r Record) Record {
	for _, resource := range []*Resource{&r.Observation.Resource, &r.Observation.Destination} {
		*resource = Resource{RequestedPath: resource.RequestedPath}
	}
	const reason = "outside the parent session's grant"
	r.Policy = Policy{Decision: r.Policy.Decision, DeniedBy: r.Policy.DeniedBy, Reason: reason}
	// Whether the denial is routine must follow from the caller's own spelling, and not from the file.
	o := &r.Observation
	spelling := path.Clean(o.Resource.RequestedPath.Value)
	o.Routine, o.MayMatter = o.Operation.IsRead() && isProbe(Read, &resolve.Object{Path: spelling}), false
	return r
}
