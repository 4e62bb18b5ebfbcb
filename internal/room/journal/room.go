package journal

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/session"
)

// Settings ask for each change to be saved first.
type Settings struct {
	Wanted *job.Source `json:",omitempty"`
	// Dir exists, and gets the journal's own directory. Nothing in Caches is saved.
	Dir, Caches job.Text `json:",omitempty"`
	Project     job.Text `json:",omitempty"`
	// Limit bounds the bytes of the journal.
	Limit int64 `json:",omitempty"`
}

// room journals the changes of an outermost session, and of all the sessions in it.
type room struct {
	job.Base
	settings *Settings
	// Nothing in unseen is journalled, unless it is in seen too. Nothing in temporary is journalled.
	seen, unseen, temporary []string
	changes                 *esauth.Changes

	// mu is taken after the supervisor's lock on changes, and no other lock is taken under it.
	mu       sync.Mutex
	recorder *Recorder // nil once it is sealed
}

// Open implements job.Settings. Only a profile settles for having no journal.
func (s *Settings) Open(j *job.Job) (job.Room, error) {
	if s.Wanted == nil || j.FixedPlan != nil {
		return nil, nil
	}
	why := option.Sprintf("that needs Endpoint Security, which is not active")
	switch {
	case j.IsChild() || j.Request.Mode == plan.Learn:
		if s.Wanted.IsTyped {
			j.Warnf("this session keeps no journal: " +
				"one is kept only by an outermost session that is enforced, for all inside it")
		}
		return nil, nil
	case j.HasAuthorizer():
		return &room{Base: job.Base{Job: j}, settings: s}, nil
	case j.Request.Mode == plan.KernelOnly:
		why = option.Sprintf("with %s nobody sees a change before it is made", option.KernelOnly)
	}
	if s.Wanted.IsTyped {
		return nil, option.Errorf("there can be no journal: %s", why)
	}
	return absent{job.Base{Job: j}, why}, nil
}

// absent stands for a journal that a profile asked for, and that the session cannot have.
type absent struct {
	job.Base
	why option.Message
}

func (a absent) Ready() error {
	a.Plan.Lack("undo", "this session has no journal, so its changes cannot be undone: %s", a.why)
	return nil
}

func (s *room) Needs(bool) plan.Needs {
	if s.IsOnMac() {
		return plan.NeedsAuthorizer // the system keeps each change waiting until it is answered
	}
	return plan.NeedsAuthorizer | plan.PerformsChanges
}

func (s *room) Describe(described *session.Session, start *esauth.Record) {
	if described == s.Session {
		job.AddSetting(start, "journal", "", s.settings.Wanted.Origin)
	}
}

// Begin starts the journal, and saves the files that the command is handed as streams or descriptors.
func (s *room) Begin(begun *session.Session) (err error) {
	if begun != s.Session || s.Request.DryRun {
		return nil
	}
	h := s.header()
	name := h.Started.Format("20060102T150405.000000") + "-" + h.Session
	if s.recorder, err = Create(filepath.Join(string(s.settings.Dir), name), h); err != nil {
		return fmt.Errorf("cannot start the journal: %w", err)
	}
	s.recorder.Limit = s.settings.Limit
	for _, fd := range slices.Concat(s.Streams, s.Request.Descriptors) {
		if err := s.inherit(fd); err != nil {
			return fmt.Errorf("cannot save the file of descriptor %d for undo: %w", fd, err)
		}
	}
	hooks := esauth.HooksOf(begun)
	hooks.Witnesses = append(hooks.Witnesses, s) // the last, so that it saves a file before any other witness acts
	return nil
}

// header also sorts the writable trees by whether they are journalled.
func (s *room) header() Header {
	h := Header{Session: s.ID, Project: Name(s.settings.Project), Started: time.Now().UTC()}
	if s.settings.Caches != "" {
		s.temporary = []string{resolve.Canonical(string(s.settings.Caches))}
	}
	for _, e := range s.Session.Policy.Entries {
		switch path := e.Facet.Path(); {
		case e.Facet.Mode() != grant.ReadWrite || e.Role == policy.RoleSystem:
		case e.Role == policy.RoleTemporary:
			s.temporary = append(s.temporary, path)
		case e.Role == policy.RoleTool: // an agent's history and its refreshed login must not be undone with its work
			s.unseen = append(s.unseen, path)
		default:
			s.seen, h.Roots = append(s.seen, path), append(h.Roots, Name(path))
		}
	}
	const maxWords, maxWord = 16, 256
	for _, word := range s.Request.Argv[:min(len(s.Request.Argv), maxWords)] {
		h.Command = append(h.Command, Name(word[:min(len(word), maxWord)]))
	}
	return h
}

// Stop seals the journal.
func (s *room) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.recorder
	s.recorder = nil
	if r == nil {
		return
	}
	t := tally{journal: &r.Journal, gone: map[resolve.ID]bool{}, newest: map[resolve.ID]bool{}}
	if err := r.Seal(false, t.add); err != nil {
		s.Warn(option.Sprintf("the journal could not note the session's end, "+
			"so undo cannot tell what is changed after it: %v", err))
		return
	}
	s.changes = t.total()
}

func (s *room) End(ended *session.Session, result *job.Result) {
	if ended == s.Session {
		result.Changes = s.changes
	}
}
