package endpointsecurity

import (
	"fmt"
	"path"
	"sync"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/macos/libes"
)

// enforcer is who a record says enforced an answer.
const enforcer = "endpoint-security"

// request is a message on its way to exactly one answer, for which a worker, a timer and Close compete.
type request struct {
	source *Source
	client libes.Client
	actor  *libes.Process
	member *member

	mu      sync.Mutex
	message libes.Message // invalid once it no longer waits
	waits   bool
	timer   *time.Timer // set once the message is retained
	sent    esauth.Enforcement
	gaveUp  string // why the answer went out with no decision
}

// check is one question for the authorizer. An event is allowed if all of its checks are.
type check struct {
	op esauth.Operation
	event.Event
	// complete, if set, adds what takes I/O to learn.
	complete func(*check)
	// allowed, if set, runs before the caller is let go.
	allowed func(*event.Event)
}

// start copies what the decision needs, and leaves the decision to a new worker, one for each thread that waits.
func (r *request) start() {
	src, m := r.source, r.message
	checks := r.translate()
	if len(checks) == 0 {
		r.answer(!src.failed.Load())
		return
	}
	for i := range checks {
		checks[i].Call = m.Type().String()
		if src.failed.Load() {
			checks[i].Refusal = "the session can no longer be followed"
		}
	}

	const late = "no decision before the deadline"
	budget := budgetOf(src.lib.Until(m.Deadline()))
	r.mu.Lock()
	src.lib.Retain(m)
	src.waiting.Store(r, nil)
	r.timer = time.AfterFunc(budget, func() { r.giveUp(late) })
	r.mu.Unlock()
	if budget == 0 {
		r.giveUp(late) // before the worker can race it
	}
	src.workers.Go(func() {
		defer r.denyOnPanic()
		r.decide(checks)
	})
}

// budgetOf keeps back enough of the time left for a busy machine to send a denial.
func budgetOf(left time.Duration) time.Duration {
	return left - min(max(left/5, time.Second), 5*time.Second, left/2)
}

func (r *request) decide(checks []check) {
	for i := range checks {
		if c := &checks[i]; c.complete != nil {
			c.complete(c)
		}
	}
	q := &question{request: r, checks: checks}
	q.ask()
	if q.overruled {
		e := checks[0].Event
		e.Refusal = r.gaveUp
		r.source.config.Authorizer.Authorize(r.member.session, checks[0].op, &e, settled{r.Describe(), r.sent})
	}
}

// question puts the first of the checks that remain to the authorizer.
type question struct {
	*request
	checks []check
	// overruled says that policy allowed an event that had already been denied.
	overruled bool
}

func (q *question) ask() {
	c := &q.checks[0]
	q.source.config.Authorizer.Authorize(q.member.session, c.op, &c.Event, q)
}

// Answer implements esauth.Caller.
func (q *question) Answer(v event.Verdict) esauth.Enforcement {
	c := &q.checks[0]
	if v.Errno != 0 {
		return q.answer(false)
	}
	if c.allowed != nil {
		c.allowed(&c.Event)
	}
	if q.checks = q.checks[1:]; len(q.checks) > 0 {
		q.ask()
	} else {
		q.overruled = q.answer(true).Outcome != esauth.Passed && q.gaveUp != ""
	}
	if q.sent.Outcome != esauth.Passed {
		return esauth.Enforcement{Outcome: esauth.NoOutcome}
	}
	return q.sent
}

// Describe implements esauth.Caller.
func (r *request) Describe() esauth.Process {
	p := esauth.Process{PID: r.actor.Token.PID, PPID: r.actor.Parent.PID}
	if file := r.actor.Executable; file != nil {
		p.Name, p.Executable = path.Base(file.Path), file.Path
	}
	return p
}

// answer responds only once, and returns what came of the response. Nothing in the request changes afterwards.
func (r *request) answer(allow bool) esauth.Enforcement {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waits {
		r.respond(allow)
	}
	return r.sent
}

// giveUp denies an event that is still undecided, unless its session is never denied.
func (r *request) giveUp(why string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waits {
		r.gaveUp = why
		r.respond(r.member.session.Learning)
	}
}

// respond sends the one response. The caller holds r.mu.
func (r *request) respond(allow bool) {
	src, m := r.source, r.message
	r.waits, r.sent = false, esauth.Enforcement{Outcome: esauth.NoOutcome}
	switch code := src.lib.Respond(r.client, m, allow); {
	case code == 0 && allow:
		r.sent = esauth.Enforcement{Outcome: esauth.Passed, By: enforcer}
	case code == 0:
		r.sent = esauth.Enforcement{Outcome: esauth.Blocked, By: enforcer}
	case code != libes.MessageNotFound:
		src.fail(fmt.Errorf("the answer to %s was rejected with code %d", m.Type(), code))
	case src.lib.Until(m.Deadline()) == 0 && !src.abilities.FailClosed:
		src.fail(fmt.Errorf("the deadline of %s passed, so the system allowed it", m.Type()))
	}
	if r.timer != nil {
		r.timer.Stop()
		src.lib.Release(m)
		src.waiting.Delete(r)
	}
}

// denyOnPanic keeps a fault from ending the process, which would let everything through.
func (r *request) denyOnPanic() {
	if cause := recover(); cause != nil {
		r.source.fail(fmt.Errorf("internal error: %v", cause))
		r.answer(false)
	}
}

// settled is a caller that has been answered already, for an event that is only to be recorded.
type settled struct {
	process     esauth.Process
	enforcement esauth.Enforcement
}

func (s settled) Describe() esauth.Process                { return s.process }
func (s settled) Answer(event.Verdict) esauth.Enforcement { return s.enforcement }
