package live

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/room/live/control"
	"github.com/contain/contain/internal/room/live/widen"
)

// Change is what the user asks of a session.
type Change = widen.Change

// ErrInside is the answer to a contained process.
var ErrInside = errors.New("only the user can see and widen sessions, from outside them; contain why says what to ask for")

// ErrNone says that no session is live.
var ErrNone = errors.New("there is no live session; start one with -P or --live")

// Session is a live session, as another process reaches it.
type Session struct {
	Summary
	// IsStopped says that it did not answer, as after Ctrl-Z. Only its id is known.
	IsStopped bool `json:"stopped,omitempty"`
}

// Sessions returns the user's, oldest first.
func Sessions() ([]Session, error) {
	if supervisor.InSession() {
		return nil, ErrInside
	}
	ids, err := control.IDs(project.States())
	if err != nil {
		return nil, fmt.Errorf("cannot list the sessions: %w", err)
	}
	sessions := make([]Session, len(ids))
	var asking sync.WaitGroup
	for i, id := range ids {
		asking.Go(func() {
			r, err := Session{Summary: Summary{ID: id}}.call(request{}, time.Second)
			if sessions[i].Summary = r.Summary; errors.Is(err, errStopped) {
				sessions[i] = Session{Summary{ID: id}, true}
			}
		})
	}
	asking.Wait()
	sessions = slices.DeleteFunc(sessions, func(s Session) bool { return s.ID == "" })
	slices.SortFunc(sessions, func(a, b Session) int { return a.Started.Compare(b.Started) })
	return sessions, nil
}

// Find returns the session whose id starts so. With no id it is the only one, or the only one of a directory's project.
func Find(id, dir string) (Session, error) {
	all, err := Sessions()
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
	return Session{}, fmt.Errorf("there are %d live sessions; choose one with --session ID, from contain sessions", len(all))
}

var errStopped = errors.New("the session does not answer; if it is suspended, bring it back first")

func (s Session) send(req request) (net.Conn, error) {
	conn, err := control.Dial(project.States(), s.ID)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the session: %w", err)
	}
	req.Version = version
	if err := json.NewEncoder(conn).Encode(req); err != nil {
		conn.Close()
		return nil, fmt.Errorf("cannot reach the session: %w", err)
	}
	return conn, nil
}

func (s Session) call(req request, limit time.Duration) (r reply, err error) {
	conn, err := s.send(req)
	if err != nil {
		return r, err
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(limit))
	switch err := json.NewDecoder(conn).Decode(&r); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return r, errStopped
	case err != nil:
		return r, fmt.Errorf("the session has ended, or has refused this process: %w", err)
	case r.Error != "":
		return r, errors.New(r.Error)
	}
	return r, nil
}

// Apply changes the session's grant.
func (s Session) Apply(c Change) (esauth.Change, error) {
	if s.IsStopped {
		return esauth.Change{}, errStopped // or it would take effect later, after this has failed
	}
	r, err := s.call(request{Change: &c}, patience)
	return r.Changed, err
}

// Decline says no to the question that has these flags, if there is one.
func (s Session) Decline(flags []string) error {
	_, err := s.call(request{Decline: flags}, patience)
	return err
}

// Log returns the lines of the session's log. To follow is to go on until the session ends.
func (s Session) Log(follow bool) (io.ReadCloser, error) {
	if s.IsStopped {
		return nil, errStopped
	}
	return s.send(request{Log: true, Follow: follow})
}
