package launcher

import (
	"context"
	"os"
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/front/sessions"
	"github.com/contain/contain/internal/wiring"
)

type applier = func(job.Change) (esauth.Change, error)

// Allow adds facets to the running session, all or none. The facets apply by the time that Allow returns.
// What the kernel cannot widen is refused with the reason. Allow must not be called from OnRecord or OnWarning.
func (c *Cmd) Allow(g grant.Grant) error {
	_, err := c.change(job.Change{Specs: g.Specs()})
	return err
}

// Revoke takes back the additions that a grant covers. Files and connections that are open stay so.
func (c *Cmd) Revoke(g grant.Grant) error {
	_, err := c.change(job.Change{Revokes: true, Specs: g.Specs()})
	return err
}

func (c *Cmd) change(change job.Change) (esauth.Change, error) {
	apply := c.apply.Load()
	if apply == nil {
		return esauth.Change{}, errNotStarted
	}
	var err error
	if change.Rules, err = c.guardsOfNewTrees(change); err != nil {
		return esauth.Change{}, err
	}
	done, err := (*apply)(change)
	return done, c.reword(err)
}

// guardsOfNewTrees returns what the guard profile would guard in the added trees, had they been granted at launch.
func (c *Cmd) guardsOfNewTrees(change job.Change) ([]job.Rule, error) {
	g, err := grant.Parse(change.Specs...)
	writes := slices.ContainsFunc(g.Facets(), func(f grant.Facet) bool { return f.Mode() == grant.ReadWrite })
	i := slices.IndexFunc(c.GuardProfiles, func(p GuardProfile) bool { return p.followsAdditions })
	if err != nil || change.Revokes || !writes || i < 0 {
		return nil, err
	}
	builtin, err := c.builtinGuards(g)
	var added wiring.Settings
	patterns := Guards{Hold: builtin.Hold, Protect: builtin.Protect}
	added.Guard.Add(patterns, firstProfileList+i, builtin.source(builtin.Name))
	return added.Guard.Rules, err
}

func (c *Cmd) closeServer() {
	if c.server != nil {
		c.server.Close()
	}
}

func (c *Cmd) isProbe(r esauth.Record) bool {
	c.annotate(&r)
	return r.Observation.Routine
}

// ask reports whether a waiting call is now allowed. The launcher makes the addition, so that a new tree gets guards.
func (c *Cmd) ask(ctx context.Context, r esauth.Record) bool {
	switch {
	case c.isProbe(r):
		return false
	case c.OnAsk == nil:
		return c.server.Ask(ctx, r)
	case !c.OnAsk(ctx, r) || ctx.Err() != nil:
		return false
	}
	_, err := c.change(sessions.ChangeFor(r))
	if err != nil {
		c.warnf("the call is denied after all: %v", err)
	}
	return err == nil
}

func (r *remote) change(change job.Change) (esauth.Change, error) {
	switch reply, err := await(r.listening, r.conn, &r.changes, message{Change: &change}); {
	case reply.Changed != nil:
		return *reply.Changed, nil
	case err != nil, reply.Refused == nil, reply.Refused.Error() == os.ErrProcessDone.Error():
		return esauth.Change{}, os.ErrProcessDone
	default:
		return esauth.Change{}, *reply.Refused
	}
}

// converse handles a numbered message: a question, its withdrawal, or the reply to a change.
func (c *Cmd) converse(r *remote, m message) {
	switch {
	case m.Question != nil:
		ctx, withdraw := context.WithTimeout(r.listening, c.Ask)
		r.questions.Store(m.Number, withdraw)
		go func() {
			defer withdraw()
			defer r.questions.Delete(m.Number)
			if isYes := c.ask(ctx, *m.Question); ctx.Err() == nil {
				_ = r.conn.Send(message{Number: m.Number, IsYes: &isYes})
			}
		}()
	case m.Withdrawn:
		if withdraw, ok := r.questions.Load(m.Number); ok {
			withdraw.(context.CancelFunc)()
		}
	default:
		r.changes.Deliver(m.Number, m)
	}
}
