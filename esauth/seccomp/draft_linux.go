package seccomp

import (
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/gitdata"
	"github.com/contain/contain/internal/core/guard"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// A file that is judged by its contents is never handed over for writing. Git renames most
// of them into place, but writes a work tree's pointers directly. It is given a pipe, and
// what it wrote there is judged, and put in place, before the next call of any process.

// draftingPrograms are given a draft, and others are refused at once: a draft's writer cannot be told
// of a refusal. Any program can take such a name, and gains only that its text is judged.
var draftingPrograms = []string{"git", "cargo", "uv"}

const maxDraftSize = 2 * unix.PathMax

type draft struct {
	session *session.Session
	writer  esauth.Process
	path    string
	file    resolve.ID
	isNew   bool
	pipe    int
	text    []byte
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
		!slices.Contains(draftingPrograms, c.Describe().Name) {
		return false
	}
	text, err := gitdata.Read(o)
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
	var ends [2]int
	if err == nil {
		err = unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK)
	}
	if err == nil {
		d.file, d.pipe = st.ID, ends[0]
		c.source.drafts.open = append(c.source.drafts.open, d)
		c.source.drafts.count.Add(1)
	}
	return c.Give(ends[1], err, c.open.has(unix.O_CLOEXEC))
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
		_ = unix.Close(d.pipe)
		descriptors.Drafts.Release(1)
		d.conclude(s.server.Authorizer)
		return true
	})
	s.drafts.count.Store(int32(len(s.drafts.open)))
}

// read takes what has been written, and reports whether there will be no more.
func (d *draft) read() (isDone bool) {
	buffer := make([]byte, maxDraftSize)
	for len(d.text) <= maxDraftSize {
		n, err := unix.Read(d.pipe, buffer)
		if n <= 0 {
			return !errors.Is(err, unix.EAGAIN)
		}
		d.text = append(d.text, buffer[:n]...)
	}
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
	if !isInPlace || len(d.text) > maxDraftSize {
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
