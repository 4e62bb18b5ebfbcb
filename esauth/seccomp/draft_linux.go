package seccomp

import (
	"io"
	"os"
	"path"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/session"
)

// A file that is judged by its contents is never handed over for writing. Git renames most
// of them into place, but writes a work tree's pointers directly. It is given a file in memory, and
// what it wrote there is judged, and put in place, before the next call of any process.

// draftingPrograms are given a draft, and others are refused at once: a draft's writer cannot be told
// of a refusal. Any program can take such a name, and gains only that its text is judged.
var draftingPrograms = []string{"git", "cargo", "uv"}

// todoList is a draft for any program, since whatever editor the user has chosen must be able to save it.
const todoList = "git-rebase-todo"

type draft struct {
	session *session.Session
	writer  esauth.Process
	path    string
	file    resolve.ID
	isNew   bool
	// memory is what the writer writes to. The writer's own descriptor holds a lock on it, which ends when that is closed.
	memory *os.File
	text   []byte
}

// drafts are guarded by the server's lock on changes.
type drafts struct {
	count atomic.Int32
	open  []*draft
}

// wantsDraft reports whether the open is to get a draft. If so, the event says what the file holds meanwhile.
func (c *call) wantsDraft(op esauth.Operation) bool {
	r, o := c.open, &c.Object
	isWhole := op == esauth.Create && !o.Exists() && !o.CutShort && !o.WantsDir || op == esauth.Write && r.has(unix.O_TRUNC)
	if !isWhole || r.flags&unix.O_ACCMODE != unix.O_WRONLY || r.has(tmpfileBit) || !c.Session.Policy.AllGuards.JudgesContents(o.Path) ||
		path.Base(o.Path) != todoList && !slices.Contains(draftingPrograms, c.Describe().Name) {
		return false
	}
	text, err := gitdir.Read(o)
	if err == nil || !o.Exists() {
		c.Event.Change.Contents = &text
	}
	return c.Event.Change.Contents != nil
}

func (c *call) openDraft() trap.Reply {
	o := &c.Object
	d := &draft{session: c.Session, writer: c.Describe(), path: o.Path, isNew: !o.Exists()}
	err := descriptors.Drafts.Take(1)
	if err != nil {
		return trap.Failure(err)
	}
	defer func() {
		if err != nil {
			descriptors.Drafts.Release(1)
		}
	}()
	var fd int
	if d.isNew {
		fd, err = c.create(unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL)
	} else {
		fd, err = c.reopen(unix.O_WRONLY) // to learn whether the caller could
	}
	if err != nil {
		return trap.Failure(err)
	}
	st, err := resolve.Fstat(fd)
	_ = unix.Close(fd)
	if err == nil {
		fd, err = d.openMemory()
	}
	if err == nil {
		d.file = st.ID
		c.source.drafts.open = append(c.source.drafts.open, d)
		c.source.drafts.count.Add(1)
	}
	return c.Give(fd, err, c.open.has(unix.O_CLOEXEC))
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

// SettleDrafts concludes those that their writers have closed.
func (s *Source) SettleDrafts() {
	if s.drafts.count.Load() == 0 {
		return
	}
	s.server.Changes.Lock()
	defer s.server.Changes.Unlock()
	s.drafts.open = slices.DeleteFunc(s.drafts.open, func(d *draft) bool {
		if !d.read() {
			return false
		}
		_ = d.memory.Close()
		descriptors.Drafts.Release(1)
		d.conclude(s.server.Authorizer)
		return true
	})
	s.drafts.count.Store(int32(len(s.drafts.open)))
}

// read reports whether the writer has closed the draft, and if so takes a copy, which the writer can no longer change.
func (d *draft) read() (isDone bool) {
	if unix.Flock(int(d.memory.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return false
	}
	d.text, _ = io.ReadAll(io.LimitReader(d.memory, gitdir.MaxFileSize+1)) // reading from memory does not fail
	return true
}

func (d *draft) conclude(a *esauth.Authorizer) {
	o, err := resolve.Find(d.path)
	if err != nil {
		o = &resolve.Object{Path: d.path, Missing: unix.ENOENT}
	}
	defer o.Close()
	e := event.Event{Call: "write", Object: o, Performed: true, Change: guard.Change{Contents: new(string(d.text))}}
	isInPlace := o.Path == d.path && o.Stat().ID == d.file
	if !isInPlace || len(d.text) > gitdir.MaxFileSize {
		e.Refusal = "it was moved while it was written, or is too long to be judged"
	}
	a.Authorize(d.session, esauth.Write, &e, &concluding{d, o, isInPlace, a})
}

// concluding stands in for a draft's writer, which no longer waits for an answer.
type concluding struct {
	*draft
	object     *resolve.Object
	isInPlace  bool
	authorizer *esauth.Authorizer
}

func (c *concluding) Describe() esauth.Process { return c.writer }

func (c *concluding) Answer(v event.Verdict) esauth.Enforcement {
	if v.Errno != 0 {
		if c.isNew && c.isInPlace {
			c.session.Policy.AllGuards.Forget(c.file)
			_ = inParent(c.object, func(dir int, name string) error { return unix.Unlinkat(dir, name, 0) })
		}
		return esauth.Enforcement{Outcome: esauth.Blocked, By: "seccomp"}
	}
	if err := c.session.Policy.AllGuards.Put(c.object, func() error { return guard.Replace(c.path, string(c.text)) }); err != nil {
		failure := event.Event{Call: "write", Object: c.object, Refusal: "it could not be put in place: " + err.Error()}
		c.authorizer.Authorize(c.session, esauth.Write, &failure, trap.Stopped{Process: c.writer, By: "seccomp"})
		return esauth.Enforcement{Outcome: esauth.NoOutcome}
	}
	return esauth.Enforcement{Outcome: esauth.Allowed, By: "seccomp"}
}
