package esauth

import (
	"errors"
	"sync"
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
	// IsProbe, if not nil, recognises more routine probes than the authorizer does. Set it before any session begins.
	IsProbe func(Record) bool
	// Revisions must be told of each change of a running session's grant.
	Revisions event.Revisions

	home func() string // canonical
}

// NewAuthorizer returns an authorizer that never suggests granting home.
func NewAuthorizer(home string) *Authorizer {
	return &Authorizer{home: sync.OnceValue(func() string { return resolve.Canonical(home) })}
}

// Authorize takes one event through decision, answer and record. A caller
// whose session is nil, or has ended, is denied.
func (a *Authorizer) Authorize(s *session.Session, op Operation, e *event.Event, caller Caller) {
	if openLedger(s) == nil {
		caller.Answer(event.Verdict{Errno: unix.EACCES})
		return
	}
	r := a.decide(s, op, e)
	var verdict event.Verdict
	// A session that is being learnt lets through what it denies, and a session inside it still needs its witnesses.
	goesAhead := !r.denied() || r.refusal == 0 && e.Performed
	if goesAhead && !op.IsRead() && !e.IsTaken {
		var err error
		verdict.Settle, err = tellWitnesses(s, r.op, e)
		if notYet, isPutOff := errors.AsType[NotYet](err); isPutOff {
			if verdict.Settle != nil {
				verdict.Settle(false)
			}
			a.authorizeAfter(notYet.Ready, s, op, e, caller)
			return
		} else if err != nil {
			r = failedWitness(s, r.op, err)
		}
	}
	if r.denied() && !r.moot {
		isObstructed := e.Obstacle != "" && !goesAhead
		if isObstructed && a.repeatsIfOutdated(caller) || a.waitsForUser(s, e, &r, caller) {
			return
		}
		if show := HooksOf(s).Denied; show != nil && r.refusal != 0 {
			show(a.denial(s, e, &r), caller)
		}
	}
	verdict.Errno = r.refusal
	a.answerAndRecord(s, e, &r, caller, verdict)
}

// authorizeAfter has a call that a witness has put off judged anew.
func (a *Authorizer) authorizeAfter(ready <-chan struct{}, s *session.Session, op Operation, e *event.Event, c Caller) {
	if waiter, canWait := c.(event.Waiter); canWait {
		waiter.RepeatAfter(ready)
		return
	}
	<-ready
	e.Prelude, e.MustCreate = nil, false // the witnesses will set these again
	a.Authorize(s, op, e, c)
}

// failedWitness denies an allowed call, since what had to precede the call has failed.
func failedWitness(s *session.Session, op Operation, err error) ruling {
	errno := unix.EIO
	errors.As(err, &errno)
	return ruling{op: op, errno: errno, refusal: errno, deniedBy: s.Outermost(), reason: err.Error()}
}

// waitsForUser keeps a call that would be denied waiting for the user's answer.
// If it reports true, the call has not been answered, and its source handles it anew.
func (a *Authorizer) waitsForUser(s *session.Session, e *event.Event, r *ruling, caller Caller) bool {
	ask := HooksOf(s).Ask
	waiter, canWait := caller.(event.Waiter)
	if ask == nil || !canWait || r.routine || r.needs == nil {
		return false
	}
	record := a.decisionRecord(s, e, r, caller.Describe(), Enforcement{Outcome: NoOutcome})
	if a.IsProbe != nil && a.IsProbe(record) {
		return false
	}
	judgeAgain, leave := ask(record)
	if judgeAgain == nil {
		return false
	}
	defer leave()
	if !a.repeatsIfOutdated(caller) { // a change that came before the call joined the question would not wake it
		waiter.RepeatAfter(judgeAgain)
	}
	return true
}

// repeatsIfOutdated has a call handled anew if the grant has changed since its handling began. To judge the same event
// again would not do, since its Obstacle comes from the grant too.
func (a *Authorizer) repeatsIfOutdated(caller Caller) bool {
	waiter, canWait := caller.(event.Waiter)
	if !canWait {
		return false
	}
	changed := a.Revisions.Since(waiter.Revision())
	if changed != nil {
		waiter.RepeatAfter(changed)
	}
	return changed != nil
}

func (a *Authorizer) answerAndRecord(s *session.Session, e *event.Event, r *ruling, caller Caller, v event.Verdict) {
	level, isWanted := r.detail(), false
	for reader := s; reader != nil; reader = reader.Parent {
		isWanted = isWanted || session.State[ledger](reader).detail >= level
	}
	var process Process
	var asked time.Time // taken before the answer, so that one thread's records sort in the order of its calls
	if isWanted {
		process, asked = caller.Describe(), time.Now().UTC()
		for _, o := range []*resolve.Object{e.Object, e.Second} {
			if o != nil {
				o.Stat() // as it was before the operation, and while it has a handle
			}
		}
	}
	enforcement := caller.Answer(v)
	if r.denied() && enforcement.Outcome != Blocked {
		enforcement = Enforcement{Outcome: NoOutcome}
	}
	for reader := s; reader != nil; reader = reader.Parent {
		session.State[ledger](reader).count(r, enforcement)
	}
	if isWanted {
		record := a.decisionRecord(s, e, r, process, enforcement)
		record.Time = asked
		deliverDecision(s, record, e, level)
	}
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
