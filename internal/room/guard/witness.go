package guard

import (
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/atomicfile"
	"github.com/contain/contain/internal/lib/pattern"
)

// witness follows the changes that bear on later answers.
type witness struct{ *Set }

// Before changes no file itself, since a witness has the supervisor's rights. It adds to the call's prelude.
func (w witness) Before(op esauth.Operation, e *event.Event) (after func(succeeded bool), err error) {
	for _, note := range e.Notes {
		note()
	}
	e.Notes = nil // the witnesses of the other sessions must not run the notes again
	switch o := e.Object; {
	case !e.Performed:
	case op == esauth.Create && !e.Unnamed && o.Stored == "":
		// A file that the user puts under a hidden name meanwhile must not pass for the session's own.
		e.MustCreate = e.MustCreate || len(w.hiddenNames(file{path: o.Path, kind: unix.S_IFREG})) > 0
		return w.beforeArrival(e, o, true), nil
	case op == esauth.Delete && w.hides && (o.Stat().Links <= 1 || o.IsDir()):
		id := o.Stat().ID
		return ifSucceeded(func() { w.own.forget(id) }), nil // its inode number may next go to a file of the user's
	case (op == esauth.Rename || op == esauth.Link) && e.Second.Stored == "":
		return w.beforeArrival(e, e.Second, false), nil
	}
	return nil, nil
}

func ifSucceeded(note func()) func(bool) {
	return func(succeeded bool) {
		if succeeded {
			note()
		}
	}
}

// beforeArrival precedes a call that makes a new file at a name, or brings an existing file there.
func (s *Set) beforeArrival(e *event.Event, o *resolve.Object, isNew bool) (after func(succeeded bool)) {
	if !o.Exists() && s.completes(file{path: o.Path}) {
		e.Prelude = append(e.Prelude, func() error { return s.seal(resolve.Dir(o.Path)) })
	}
	return ifSucceeded(func() {
		if isNew {
			s.keepIfHidden(o.Path)
		}
		if s.git != nil && nameOf(o.Path) == ".git" {
			s.surveyed.mu.Lock()
			defer s.surveyed.mu.Unlock()
			s.visitRepository(resolve.Dir(o.Path))
		}
	})
}

// seal readies a directory that is about to become a git directory. The session may have its files open, so those that
// will be held are judged once more, and replaced by copies.
func (s *Set) seal(dir string) error {
	judged := s.gathered(dir)
	if judged == nil {
		return unix.EACCES
	}
	for name, text := range judged {
		if err := replace(name, text); err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) keepIfHidden(canonical string) {
	if len(s.hiding.Find(canonical, false)) == 0 {
		return
	}
	st, err := resolve.Lstat(canonical)
	isNamed := func(m pattern.Match) bool { return m.Path == canonical }
	if err == nil && slices.ContainsFunc(s.hiddenNames(file{path: canonical, kind: st.Mode & unix.S_IFMT}), isNamed) {
		s.own.keep(canonical, st.ID)
	}
}

// replace puts a new file, which nobody has open, in the place of a regular file. It keeps the mode.
func replace(canonical, text string) error {
	dir, err := resolve.OpenRoot(resolve.Dir(canonical))
	if err != nil {
		return err
	}
	defer dir.Close()
	info, err := dir.Lstat(path.Base(canonical))
	if err != nil {
		return err
	}
	return atomicfile.Replace(dir, path.Base(canonical), 0o600, func(file *os.File) error {
		_ = file.Chmod(info.Mode().Perm()) // some filesystems have no modes
		_, err := file.WriteString(text)
		return err
	})
}

// noteList is what the guards must remember if a change is made. Judging only collects it,
// so that neither a question nor a refused call changes a later answer.
type noteList []func()

func (n *noteList) add(note func()) { *n = append(*n, note) }
