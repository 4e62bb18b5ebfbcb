package control

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/lib/usersocket"
)

// drainTimeout is how long a session that is ending waits for its readers.
const drainTimeout = 200 * time.Millisecond

// Config is what a Server needs beside the session's records.
type Config struct {
	// Apply has the supervisor change the session's grant.
	Apply func(job.Change) (esauth.Change, error)
	// StateDir tells this user's sessions apart from those of another home directory.
	StateDir string
	// Project and LoadsAdditions are passed on in the Summary.
	Project        string
	LoadsAdditions bool
}

// Server is a session's end of the channel. It keeps the session's latest records and its open questions.
type Server struct {
	log      log
	listener io.Closer
	readers  atomic.Int32

	mu        sync.Mutex // no other lock is taken while mu is held
	apply     func(job.Change) (esauth.Change, error)
	summary   Summary
	questions []*Question
}

// Open takes the session's start record, and starts to accept the user's connections. If Open fails, questions can
// still be answered from this process.
func (s *Server) Open(start esauth.Record, config Config) (err error) {
	s.log.add(start)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apply = config.Apply
	s.summary = Summary{
		ID: start.Session, Project: config.Project, Command: clip(start.Command), Started: start.Time,
		Additions: []string{}, Unguarded: []string{}, LoadsAdditions: config.LoadsAdditions,
	}
	s.listener, err = usersocket.Group{StateDir: config.StateDir}.Listen(start.Session, s.serve)
	return err
}

// Add takes each record after the start record.
func (s *Server) Add(r esauth.Record) {
	o := r.Observation
	isTrivial := o.Routine && !o.MayMatter && !o.Resource.Exists.Value
	if r.Type == esauth.DecisionRecord && (r.Policy.Decision != esauth.Deny || isTrivial) {
		return
	}
	s.log.add(r)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch sum := &s.summary; {
	case r.Type == esauth.DecisionRecord && !o.Routine:
		sum.Denials++
	case r.Change != nil && r.Change.Action != esauth.Admitted:
		sum.Additions = updated(sum.Additions, r.Change.Specs, r.Change.Action)
		sum.Unguarded = updated(sum.Unguarded, r.Change.Unguard, r.Change.Action)
	}
}

func updated(list, changed []string, action esauth.Action) []string {
	list = slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(changed, item) })
	if action == esauth.Added {
		list = append(list, changed...)
	}
	return list
}

// Apply changes the session's grant.
func (s *Server) Apply(c job.Change) (esauth.Change, error) {
	s.mu.Lock()
	apply := s.apply
	s.mu.Unlock()
	if apply == nil {
		return esauth.Change{}, errors.New("the session has not started yet")
	}
	return apply(c)
}

// Close must follow the last record.
func (s *Server) Close() {
	if s.listener == nil {
		return
	}
	_ = s.listener.Close()
	s.log.close()
	for deadline := time.Now().Add(drainTimeout); s.readers.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

func (s *Server) serve(conn net.Conn) {
	s.readers.Add(1)
	defer s.readers.Add(-1)
	defer conn.Close()
	var req request
	_ = conn.SetReadDeadline(time.Now().Add(messageTimeout))
	err := json.NewDecoder(io.LimitReader(conn, maxRequestSize)).Decode(&req)
	var r reply
	switch {
	case err != nil:
	case req.Version != protocolVersion:
		err = errors.New("the session runs another release of contain; use that one")
	case req.Log:
		s.log.writeTo(conn, hangUp(conn, req.Follow))
		return
	case req.Change != nil:
		r.Changed, err = s.Apply(*req.Change)
	case req.Decline != nil:
		err = s.Decline(req.Decline)
	}
	r.Summary = s.Summary()
	if err != nil {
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

// Summary describes the session as it is now.
func (s *Server) Summary() Summary {
	s.mu.Lock()
	defer s.mu.Unlock()
	summary := s.summary
	summary.Waiting = []esauth.Record{}
	for _, q := range s.questions {
		summary.Waiting = append(summary.Waiting, q.Record)
	}
	return summary
}

// Question is a call that waits for the user's answer.
type Question struct {
	Record  esauth.Record
	ctx     context.Context
	decline context.CancelFunc
}

// IsOpen reports whether the call still waits.
func (q *Question) IsOpen() bool { return q.ctx.Err() == nil }

// Ask lists a question, calls onListed, and returns when the user declines the question or ctx ends. The user says yes
// with an addition to the grant, upon which the supervisor withdraws the question and so ends ctx.
func (s *Server) Ask(ctx context.Context, r esauth.Record, onListed func()) {
	r.Observation.Argv = clip(r.Observation.Argv)
	q := &Question{Record: r}
	q.ctx, q.decline = context.WithCancel(ctx)
	defer q.decline()
	s.mu.Lock()
	s.questions = append(s.questions, q)
	s.mu.Unlock()
	onListed()
	<-q.ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.questions = slices.DeleteFunc(s.questions, func(other *Question) bool { return other == q })
}

// Questions returns the calls that wait, oldest first.
func (s *Server) Questions() []*Question {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.questions)
}

// Decline says no to each question that has these flags. Unlike Session.Decline, it cannot fail.
func (s *Server) Decline(flags []string) error {
	for _, q := range s.Questions() {
		if slices.Equal(q.Record.Policy.Flags, flags) {
			q.decline()
		}
	}
	return nil
}
