// Package journal records what a session changes, so that the changes can be shown and undone. Nothing is scanned
// beforehand: a file is saved when it is about to be changed.
//
// This package is the room, which turns the session's calls into changes for package recorder. Package format has the
// log, store the saved contents, and history their net effect. Package undo compares that with the disk, and acts.
package journal

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/room/journal/channel"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/recorder"
	"github.com/contain/contain/internal/room/journal/store"
	"github.com/contain/contain/session"
)

// Settings ask for each change to be saved first.
type Settings struct {
	Wanted *job.Source `json:",omitempty"`
	// Dir exists, and gets the journal's own directory. Nothing in Caches is saved.
	Dir, Caches job.Text `json:",omitempty"`
	Project     job.Text `json:",omitempty"`
	// Held is the project's store of held changes, which is journalled too.
	Held job.Text `json:",omitempty"`
	// Limit bounds the bytes of the journal.
	Limit int64 `json:",omitempty"`
}

// room journals the changes of an outermost session, and of all the sessions in it.
type room struct {
	job.Base
	settings *Settings
	// Nothing in unseen is journalled, unless it is in seen too. Nothing in temporary is journalled.
	seen, unseen, temporary []string
	recorder                *recorder.Recorder
	listener                io.Closer
	changes                 *esauth.Changes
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
		r := &room{Base: job.Base{Job: j}, settings: s}
		j.Answer(channel.Topic, r.answer)
		return r, nil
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

// Begin starts to record, and saves the files that the command is handed as streams or descriptors.
func (s *room) Begin(begun *session.Session) (err error) {
	if begun != s.Session || s.Request.DryRun {
		return nil
	}
	h := s.header()
	s.recorder = recorder.ForSession(filepath.Join(string(s.settings.Dir), format.DirName(&h)), h)
	s.recorder.Limit = s.settings.Limit
	if s.listener, err = channel.Serve(store.Store(s.settings.Dir), s.ID, s.recorder); err != nil {
		s.listener = nil
		s.Warnf("contain checkpoint cannot reach this session from outside: %v", err)
	}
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
func (s *room) header() format.Header {
	h := format.Header{Session: s.ID, Project: disk.Name(s.settings.Project), Started: time.Now().UTC()}
	h.Held = disk.Name(s.settings.Held)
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
			s.seen, h.Roots = append(s.seen, path), append(h.Roots, disk.Name(path))
		}
	}
	const maxWords, maxWord = 16, 256
	for _, word := range s.Request.Argv[:min(len(s.Request.Argv), maxWords)] {
		h.Command = append(h.Command, disk.Name(word[:min(len(word), maxWord)]))
	}
	return h
}

func (s *room) answer(_ *session.Session, untrustedQuery []byte) (any, error) {
	return channel.Answer(s.recorder, untrustedQuery)
}

// Stop seals the journal.
func (s *room) Stop() {
	if s.recorder == nil {
		return
	} else if s.listener != nil {
		_ = s.listener.Close()
	}
	h, err := s.recorder.Seal()
	if err != nil {
		s.Warn(option.Sprintf("the journal could not note the session's end, which contain undo will do: %v", err))
		return
	}
	s.changes = Tally(h)
	if holder := s.Session.Policy.Holder; holder != nil {
		s.changes.Committed = CommittedPaths(h, func(canonical string) bool {
			return holder.Holds(policy.Arrive, canonical, unix.S_IFREG) == policy.Held && holder.Masks(canonical) == ""
		})
	}
}

func (s *room) End(ended *session.Session, result *job.Result) {
	if ended == s.Session {
		result.Changes = s.changes
	}
}
