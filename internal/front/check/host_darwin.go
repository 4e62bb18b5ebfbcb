package check

import (
	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

func lookUp(_ *policy.Policy, path string, namesEntry bool) (*resolve.Object, error) {
	if namesEntry {
		return resolve.FindEntry(path)
	}
	return resolve.Find(path)
}

func (q *question) asSeenIn(*session.Session) event.Event { return q.Event }

// getsThrough answers for Seatbelt, which follows the policy but cannot count a file's names.
func (q *question) getsThrough(s *session.Session, op esauth.Operation, e *event.Event, _ bool) (bool, error) {
	if !q.plan.Asks(op) {
		s.Policy.Hardlinks = policy.AllowLinks
	}
	return q.evaluate(s, *e).Policy.Decision == esauth.Allow, nil
}
