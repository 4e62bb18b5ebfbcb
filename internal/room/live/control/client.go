package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/lib/usersocket"
)

// Session is a live session, as another process reaches it.
type Session struct {
	Summary
	// IsStopped says that the session did not answer, as after Ctrl-Z. Only its id is known.
	IsStopped bool `json:"stopped,omitempty"`

	sockets usersocket.Group
}

// Sessions returns the user's live sessions that share a state directory, oldest first.
func Sessions(stateDir string) ([]Session, error) {
	sockets := usersocket.Group{StateDir: stateDir}
	ids, err := sockets.List()
	if err != nil {
		return nil, fmt.Errorf("cannot list the sessions: %w", err)
	}
	sessions := make([]Session, len(ids))
	var asking sync.WaitGroup
	for i, id := range ids {
		asking.Go(func() {
			s := Session{Summary: Summary{ID: id}, sockets: sockets}
			r, err := s.call(request{}, time.Second)
			if s.IsStopped = errors.Is(err, errStopped); !s.IsStopped {
				s.Summary = r.Summary
			}
			sessions[i] = s
		})
	}
	asking.Wait()
	sessions = slices.DeleteFunc(sessions, func(s Session) bool { return s.ID == "" })
	slices.SortFunc(sessions, func(a, b Session) int { return a.Started.Compare(b.Started) })
	return sessions, nil
}

var errStopped = errors.New("the session does not answer; if it is suspended, bring it back first")

func (s Session) send(req request) (net.Conn, error) {
	conn, err := s.sockets.Dial(s.ID)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the session: %w", err)
	}
	req.Version = protocolVersion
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
func (s Session) Apply(c job.Change) (esauth.Change, error) {
	if s.IsStopped {
		return esauth.Change{}, errStopped // or the change would take effect later, after Apply has failed
	}
	r, err := s.call(request{Change: &c}, messageTimeout)
	return r.Changed, err
}

// Decline says no to the question that has these flags, if there is one.
func (s Session) Decline(flags []string) error {
	_, err := s.call(request{Decline: flags}, messageTimeout)
	return err
}

// Log returns the lines of the session's log. With follow, the lines go on until the session ends.
func (s Session) Log(follow bool) (io.ReadCloser, error) {
	if s.IsStopped {
		return nil, errStopped
	}
	// The reply to a request for the log has no place for an error, such as that of another release.
	if _, err := s.call(request{}, messageTimeout); err != nil {
		return nil, err
	}
	return s.send(request{Log: true, Follow: follow})
}
