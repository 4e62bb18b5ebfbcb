// Package sessions is the user's side of a live session: it finds the session, and puts its questions to the user.
package sessions

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/room/live/control"
)

// The channel's types are part of this package's interface.
type (
	Change  = job.Change
	Session = control.Session
	Summary = control.Summary
)

// ErrNone says that no session is live.
var ErrNone = errors.New("there is no live session; start one with -P or --live")

// All returns the user's live sessions, oldest first.
func All() ([]Session, error) {
	if supervisor.InSession() {
		return nil, errors.New("only the user can see and widen sessions, from outside them; " +
			"contain why says what to ask for")
	}
	return control.Sessions(project.States())
}

// Find returns the session whose id has a prefix. With no prefix it returns the only live session, or else the only one
// in the project that dir belongs to.
func Find(id, dir string) (Session, error) {
	all, err := All()
	if err != nil {
		return Session{}, err
	}
	found := slices.DeleteFunc(slices.Clone(all), func(s Session) bool { return !strings.HasPrefix(s.ID, id) })
	if root := project.Root(dir); id == "" && len(found) > 1 {
		found = slices.DeleteFunc(found, func(s Session) bool { return s.Project != root })
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case id != "" && len(found) == 0:
		return Session{}, fmt.Errorf("no live session has an id that starts with %q; contain sessions lists them", id)
	case len(all) == 0:
		return Session{}, ErrNone
	}
	return Session{}, fmt.Errorf("there are %d live sessions; choose one with --session ID, from contain sessions",
		len(all))
}

// ShortID returns enough of a session's id to type.
func ShortID(id string) string { return id[:min(len(id), 8)] }
