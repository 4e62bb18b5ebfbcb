package seccomp

import (
	"cmp"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/account"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/room/view"
	"github.com/contain/contain/session"
)

// In the mount view, opens and stats come here only when they leave the mounts. What the skeleton
// shows never rests on the waiting call, which another thread can change. That is read to explain a denial.

// untrappedRead is a call that the plan leaves to the view.
type untrappedRead struct {
	name string
	file place
	// openFlags is the argument that has them, if the call is an open.
	openFlags int
}

// viewJudge implements view.Judge. The mounts show every session what the outermost one may see, and so does the skeleton.
type viewJudge struct {
	source *Source
	reads  map[int]untrappedRead
	// passages are the directories outside the grant that an allowed path has crossed: to a symlink that leads into it, or to a work tree.
	passages sync.Map
}

func (j *viewJudge) sessionOf(tid int) *session.Session {
	server := &j.source.server
	if view.IsOwn(tid) {
		return server.Root // the call that it serves has been judged
	}
	return server.SessionOf(tid)
}

func (j *viewJudge) Shows(tid int, o *resolve.Object) view.Sight {
	server := &j.source.server
	e := event.Event{Object: o, NoFollow: true}
	if o.Stat().Is(unix.S_IFLNK) && !server.Root.Policy.Reach(o.Path).Visible() {
		e.Second = resolve.Finder(resolve.View{TID: tid, Surroundings: server.Surroundings(server.Root)}.Find).Describe(o.Path)
	}
	if server.Authorizer.Allows(server.Root, esauth.MetadataRead, &e) {
		return view.Metadata
	} else if _, isPassage := j.passages.Load(o.Path); isPassage {
		return view.Passage
	}
	return view.Nothing
}

// notePassages takes an event that has been allowed.
func (j *viewJudge) notePassages(e *event.Event) {
	objects := []*resolve.Object{e.Object, e.Second}
	if e.Image != nil {
		objects = append(objects, e.Image.Loaded...)
	}
	p := j.source.server.Root.Policy
	noteWayTo := func(name string) {
		for dir := resolve.Dir(name); dir != "/" && !resolve.Within(dir, "/proc") && !p.Reach(dir).Visible(); dir = resolve.Dir(dir) {
			j.passages.Store(dir, true)
		}
	}
	for _, o := range objects {
		if o == nil {
			continue
		} else if o.Served {
			j.passages.Store(resolve.Dir(o.Path), true)
		}
		for _, link := range o.Symlinks {
			noteWayTo(link)
		}
		if o.Exists() && !o.ByDescriptor && !o.Anonymous {
			noteWayTo(o.Path)
		}
	}
}

func (j *viewJudge) Look(tid int, met *resolve.Object) error {
	s := j.sessionOf(tid)
	if s == nil || view.IsOwn(tid) {
		return nil
	}
	c := &call{Call: &trap.Call{Server: &j.source.server, Session: s}, source: j.source, sandbox: sandboxOf(s)}
	c.TID = uint32(tid)
	defer c.Object.Close()
	defer c.Second.Close()
	op, isRead := j.poseWaitingCall(c)
	if !isRead {
		// It has been allowed, and its path has changed since.
		op, c.Event = esauth.MetadataRead, event.Event{Call: "lookup", Object: met, NoFollow: true}
	}
	if err := j.refuse(s, tid, op, &c.Event); err != nil {
		return err
	}
	j.notePassages(&c.Event)
	if op == esauth.Read && met.Stat().Is(unix.S_IFIFO) {
		// The kernel would make a new pipe of the skeleton's node.
		c.Event.Obstacle, c.Event.Errno = "the mount view cannot open a FIFO that it has not mounted; start again with that grant", unix.ENXIO
		return j.refuse(s, tid, op, &c.Event)
	}
	return nil
}

// poseWaitingCall fills in the event that the call would have been, had it been trapped.
func (j *viewJudge) poseWaitingCall(c *call) (op esauth.Operation, isRead bool) {
	number, args, isWaiting := procfs.WaitingCall(c.Thread())
	read, isRead := j.reads[number]
	if !isWaiting || !isRead {
		return op, false
	}
	c.Args, c.Event.Call = args, read.name
	if read.openFlags == absent {
		s, err := c.spelling(read.file)
		return esauth.MetadataRead, err == nil && !s.isDescriptor && c.resolveMetadata(s) == nil
	}
	if c.open.flags = c.Int(read.openFlags); c.open.has(unix.O_NOFOLLOW) {
		read.file = read.file.with(resolve.NoFollow)
	}
	if c.resolve(read.file) != nil {
		return op, false
	}
	o := &c.Object
	c.describeOwnership(o)
	if o.Path == "/dev/tty" || o.Path == "/dev/ptmx" {
		c.Event.Own, c.Event.Routine = true, c.open.has(unix.O_NONBLOCK)
	}
	if op = c.openOperation(); op == esauth.Read && c.Session.Policy.Served(o) != nil {
		c.Event.Object = c.Session.Policy.Served(o)
	}
	return op, true
}

func (j *viewJudge) Open(tid int, o *resolve.Object) error {
	op := esauth.Read
	if o.IsDir() {
		op = esauth.DirectoryEnumerate
	}
	return j.refuse(j.sessionOf(tid), tid, op, &event.Event{Call: "open", Object: o})
}

// refuse records a denial and returns its error. What is allowed goes unrecorded, like the reads within a mount.
func (j *viewJudge) refuse(s *session.Session, tid int, op esauth.Operation, e *event.Event) error {
	authorizer := j.source.server.Authorizer
	if s != nil && authorizer.Allows(s, op, e) {
		return nil
	}
	trap.AddBusy(s, 1)
	defer trap.AddBusy(s, -1)
	caller := &viewCaller{tid: tid}
	if authorizer.Authorize(s, op, e, caller); caller.errno != 0 {
		return caller.errno
	}
	return nil
}

func (j *viewJudge) Text(tid int, canonical string, isOpening bool) (string, bool) {
	if !slices.Contains(policy.ResolverFiles, canonical) && account.Completed(canonical) == "" {
		return "", false
	}
	s, o := j.sessionOf(tid), resolve.Describe(canonical)
	switch {
	case s == nil || o == nil:
		return "", false
	case !j.source.server.Authorizer.Allows(s, esauth.Read, &event.Event{Object: cmp.Or(s.Policy.Served(o), o)}):
		return "", false
	case account.Completed(canonical) != "":
		return account.Completed(canonical), true
	case s.Policy.Served(o) == nil:
		// As a text too, so that it is one file to every session, and a child's rule can name it.
		text, err := os.ReadFile(canonical)
		return string(text), err == nil
	case isOpening:
		j.source.network.NoteReader(tid, canonical)
	}
	return j.source.network.ResolverFile(s.Policy, canonical), true
}

// viewCaller is a thread that waits for the skeleton, which passes the verdict on.
type viewCaller struct {
	tid   int
	errno unix.Errno
}

func (c *viewCaller) Describe() esauth.Process { return trap.Describe(c.tid) }

func (c *viewCaller) Answer(v event.Verdict) esauth.Enforcement {
	if c.errno = v.Errno; v.Errno == 0 {
		return esauth.Enforcement{Outcome: esauth.Passed, By: esauth.ByView}
	}
	return esauth.Enforcement{Outcome: esauth.Blocked, By: esauth.ByView}
}
