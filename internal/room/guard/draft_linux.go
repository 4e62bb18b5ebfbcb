package guard

import (
	"io"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

var draftBudget = &descriptors.Use{Name: "git's files that are being written", Percent: 5, Most: 64}

// A file that is judged by its contents is never handed over for writing. Git renames most
// of them into place, but writes a work tree's pointers directly. It is given a file in memory, and
// what it wrote there is judged, and put in place, before the next call of any process.

// draftingPrograms are given a draft, and others are refused at once: a draft's writer cannot be told
// of a refusal. Any program can take such a name, and gains only that its text is judged.
var draftingPrograms = []string{"git", "cargo", "uv"}

// todoListName is a draft for any program, since whatever editor the user has chosen must be able to save it.
const todoListName = "git-rebase-todo"

type draft struct {
	session *session.Session
	writer  esauth.Process
	path    string
	file    resolve.ID
	isNew   bool
	// memory is the file that the writer writes to. It is locked until the writer's own descriptor is closed.
	memory     *os.File
	authorizer *esauth.Authorizer

	// These are set once the writer has closed the draft.
	text      string
	object    *resolve.Object
	isInPlace bool
}

// giveDrafts has the guards of a session give drafts to the session and its descendants.
func giveDrafts(s *session.Session, set *Set) {
	hooks := seccomp.HooksOf(s)
	hooks.Openers = append(hooks.Openers, func(c seccomp.Opening) func() trap.Reply {
		if !set.wantsDraft(c) {
			return nil
		}
		return func() trap.Reply {
			fd, err := openDraft(c)
			return c.Give(fd, err, c.Flags.Has(unix.O_CLOEXEC))
		}
	})
}

// wantsDraft reports whether an open is to get a draft. If so, the event says what the file contains meanwhile.
func (s *Set) wantsDraft(c seccomp.Opening) bool {
	o := &c.Object
	isNew := c.Kind == esauth.Create && !o.Exists() && !o.CutShort && !o.WantsDir
	isWhole := isNew || c.Kind == esauth.Write && c.Flags.Has(unix.O_TRUNC)
	switch {
	case !isWhole, c.Flags&unix.O_ACCMODE != unix.O_WRONLY, c.Event.Unnamed, !s.judgesContents(o.Path):
		return false
	case path.Base(o.Path) != todoListName && !slices.Contains(draftingPrograms, c.Describe().Name):
		return false
	}
	if text, err := gitdir.Read(o); err == nil || isNew {
		c.Event.Change.Contents = &text
	}
	return c.Event.Change.Contents != nil
}

// openDraft returns the writer's descriptor.
func openDraft(c seccomp.Opening) (fd int, err error) {
	if _, err := c.NeedRoom(1); err != nil {
		return -1, err
	} else if err := draftBudget.Take(1); err != nil {
		return -1, err
	}
	defer func() {
		if err != nil {
			draftBudget.Release(1)
		}
	}()
	d := &draft{session: c.Session, writer: c.Describe(), path: c.Object.Path, isNew: !c.Object.Exists()}
	if d.isNew {
		fd, err = c.Create(unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL)
	} else {
		fd, err = c.Reopen(unix.O_WRONLY) // to learn whether the caller could
	}
	if err != nil {
		return -1, err
	}
	d.file, err = resolve.Identify(fd)
	if _ = unix.Close(fd); err != nil {
		return -1, err
	}
	if fd, err = d.openMemory(); err == nil {
		d.authorizer = c.Authorizer
		c.Defer(d.settle)
	}
	return fd, err
}

// openMemory returns the writer's descriptor. A pipe would not do, since editors take a failed fsync for a failed save.
func (d *draft) openMemory() (writers int, err error) {
	own, err := unix.MemfdCreate("draft", unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	d.memory = os.NewFile(uintptr(own), "draft")
	if writers, err = unix.Open(procfs.OwnDescriptor(own), unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		if err = unix.Flock(writers, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return writers, nil
		}
		_ = unix.Close(writers)
	}
	_ = d.memory.Close()
	return -1, err
}

// settle reports whether the writer has closed the draft. If so, it judges a copy, which the writer cannot change.
func (d *draft) settle() (isDone bool) {
	if unix.Flock(int(d.memory.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return false
	}
	text, _ := io.ReadAll(io.LimitReader(d.memory, gitdir.MaxFileSize+1)) // reading from memory does not fail
	_ = d.memory.Close()
	draftBudget.Release(1)
	o, err := resolve.Find(d.path)
	if err != nil {
		o = &resolve.Object{Path: d.path, Missing: unix.ENOENT}
	}
	defer o.Close()
	d.text, d.object, d.isInPlace = string(text), o, o.Path == d.path && o.Stat().ID == d.file
	e := event.Event{Call: "write", Object: o, Performed: true, Change: event.Change{Contents: &d.text}}
	if !d.isInPlace || len(d.text) > gitdir.MaxFileSize {
		e.Refusal = "it was moved while it was written, or is too long to be judged"
	}
	d.authorizer.Authorize(d.session, esauth.Write, &e, d)
	return true
}

// Describe implements esauth.Caller for the draft's writer, which no longer waits for an answer.
func (d *draft) Describe() esauth.Process { return d.writer }

func (d *draft) Answer(v event.Verdict) (result esauth.Enforcement) {
	if v.Settle != nil {
		defer func() { v.Settle(result.Outcome == esauth.Allowed) }()
	}
	if v.Errno != 0 {
		if d.isNew && d.isInPlace {
			d.remove()
		}
		return esauth.Enforcement{Outcome: esauth.Blocked, By: "seccomp"}
	}
	if err := d.putInPlace(); err != nil {
		failure := event.Event{Call: "write", Object: d.object, Refusal: "it could not be put in place: " + err.Error()}
		d.authorizer.Authorize(d.session, esauth.Write, &failure, trap.Stopped{Process: d.writer, By: "seccomp"})
		return esauth.Enforcement{Outcome: esauth.NoOutcome}
	}
	return esauth.Enforcement{Outcome: esauth.Allowed, By: "seccomp"}
}

// sets returns the guards of the writer's session and of its ancestors.
func (d *draft) sets() (all []*Set) {
	for s := d.session; s != nil; s = s.Parent {
		if set := setOf(s); set != nil {
			all = append(all, set)
		}
	}
	return all
}

func (d *draft) remove() {
	for _, set := range d.sets() {
		set.own.forget(d.file)
	}
	if dir, err := d.object.OpenParent(); err == nil {
		_ = unix.Unlinkat(dir, path.Base(d.path), 0)
		_ = unix.Close(dir)
	}
}

// putInPlace completes no git directory, since the draft's file exists already.
func (d *draft) putInPlace() error {
	if err := replace(d.path, d.text); err != nil {
		return err
	}
	for _, set := range d.sets() {
		set.noteArrival(d.object, false, nil)
	}
	return nil
}
