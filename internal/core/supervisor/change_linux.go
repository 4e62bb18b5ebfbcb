package supervisor

import (
	"os"
	"sync"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/room/live/ask"
	"github.com/contain/contain/internal/room/live/widen"
	"github.com/contain/contain/session"
)

// changes are the user's to an outermost session.
type changes struct {
	widener   widen.Widener
	questions ask.Queue

	mu     sync.Mutex // keeps the records in the order of the changes, and before the end
	isOver bool
}

func (h *outermost) listenToUser(j *job.Job, client Client) {
	c := &h.changes
	c.widener.Job = j
	c.widener.Lacking = func(s *session.Session) grant.Grant { return session.State[member](s).job.Lacking }
	c.widener.CanRun = func(o *resolve.Object) bool { return landlock.Allows(j.Session, landlock.Read, o) }
	c.questions.Limit, c.questions.Ask = j.Request.Ask, client.Ask
	h.authorizer.SetHooks(event.Hooks[esauth.Record]{IsProbe: client.IsProbe, Hold: c.questions.Hold})
}

func (h *outermost) Change(change widen.Change) (esauth.Change, error) {
	c := &h.changes
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isOver {
		return esauth.Change{}, os.ErrProcessDone
	}
	done, err := c.widener.Apply(change)
	if err == nil && h.view != nil {
		if err := h.view.Follow(); err != nil {
			h.warn("the mount view has not followed the change: " + err.Error())
		}
	}
	if err == nil {
		h.authorizer.NoteChange(c.widener.Job.Session, done)
		c.questions.Wake()
	}
	return done, err
}

func (c *changes) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isOver = true
}
