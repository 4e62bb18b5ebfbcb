package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// Session journals the changes of an outermost session, and of all inside it. A nil Session does nothing.
type Session struct {
	policy *policy.Policy
	// Nothing in unseen is journalled, unless it is in seen too.
	seen, unseen []string
	temporary    []string
	note         func(*esauth.Changes)

	mu       sync.Mutex
	recorder *Recorder // nil once it is sealed
}

// Attach starts a job's journal, if it has one, and saves the files that the command is handed as streams or descriptors.
func Attach(j *job.Job, a *esauth.Authorizer, streams []int) (*Session, error) {
	s, err := begin(j)
	if s == nil {
		return nil, err
	}
	s.note = func(changes *esauth.Changes) { a.NoteChanges(j.Session, changes) }
	for _, fd := range slices.Concat(streams, j.Request.Descriptors) {
		if err := s.inherit(fd); err != nil {
			s.End(func(string) {})
			return nil, fmt.Errorf("cannot save the file of descriptor %d for undo: %w", fd, err)
		}
	}
	a.SetJournal(s.Save)
	return s, nil
}

func begin(j *job.Job) (*Session, error) {
	asked, p := j.Request.Journal, j.Session.Policy
	if !p.IsJournalled || j.Request.DryRun {
		return nil, nil
	}
	s := &Session{policy: p}
	if asked.Caches != "" {
		s.temporary = []string{resolve.Canonical(string(asked.Caches))}
	}
	h := Header{Session: j.Session.ID, Project: Name(asked.Project), Started: time.Now().UTC()}
	for _, e := range p.Entries {
		switch path := e.Facet.Path(); {
		case e.Facet.Mode() != grant.ReadWrite || e.Origin == policy.OriginSystem:
		case e.Origin == policy.OriginTemp || e.Origin == policy.OriginPrivate:
			s.temporary = append(s.temporary, path)
		// An agent's history and its refreshed login must not be taken back with its work.
		case e.Origin != "git" && slices.Contains(j.Request.ToolProfiles, e.Origin):
			s.unseen = append(s.unseen, path)
		default:
			s.seen, h.Roots = append(s.seen, path), append(h.Roots, Name(path))
		}
	}
	for _, word := range j.Request.Argv[:min(len(j.Request.Argv), 16)] {
		h.Command = append(h.Command, Name(word[:min(len(word), 256)]))
	}
	var err error
	if s.recorder, err = Create(filepath.Join(string(asked.Dir), h.Started.Format("20060102T150405.000000")+"-"+h.Session), h); err != nil {
		return nil, fmt.Errorf("cannot start the journal: %w", err)
	}
	s.recorder.Limit = asked.Limit
	return s, nil
}

func (s *Session) sees(o *resolve.Object) bool {
	holds := func(dir string) bool { return resolve.Within(o.Path, dir) }
	root := s.policy.Reach(o.Path).Root
	return root != nil && root.Access == policy.WriteAccess && !root.Private && !o.Anonymous && !o.Unlinked && o.Owner == resolve.NoProcess &&
		!slices.ContainsFunc(s.temporary, holds) && (!slices.ContainsFunc(s.unseen, holds) || slices.ContainsFunc(s.seen, holds))
}

func (s *Session) inherit(fd int) error {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if st, _ := resolve.Fstat(fd); err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY || !st.Is(unix.S_IFREG) {
		return nil //nolint:nilerr // a closed stream changes nothing
	}
	o, err := resolve.Find(descriptorPath(fd))
	if err != nil {
		return err
	}
	defer o.Close()
	_, err = s.Save(esauth.Write, &event.Event{Object: o})
	return err
}

// Save comes before an allowed operation. If done is not nil, it must follow.
func (s *Session) Save(op esauth.Operation, e *event.Event) (done func(), err error) {
	if e.Object == nil || op == esauth.Execute || op == esauth.Connect || e.Object.CutShort || e.Second != nil && e.Second.CutShort {
		return nil, nil // it changes no file, or will fail
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recorder == nil {
		return nil, errors.New("the session is over")
	}
	settle, err := s.save(op, e)
	if settle == nil {
		return nil, err
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		settle()
	}, err
}

func (s *Session) save(op esauth.Operation, e *event.Event) (done func(), err error) {
	o, r := e.Object, s.recorder
	if resolve.IsDeep(o.Path) && s.sees(o) || e.Second != nil && resolve.IsDeep(e.Second.Path) && s.sees(e.Second) {
		return nil, unix.ENAMETOOLONG
	}
	switch {
	case op == esauth.Create && !e.Unnamed && !o.Exists() && s.sees(o):
		return nil, r.NoteName(o.Path)
	case op == esauth.Create, !o.Exists():
	case op == esauth.Write:
		return nil, s.beforeWrite(o)
	case op == esauth.MetadataWrite:
		return nil, s.beforeChangeInPlace(o)
	case op == esauth.Delete && s.sees(o):
		return r.Release(o.Path)
	case op == esauth.Link:
		return nil, s.beforeLink(o, e.Second)
	case op == esauth.Rename:
		return s.beforeRename(e)
	}
	return nil, nil
}

func (s *Session) beforeChangeInPlace(o *resolve.Object) (err error) {
	if s.sees(o) {
		err = s.recorder.Note(o.Path)
	} else if o.Stat().Links > 1 && !o.Unlinked && !o.Anonymous { // a file in a cache may be a link to one in the project
		err = s.recorder.NoteAlias(o.Path)
	}
	return errors.Join(err, s.recorder.Touch(o.Stat().ID))
}

func (s *Session) beforeWrite(o *resolve.Object) error {
	st, r := o.Stat(), s.recorder
	if !st.Is(unix.S_IFREG) && !st.Is(unix.S_IFIFO) || o.Anonymous { // writing gives a FIFO a new time
		return nil
	}
	if err := s.beforeChangeInPlace(o); err != nil {
		return err
	}
	open := func() (*os.File, error) {
		if o.Unlinked {
			return o.Open()
		}
		return OpenFile(o.Path)
	}
	return r.Keep(st.ID, open)
}

func (s *Session) beforeLink(from, to *resolve.Object) (err error) {
	r := s.recorder
	if s.sees(from) {
		err = r.Note(from.Path)
	}
	if s.sees(to) {
		err = errors.Join(err, r.NoteName(to.Path))
	}
	// The journal's own link must not gain a name, and a name out of sight can be changed unseen.
	if err == nil && (from.Unlinked || !s.sees(to)) {
		err = r.Keep(from.Stat().ID, from.Open)
	}
	return err
}

func (s *Session) beforeRename(e *event.Event) (done func(), err error) {
	from, to, r := e.Object, e.Second, s.recorder
	move := func(from, to *resolve.Object) error {
		if s.sees(to) {
			return r.Move(from.Path, to.Path, s.sees(from))
		} else if s.sees(from) {
			return r.Move(from.Path, "", true)
		}
		return nil
	}
	switch {
	case from.EndsInDots() || to.EndsInDots() || e.NoReplace && to.Exists() || resolve.Within(to.Path, from.Path):
		return nil, nil // it will fail, or do nothing
	case e.Change.Exchanges && to.Exists():
		return nil, errors.Join(move(from, to), move(to, from))
	}
	if err := move(from, to); err != nil {
		return nil, err
	}
	if e.Change.Contents != nil { // a guard puts a copy in its place first
		if err := r.Keep(from.Stat().ID, from.Open); err != nil {
			return nil, err
		}
	}
	if to.Exists() && s.sees(to) {
		return r.Release(to.Path)
	}
	return nil, nil
}

// End seals the journal, once no process is left. The counts go into the end record.
func (s *Session) End(warn func(string)) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.recorder
	s.recorder = nil
	t := tally{journal: &r.Journal, gone: map[resolve.ID]bool{}, newest: map[resolve.ID]bool{}}
	if err := r.Seal(false, t.add); err != nil {
		warn("the journal could not note the session's end, so undo cannot tell what is changed after it: " + err.Error())
		return
	}
	s.note(t.total())
}
