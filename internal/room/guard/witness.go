package guard

import (
	"fmt"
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

// witness notes which guarded files a session has made itself.
type witness struct{ *Set }

func (w witness) Before(op esauth.Operation, e *event.Event) (after func(succeeded bool), err error) {
	err = noteList(e.Notes).commit()
	e.Notes = nil // the witnesses of the other sessions must not run the notes again
	if err != nil {
		return nil, fmt.Errorf("the guards could not take note of it: %w", err)
	} else if !e.Performed {
		return nil, nil
	}
	return w.beforePerformed(op, e), nil
}

// beforePerformed changes no file itself, since a witness has the supervisor's rights. It adds to the call's prelude.
func (w witness) beforePerformed(op esauth.Operation, e *event.Event) (after func(succeeded bool)) {
	switch o := e.Object; {
	case op == esauth.Create && !e.Unnamed:
		// A file that the user puts under a hidden name meanwhile must not pass for the session's own.
		e.MustCreate = e.MustCreate || len(w.hiddenNames(file{path: o.Path, kind: unix.S_IFREG})) > 0
		return w.beforeArrival(e, o, true)
	case op == esauth.Delete && (o.Stat().Links <= 1 || o.IsDir()):
		id := o.Stat().ID
		return ifSucceeded(func() { w.own.forget(id) }) // its inode number may next go to a file of the user's
	case op == esauth.Rename, op == esauth.Link:
		after = w.beforeArrival(e, e.Second, false)
		if op == esauth.Rename && e.Change.Contents != nil && w.judgesContents(e.Second.Path) {
			// The writer may still have the file open, and could change it after it was judged.
			copyJudged := func() error { return replace(o.Path, *e.Change.Contents) }
			e.Prelude = append(e.Prelude, event.Step{Run: copyJudged, IsUnderOwnRules: true})
		}
	}
	return after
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
	var sealed []string
	if !o.Exists() && s.completes(file{path: o.Path}) {
		seal := func() (err error) {
			sealed, err = s.seal(resolve.Dir(o.Path))
			return err
		}
		e.Prelude = append(e.Prelude, event.Step{Run: seal})
	}
	o.Stat() // as it is before the call
	return ifSucceeded(func() { s.noteArrival(o, isNew, sealed) })
}

// noteArrival follows such a call. The object is what had the name before.
func (s *Set) noteArrival(o *resolve.Object, isNew bool, sealed []string) {
	if isNew {
		s.keepIfHidden(o.Path)
	}
	if replaced := o.Stat().ID; o.Exists() && !s.own.hasMade(replaced) {
		return
	} else if o.Exists() {
		s.own.forget(replaced)
	}
	for _, name := range append(sealed, o.Path) {
		s.noteIfGits(name)
	}
}

// seal readies a directory that is about to become a git directory, and returns the files in it that will be guarded.
// The session may have them open, so they are judged once more and replaced by copies.
func (s *Set) seal(dir string) (names []string, err error) {
	judged, refused := s.judgeNewGitDir(dir, nil)
	if refused != nil {
		return nil, unix.EACCES
	}
	for name, text := range judged {
		if err := replace(name, text); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	samples, _ := list(dir + "/hooks") // there need be none
	for _, f := range samples {
		names = append(names, f.path)
	}
	return append(names, dir+"/hooks"), nil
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

func (s *Set) noteIfGits(canonical string) {
	if s.listedRole(file{path: canonical, kind: unix.S_IFREG}) > fixed {
		s.own.noteMade(file{}.id(canonical))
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
type noteList []func() error

// commit precedes the change, which must not be made if commit fails.
func (n noteList) commit() error {
	for _, note := range n {
		if err := note(); err != nil {
			return err
		}
	}
	return nil
}

func (n *noteList) add(note func()) { n.addFallible(func() error { note(); return nil }) }

func (n *noteList) addFallible(note func() error) {
	if n != nil {
		*n = append(*n, note)
	}
}

// noteOwn notes that a file under a hidden name is to be the session's own.
func (s *Set) noteOwn(f file, notes *noteList) {
	id := f.id(f.path)
	notes.add(func() { s.own.keep(f.path, id) })
}
