// Package live lets the user add to the grant of a running session, and take additions back.
//
// The floor cannot be changed, so it goes on refusing what is added. The supervisor performs each call that needs an
// addition, on the handle that it checked, and so a race can win nothing.
package live

import (
	"os"
	"sync"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/room/live/ask"
	"github.com/contain/contain/session"
)

// Settings open a session to its user.
type Settings struct {
	// Wanted lets the user find the session, read its log and widen it.
	Wanted *job.Source `json:",omitempty"`
	// Ask, if positive, is how long a call that would be denied waits for the user's answer.
	Ask time.Duration `json:",omitempty"`
	// ChildrenFollow gives the command's programs each addition too.
	ChildrenFollow bool `json:",omitempty"`
}

type room struct {
	job.Base
	settings  *Settings
	questions ask.Queue

	// mu keeps the records in the order of the changes, and before the end record.
	// It is taken before the locks of the other rooms and of the queue.
	mu sync.Mutex
	additions
	isOver bool
}

// Open implements job.Settings. The Go API can widen any outermost session, live or not.
// Whoever starts a child session is contained, and is not the user.
func (s *Settings) Open(j *job.Job) (job.Room, error) {
	if j.IsChild() {
		if s.Wanted != nil && s.Wanted.IsTyped || s.Ask > 0 {
			j.Warnf("a child session is not live and asks nothing; only its outermost session can be widened")
		}
		return nil, nil
	}
	if j.Request.Mode == plan.Learn {
		s = new(Settings)
	}
	r := &room{Base: job.Base{Job: j}, settings: s, questions: ask.Queue{Limit: s.Ask, Ask: j.Ask}}
	j.Hooks.Widen = r.widen
	return r, nil
}

func (r *room) Attach(s *session.Session) error {
	s.Follows = s.IsChildren() && r.settings.ChildrenFollow
	s.IsLive = r.settings.Wanted != nil && (s.Follows || !s.IsChildren())
	return nil
}

// Needs makes do with what is trapped where there are no mounts: an addition that cannot work is then refused.
func (r *room) Needs(isMounted bool) (needs plan.Needs) {
	if isMounted && r.settings.Ask > 0 {
		needs |= plan.SeesStats // a caller that the mounts kept waiting could not be killed
	}
	if isMounted && r.Session.IsLive {
		needs |= plan.SeesOpens // the layer of a child session has no rule for an addition
	}
	return needs
}

func (r *room) Ready() error {
	whyFixed := r.Plan.WhyFixed
	if r.Session.IsLive && r.IsOnMac() {
		r.Plan.Lack("contain allow", "this session can be listed, but its grant cannot change: %s", whyFixed)
	}
	if r.settings.Ask <= 0 {
		return nil
	} else if whyFixed != nil {
		r.Warnf("nothing will be asked: %s", whyFixed)
		return nil
	}
	for s := r.Session; s != nil && (s.Follows || s == r.Session); s = s.Children {
		s.Asks, esauth.HooksOf(s).Ask = true, r.questions.Join
	}
	return nil
}

func (r *room) Describe(s *session.Session, start *esauth.Record) {
	if s.IsLive {
		job.AddSetting(start, "live", "", r.settings.Wanted.Origin)
	}
	if s.Asks {
		job.AddSetting(start, "ask", r.settings.Ask.String(), job.Typed.Origin)
	}
}

func (r *room) widen(change job.Change) (esauth.Change, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isOver {
		return esauth.Change{}, os.ErrProcessDone
	} else if r.Plan.WhyFixed != nil {
		return esauth.Change{}, option.Errorf("this session's grant cannot change: %s", r.Plan.WhyFixed)
	}
	// Waiting calls are woken once the revision has ended. A call that begins to wait later than that sees the new
	// revision instead.
	defer r.questions.Wake()
	defer r.Authorizer.Revisions.Begin()()
	done, err := r.apply(change)
	if err != nil {
		return done, err
	}
	for _, follow := range r.Hooks.Follow {
		follow()
	}
	r.Authorizer.NoteChange(r.Session, done)
	return done, nil
}

func (r *room) Stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isOver = true
}
