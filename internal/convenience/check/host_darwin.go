package check

import (
	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

func lookUp(path string, namesEntry bool) (*resolve.Object, error) {
	if namesEntry {
		return resolve.FindEntry(path)
	}
	return resolve.Find(path)
}

func (q *question) asSeenIn(*session.Session) event.Event { return q.event }

// kernelAllows answers for Seatbelt, which follows the policy but cannot count a file's names.
func (q *question) kernelAllows(s *session.Session, _ esauth.Operation) (bool, error) {
	s.Policy.Hardlinks = policy.AllowLinks
	return q.evaluate(s, q.event).Policy.Decision == esauth.Allow, nil
}
