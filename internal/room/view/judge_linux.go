package view

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// In the mount view, opens and stats come here only when they leave the mounts. What the skeleton
// shows never rests on the waiting call, which another thread can change. The call is read only to explain a denial.

// maxPassages bounds the passages that are remembered. A forgotten passage is judged again at its next lookup.
const maxPassages = 1 << 16

// judge implements Judge. The mounts show every session what the outermost one may see, and so does the skeleton.
type judge struct {
	source *seccomp.Source
	server *trap.Server
	// passages are the directories outside the grant that an allowed path has crossed,
	// to a symlink that leads into the grant or to a work tree.
	passages *lru.Cache[string, struct{}]
}

func newJudge(source *seccomp.Source) *judge {
	passages, _ := lru.New[string, struct{}](maxPassages) // the size is positive
	return &judge{source, source.Server(), passages}
}

func (j *judge) sessionOf(tid int) *session.Session {
	if isOwn(tid) {
		return j.server.Root // the call that the thread serves has been judged
	}
	return j.server.SessionOf(tid)
}

func (j *judge) Shows(tid int, o *resolve.Object) Sight {
	server := j.server
	e := event.Event{Object: o, NoFollow: true}
	if o.Stat().Is(unix.S_IFLNK) && !server.Root.Policy.Reach(o.Path).Visible() {
		asThread := resolve.View{TID: tid, Surroundings: server.Surroundings(server.Root)}
		e.Second = resolve.Finder(asThread.Find).Describe(o.Path)
	}
	if server.Authorizer.Allows(server.Root, esauth.MetadataRead, &e) {
		return Metadata
	} else if _, isPassage := j.passages.Get(o.Path); isPassage {
		return Passage
	}
	return Nothing
}

// notePassages takes an event that has been allowed.
func (j *judge) notePassages(e *event.Event) {
	objects := []*resolve.Object{e.Object, e.Second}
	if e.Image != nil {
		objects = append(objects, e.Image.Loaded...)
	}
	p := j.server.Root.Policy
	isHidden := func(dir string) bool { return dir != "/" && !resolve.Within(dir, "/proc") && !p.Reach(dir).Visible() }
	noteAncestors := func(name string) {
		for dir := resolve.Dir(name); isHidden(dir); dir = resolve.Dir(dir) {
			j.passages.Add(dir, struct{}{})
		}
	}
	for _, o := range objects {
		if o == nil {
			continue
		} else if o.Served {
			j.passages.Add(resolve.Dir(o.Path), struct{}{})
		}
		for _, link := range o.Symlinks {
			noteAncestors(link)
		}
		if o.Exists() && !o.ByDescriptor && !o.Anonymous {
			noteAncestors(o.Path)
		}
	}
}

func (j *judge) Look(tid int, met *resolve.Object) error {
	s := j.sessionOf(tid)
	if s == nil || isOwn(tid) {
		return nil
	}
	var op *operation.Op
	if number, args, isWaiting := waitingCall(tid); isWaiting {
		op = seccomp.SandboxOf(s).WaitingRead(tid, number, args)
	}
	if op == nil {
		// The call has been allowed, and its path has changed since.
		op = &operation.Op{Kind: esauth.MetadataRead, Event: event.Event{Call: "lookup", Object: met, NoFollow: true}}
	}
	defer op.Close()
	e := &op.Event
	if err := j.refuse(s, tid, op.Kind, e); err != nil {
		return err
	}
	j.notePassages(e)
	if op.Kind == esauth.Read && met.Stat().Is(unix.S_IFIFO) {
		// The kernel would make a new pipe of the skeleton's node.
		e.Obstacle = "the mount view cannot open a FIFO that it has not mounted; start again with that grant"
		e.Errno = unix.ENXIO
		return j.refuse(s, tid, op.Kind, e)
	}
	return nil
}

func (j *judge) Open(tid int, o *resolve.Object) error {
	op := esauth.Read
	if o.IsDir() {
		op = esauth.DirectoryEnumerate
	}
	return j.refuse(j.sessionOf(tid), tid, op, &event.Event{Call: "open", Object: o})
}

// refuse records a denial and returns its error. What is allowed goes unrecorded, like the reads within a mount.
func (j *judge) refuse(s *session.Session, tid int, op esauth.Operation, e *event.Event) error {
	authorizer := j.server.Authorizer
	if s != nil && authorizer.Allows(s, op, e) {
		return nil
	}
	trap.AddBusy(s, 1)
	defer trap.AddBusy(s, -1)
	caller := &waitingThread{tid: tid}
	authorizer.Authorize(s, op, e, caller)
	if caller.errno != 0 {
		return caller.errno
	}
	return nil
}

func (j *judge) Text(tid int, canonical string, isOpening bool) (string, bool) {
	if !slices.Contains(policy.ResolverFiles, canonical) && j.source.Substitute(canonical) == "" {
		return "", false
	}
	s, o := j.sessionOf(tid), resolve.Describe(canonical)
	switch {
	case s == nil || o == nil:
		return "", false
	case !j.server.Authorizer.Allows(s, esauth.Read, &event.Event{Object: cmp.Or(s.Policy.Served(o), o)}):
		return "", false
	case j.source.Substitute(canonical) != "":
		return j.source.Substitute(canonical), true
	case s.Policy.Served(o) == nil:
		// As a text too, so that it is one file to every session, and a child's rule can name it.
		text, err := os.ReadFile(canonical)
		return string(text), err == nil
	case isOpening:
		j.source.Network().NoteReader(tid, canonical)
	}
	return j.source.Network().ResolverFile(s.Policy, canonical), true
}

// waitingThread is a thread that waits for the skeleton, which passes the verdict on.
type waitingThread struct {
	tid   int
	errno unix.Errno
}

func (c *waitingThread) Describe() esauth.Process { return trap.Describe(c.tid) }

func (c *waitingThread) Answer(v event.Verdict) esauth.Enforcement {
	if v.Settle != nil {
		v.Settle(false) // the grant has grown just now, but the mounts change no file
	}
	if c.errno = v.Errno; v.Errno == 0 {
		return esauth.Enforcement{Outcome: esauth.Passed, By: esauth.ByView}
	}
	return esauth.Enforcement{Outcome: esauth.Blocked, By: esauth.ByView}
}

// maxLooks bounds the wait for a thread to fall asleep, which it does just after it has sent its request.
const maxLooks = 200

// waitingCall returns the system call in which a thread waits for this process.
func waitingCall(tid int) (number int, args [6]uint64, isWaiting bool) {
	text, _ := procfs.Read(tid, "syscall")
	for looks := 1; strings.HasPrefix(text, "running") && looks < maxLooks; looks++ {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: int64(looks) * 1000}, nil) // it may need this very processor
		text, _ = procfs.Read(tid, "syscall")
	}
	_, err := fmt.Sscan(text, &number, &args[0], &args[1], &args[2], &args[3], &args[4], &args[5])
	return number, args, err == nil
}
