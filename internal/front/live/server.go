package live

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/room/live/control"
	"github.com/contain/contain/internal/room/live/widen"
)

const (
	maxRequest = 1 << 20
	// patience is how long either end waits for a message.
	patience = 5 * time.Second
	// lastCall is how long a session that is ending waits for its readers.
	lastCall = 200 * time.Millisecond
)

// Server is a session's end. Its first record opens it.
type Server struct {
	// Change is how it reaches the supervisor.
	Change func(widen.Change) (esauth.Change, error)
	Warn   func(string)

	log      log
	listener *control.Listener
	readers  atomic.Int32

	mu        sync.Mutex
	start     esauth.Record
	summary   Summary
	questions []*question
	announce  func(notice string)
}

// Add takes each record of the session.
func (s *Server) Add(r esauth.Record) {
	o := r.Observation
	if r.Type == esauth.DecisionRecord && (r.Policy.Decision != esauth.Deny || o.Routine && !o.MayMatter && !o.Resource.Exists.Value) {
		return
	}
	s.log.add(r)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch sum := &s.summary; {
	case sum.ID == "":
		s.open(r)
	case r.Type == esauth.DecisionRecord && !o.Routine:
		sum.Denials++
	case r.Change != nil && r.Change.Action != esauth.Admitted:
		sum.Additions, sum.Unguarded = updated(sum.Additions, r.Change.Specs, r.Change.Action), updated(sum.Unguarded, r.Change.Unguard, r.Change.Action)
	}
}

func updated(list, changed []string, action esauth.Action) []string {
	list = slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(changed, item) })
	if action == esauth.Added {
		list = append(list, changed...)
	}
	return list
}

func (s *Server) open(start esauth.Record) {
	s.start = start
	s.summary = Summary{
		ID: start.Session, Project: project.Root(start.Dir), Command: clip(start.Command), Started: start.Time, Additions: []string{}, Unguarded: []string{},
		LoadsAdditions: slices.ContainsFunc(start.Grant, func(g esauth.Granted) bool { return g.Origin == profile.Bundle }),
	}
	listener, err := control.Listen(project.States(), start.Session)
	if err != nil {
		s.Warn("the session cannot be listed or widened: " + err.Error())
		return
	}
	s.listener = listener
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serve(conn)
		}
	}()
}

// Close comes after the last record.
func (s *Server) Close() {
	if s.listener == nil {
		return
	}
	s.listener.Close()
	s.log.close()
	for deadline := time.Now().Add(lastCall); s.readers.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

func (s *Server) serve(conn net.Conn) {
	s.readers.Add(1)
	defer s.readers.Add(-1)
	defer conn.Close()
	var req request
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	err := json.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&req)
	var r reply
	switch {
	case err != nil:
	case req.Version != version:
		err = errors.New("the session runs another release of contain; use that one")
	case req.Log:
		s.log.writeTo(conn, hangUp(conn, req.Follow))
		return
	case req.Change != nil:
		r.Changed, err = s.Change(*req.Change)
	case req.Decline != nil:
		s.decline(req.Decline)
	}
	if r.Summary = s.describe(); err != nil {
		r.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(r)
}

// hangUp returns a channel that is closed when a follower goes, or nil for a reader that does not follow.
func hangUp(conn net.Conn, follows bool) <-chan struct{} {
	if !follows {
		return nil
	}
	gone := make(chan struct{})
	_ = conn.SetReadDeadline(time.Time{})
	go func() {
		defer close(gone)
		_, _ = io.Copy(io.Discard, conn)
	}()
	return gone
}

func (s *Server) describe() Summary {
	s.mu.Lock()
	defer s.mu.Unlock()
	summary := s.summary
	summary.Waiting = []esauth.Record{}
	for _, q := range s.questions {
		summary.Waiting = append(summary.Waiting, q.record)
	}
	return summary
}
