package check

import (
	"cmp"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/session"
)

// alone is a session of which this process is the only member.
type alone struct{}

func (alone) Sees(pid int) bool { return pid == os.Getpid() }

func (alone) PrivateShm(string) string { return "" }

func lookUp(path string, namesEntry bool) (*resolve.Object, error) {
	var flags resolve.Flags
	if namesEntry {
		flags = resolve.Entry
	}
	o := new(resolve.Object)
	return o, resolve.View{TID: os.Getpid(), Surroundings: alone{}}.Lookup(o, unix.AT_FDCWD, path, flags)
}

// asSeenIn returns the event with the session's own /dev/shm and resolver files, where the plan provides them.
func (q *question) asSeenIn(s *session.Session) event.Event {
	e := q.event
	if q.plan.Traps.Any && !s.Learning {
		s.Policy.AddPrivate(resolve.SharedMemory)
	}
	if q.op == esauth.Read && q.plan.Asks(q.op) {
		e.Object = cmp.Or(s.Policy.Served(e.Object), e.Object)
	}
	return e
}

// kernelAllows answers for the floor and the filter, when the authorizer is not asked.
func (q *question) kernelAllows(s *session.Session, op esauth.Operation) (bool, error) {
	defer landlock.Release(s)
	if err := landlock.Build(s, q.plan.Floor); err != nil {
		return false, err
	}
	e, open := &q.event, q.plan.Open
	allows := func(use landlock.Use, objects ...*resolve.Object) bool {
		return !slices.ContainsFunc(objects, func(o *resolve.Object) bool { return o != nil && !landlock.Allows(s, use, o) })
	}
	switch op {
	case esauth.Read:
		return allows(landlock.Read, e.Object), nil
	case esauth.DirectoryEnumerate:
		return allows(landlock.List, e.Object), nil
	case esauth.Write:
		return allows(landlock.Write, e.Object), nil
	case esauth.Create, esauth.Delete, esauth.Rename, esauth.Link:
		return !q.binds && allows(landlock.ChangeName, e.Object, e.Second), nil
	case esauth.Execute:
		return open.Programs && e.Object.Stat().Is(unix.S_IFREG) && allows(landlock.Read, e.Object) && allows(landlock.Read, e.Image.Loaded...), nil
	case esauth.Connect:
		return open.Connect && e.Object == nil, nil
	case esauth.Listen:
		return open.Listen, nil
	case esauth.PTY:
		return q.plan.Terminal && allows(landlock.Write, e.Object), nil
	}
	return q.plan.Row(op).Holder == plan.Nobody, nil
}
