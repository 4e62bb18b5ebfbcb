package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/front/live"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/internal/room/live/ask"
	"github.com/contain/contain/internal/room/live/widen"
)

type applier = func(widen.Change) (esauth.Change, error)

// user is what a Cmd keeps for changes to its session.
type user struct {
	apply  atomic.Pointer[applier]
	server *live.Server // nil unless the session is live
}

// Allow adds facets to the running session, all or none. They hold by the time that it returns.
// What the kernel cannot widen is refused with the reason. It must not be called from OnRecord or OnWarning.
func (c *Cmd) Allow(g grant.Grant) error {
	_, err := c.change(widen.Change{Specs: g.Specs()})
	return err
}

// Revoke takes back the additions that a grant covers. Files and connections that are open stay so.
func (c *Cmd) Revoke(g grant.Grant) error {
	_, err := c.change(widen.Change{Revokes: true, Specs: g.Specs()})
	return err
}

func (c *Cmd) change(change widen.Change) (esauth.Change, error) {
	apply := c.apply.Load()
	if apply == nil {
		return esauth.Change{}, errNotStarted
	}
	var err error
	if change.Protect, err = c.guardsOfNewTrees(change); err != nil {
		return esauth.Change{}, err
	}
	done, err := (*apply)(change)
	return done, c.phraseError(err)
}

// guardsOfNewTrees returns what the guard profile would protect in them, had they been granted at launch.
func (c *Cmd) guardsOfNewTrees(change widen.Change) (rules []job.Guard, err error) {
	g, err := grant.Parse(change.Specs...)
	writes := slices.ContainsFunc(change.Specs, func(spec string) bool { return strings.HasPrefix(spec, policy.WriteAccess.Spec("")) })
	if err != nil || change.Revokes || !writes || !slices.ContainsFunc(c.GuardProfiles, func(p GuardProfile) bool { return p.loadedAs == "guard" }) {
		return nil, err
	}
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return nil, err
	}
	guards, err := profile.BuiltinGuards(profile.Setting{Dir: dir, Project: dir, Grant: g})
	return slices.DeleteFunc(Guards(guards.Rules).rules(guards.Name), func(g job.Guard) bool { return g.Kind != guard.Protect }), err
}

// addLive completes a request that has its settings.
func (c *Cmd) addLive(req *job.Request) error {
	if c.Ask < 0 {
		return errors.New("the time to wait for an answer cannot be negative")
	}
	if supervisor.InSession() {
		if req.Live == policy.OriginGrant || c.Ask > 0 {
			c.warn("a child session is not live and asks nothing; only its outermost session can be widened")
		}
		req.Live = ""
		return nil
	}
	if req.Ask = c.Ask; c.Ask > 0 && c.OnAsk == nil {
		req.Live = cmp.Or(req.Live, policy.OriginGrant)
	}
	if req.Mode == ModeLearn {
		req.Live, req.Ask = "", 0
	}
	if req.Live != "" {
		req.Detail = max(req.Detail, event.Denials)
	}
	req.ChildrenFollow = c.Children != nil && c.Children.Follow
	req.Reserved, req.Unreadable = project.Reserved()
	return nil
}

func (c *Cmd) openServer(req *job.Request) {
	if req.Live != "" {
		c.server = &live.Server{Change: c.change, Warn: c.warn}
	}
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

// ask makes the addition itself, so that a new tree gets its guards.
func (c *Cmd) ask(ctx context.Context, r esauth.Record) bool {
	switch {
	case c.isProbe(r):
		return false
	case c.OnAsk == nil:
		return c.server.Ask(ctx, r)
	case !c.OnAsk(ctx, r) || ctx.Err() != nil:
		return false
	}
	change, _ := ask.ChangeFor(r.Observation.Operation, r.Policy.Flags)
	_, err := c.change(change)
	if err != nil {
		c.warn(fmt.Sprintf("the call is denied after all: %v", err))
	}
	return err == nil
}

func (r *remote) change(change widen.Change) (esauth.Change, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		select {
		case <-r.finished:
			cancel()
		case <-ctx.Done():
		}
	}()
	switch reply, err := r.conn.Await(ctx, &r.changes, wire.Message{Change: &change}); {
	case err != nil, reply.Refused == job.Text(os.ErrProcessDone.Error()):
		return esauth.Change{}, os.ErrProcessDone
	case reply.Changed == nil:
		return esauth.Change{}, errors.New(string(reply.Refused))
	default:
		return *reply.Changed, nil
	}
}

// converse takes a message that has a number.
func (c *Cmd) converse(ctx context.Context, r *remote, m wire.Message) {
	switch {
	case m.Question != nil:
		ctx, withdraw := context.WithTimeout(ctx, c.Ask)
		r.questions.Store(m.Number, withdraw)
		go func() {
			defer withdraw()
			defer r.questions.Delete(m.Number)
			if isYes := c.ask(ctx, *m.Question); ctx.Err() == nil {
				_ = r.conn.Send(wire.Message{Number: m.Number, IsYes: &isYes})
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
