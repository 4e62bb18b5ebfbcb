package journal

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// sees reports whether the changes to an object are journalled.
func (s *room) sees(o *resolve.Object) bool {
	isIn := func(dirs []string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return resolve.Within(o.Path, dir) })
	}
	reach := s.Session.Policy.Reach(o.Path)
	isWritable := reach.Allows(policy.WriteAccess) && !reach.Root.IsShm
	hasPath := !o.Anonymous && !o.Unlinked && o.Owner == resolve.NoProcess
	return isWritable && hasPath && !isIn(s.temporary) && (!isIn(s.unseen) || isIn(s.seen))
}

func (s *room) inherit(fd int) error {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if st, _ := resolve.Fstat(fd); err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY || !st.Is(unix.S_IFREG) {
		return nil //nolint:nilerr // a closed stream changes nothing
	}
	o, err := resolve.Find(descriptorPath(fd))
	if err != nil {
		return err
	}
	defer o.Close()
	_, err = s.saveFirst(esauth.Write, &event.Event{Object: o})
	return err
}

// Before implements esauth.Witness. No change is made unless its path has been saved.
func (s *room) Before(op esauth.Operation, e *event.Event) (after func(bool), err error) {
	if after, err = s.saveFirst(op, e); err != nil {
		err = fmt.Errorf("it could not be saved for undo: %w", err)
	}
	return after, err
}

func (s *room) saveFirst(op esauth.Operation, e *event.Event) (after func(bool), err error) {
	if e.Object == nil || op == esauth.Execute || op == esauth.Connect {
		return nil, nil // it changes no file
	} else if e.Object.CutShort || e.Second != nil && e.Second.CutShort {
		return nil, nil // it will fail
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
	return func(bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		settle()
	}, err
}

func (s *room) save(op esauth.Operation, e *event.Event) (done func(), err error) {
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

func (s *room) beforeChangeInPlace(o *resolve.Object) (err error) {
	if s.sees(o) {
		err = s.recorder.Note(o.Path)
	} else if o.Stat().Links > 1 && !o.Unlinked && !o.Anonymous { // a cache may link to a project's file
		err = s.recorder.noteAlias(o.Path)
	}
	return errors.Join(err, s.recorder.Touch(o.Stat().ID))
}

func (s *room) beforeWrite(o *resolve.Object) error {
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

func (s *room) beforeLink(from, to *resolve.Object) (err error) {
	r := s.recorder
	if s.sees(from) {
		err = r.Note(from.Path)
	}
	if s.sees(to) {
		err = errors.Join(err, r.NoteName(to.Path))
	}
	// The journal's own link must not gain a name, and a name that is not journalled can be changed unseen.
	if err == nil && (from.Unlinked || !s.sees(to)) {
		err = r.Keep(from.Stat().ID, from.Open)
	}
	return err
}

func (s *room) beforeRename(e *event.Event) (done func(), err error) {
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
