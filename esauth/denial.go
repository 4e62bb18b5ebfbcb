package esauth

import (
	"slices"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

// OutsideGrant is the reason for a denial that says nothing about the file.
const OutsideGrant = outsideGrant

// Denial is a denied operation, as a room is shown it. The verdict is final by then.
type Denial struct {
	Session *session.Session
	Op      Operation
	Event   *event.Event
	Reason  string
	// Rule and Lift are as in Refusal, if a veto denied the operation.
	Rule      Guard
	Lift      func(path string) Flag
	IsRoutine bool

	authorizer *Authorizer
	needs      []need
}

func (a *Authorizer) denial(s *session.Session, e *event.Event, r *ruling) Denial {
	return Denial{s, r.op, e, r.reason, r.rule, r.lift, r.routine, a, r.needs}
}

// Explain judges an event that nobody is waiting on. It returns the allowing facet, or else the denial.
func (a *Authorizer) Explain(s *session.Session, op Operation, e *event.Event) (Policy, *Denial) {
	r := a.decide(s, op, e)
	if r.denied() {
		return Policy{}, new(a.denial(s, e, &r))
	}
	return Policy{Decision: Allow, Reason: r.reason, Facet: r.facet}, nil
}

// IsHidden reports whether the denial is about a file that the session may not know of.
func (d Denial) IsHidden() bool { return hides(d.Session, d.Event) }

// Target returns what was asked for, if that is not a file.
func (d Denial) Target() string { return targetOf(d.Event) }

// VisibleFlags returns the flags that would cure the denial, or nil if they name a path that the session cannot see.
func (d Denial) VisibleFlags() []string {
	isHidden := func(n need) bool { return n.path != "" && !d.Session.Policy.Reach(n.path).Visible() }
	if slices.ContainsFunc(d.needs, isHidden) {
		return nil
	}
	_, flags := d.authorizer.suggest(d.needs)
	return flags
}

// FlagsToGrant returns the flags that grant a path, or nil if they would grant the home directory.
func (d Denial) FlagsToGrant(access policy.Access, path string) []string {
	_, flags := d.authorizer.suggest([]need{needPath(access, path)})
	return flags
}

// IsProbeByName reports whether a path alone, with no look at the file, shows the denial to be a routine probe.
func (d Denial) IsProbeByName(path string, isChange bool) bool {
	isProbedPath := !isChange && isProbe(Read, &resolve.Object{Path: path})
	return isProbedPath || isStepToNameService(d.Op, path, d.Event.Object.Requested)
}
