package esauth

import (
	"cmp"
	"slices"
	"time"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

// A session can ask what it was refused. The answer must not show it what its grant hides, so unless
// the session is live, a hidden path is kept and told alike whether or not there is a file.

const (
	maxRecent     = 128
	maxRecentName = 512
)

type remembered struct {
	event.Told
	// These are for recognising a probe, which is done only when somebody asks.
	op         Operation
	call, path string
	process    Process
}

func (a *Authorizer) remember(s *session.Session, e *event.Event, r *ruling, caller Caller) {
	isBlind := !s.IsLive && hides(s, e)
	switch {
	case !isBlind && r.routine, r.refusal == 0:
		return
	// The last two reach here only if the file exists.
	case isBlind && (e.Routine || r.op == Execute || s.Policy.Locate(e.Object.Path, "") != e.Object.Path):
		return
	}
	entry := remembered{Told: a.tell(s, e, r), op: Read, call: e.Call}
	if entry.path = entry.Name; !isBlind {
		if entry.op, entry.process = r.op, caller.Describe(); e.Object != nil && len(e.Object.Path) <= maxRecentName {
			entry.path = e.Object.Path
		}
	} else if entry.Verb != "change" && isProbe(Read, &resolve.Object{Path: entry.Name}) || isStepToNameService(r.op, entry.Name, e.Object.Requested) {
		return
	}
	// The programs of a command are told of its denials too, since an agent's hook is one of them.
	if s.IsChildren() {
		s = s.Parent
	}
	l := session.State[ledger](s)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recent = slices.DeleteFunc(l.recent, func(old remembered) bool { return old.Name == entry.Name && old.Verb == entry.Verb })
	l.recent = append(l.recent[max(0, len(l.recent)+1-maxRecent):], entry)
}

// Recent returns what a session may be told of its latest denials, oldest first.
func (a *Authorizer) Recent(s *session.Session) (told []event.Told) {
	owner := s
	if s.IsChildren() {
		owner = s.Parent
	}
	l := session.State[ledger](owner)
	l.mu.Lock()
	entries := slices.Clone(l.recent)
	l.mu.Unlock()
	for _, entry := range entries {
		record := Record{Process: entry.process, Observation: Observation{Operation: entry.op, Call: entry.call}, Policy: Policy{Decision: Deny}}
		if entry.op != Unknown {
			record.Observation.Resource.CanonicalPath.Value, record.Observation.Target = entry.path, entry.path
		}
		if a.IsProbe == nil || !a.IsProbe(record) {
			told = append(told, entry.Told)
		}
	}
	return told
}

// Explain judges an event that nobody is waiting on, for the session itself. It returns the allowing facet or the denial.
func (a *Authorizer) Explain(s *session.Session, op Operation, e *event.Event) (allowed Policy, denial *event.Told) {
	r := a.decide(s, op, e)
	if !r.denied() {
		return Policy{Decision: Allow, Reason: r.reason, Facet: r.facet}, nil
	}
	return Policy{}, new(a.tell(s, e, &r))
}

func (a *Authorizer) tell(s *session.Session, e *event.Event, r *ruling) event.Told {
	t := event.Told{Time: time.Now(), Verb: verbOf(r.op), Name: cmp.Or(targetOf(e), e.Call), Reason: r.reason, Rule: r.rule.Kind, IsHidden: hides(s, e)}
	o := e.Object
	if (r.op == Rename || r.op == Link) && s.Policy.CanWrite(resolve.Dir(o.Path)) && r.rule.Kind == "" {
		o = e.Second
	}
	if o != nil {
		t.Name = cmp.Or(s.Policy.Name(o.Normalized()), o.Requested)
	}
	if len(t.Name) > maxRecentName {
		t.Name, t.Reason = t.Name[:maxRecentName]+"…", outsideGrant
		return t
	}
	if !t.IsHidden {
		isHidden := func(n need) bool { return n.path != "" && !s.Policy.Reach(n.path).Visible() }
		if !slices.ContainsFunc(r.needs, isHidden) {
			_, t.Flags = a.suggest(r.needs)
		}
		return t
	}
	t.Reason, t.Exists = outsideGrant, s.IsLive && o.Exists() && o.Owner != resolve.ForeignProcess
	wanted := needPath(policy.ReadAccess, t.Name)
	switch {
	case r.lift != nil:
		wanted = need{flag: r.lift(t.Name)}
	case r.rule.Kind != "":
		return t // no flag lifts this veto
	case t.Verb == "change" && (!t.Exists || r.op != Write && r.op != MetadataWrite):
		wanted = needPath(policy.WriteAccess, resolve.Dir(t.Name))
	case t.Verb == "change", t.Verb == "connect":
		wanted = needPath(policy.WriteAccess, t.Name)
	}
	if o.Owner != resolve.ForeignProcess {
		_, t.Flags = a.suggest([]need{wanted})
	}
	return t
}

func verbOf(op Operation) string {
	switch {
	case op.IsRead():
		return "read"
	case op == Execute:
		return "run"
	case op == Connect, op == Listen, op == Signal:
		return string(op)
	case op == PTY, op == Unknown:
		return "use"
	}
	return "change"
}
