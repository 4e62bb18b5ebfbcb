package check

import (
	"cmp"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/session"
)

// alone is a session of which this process is the only member.
type alone struct{ *policy.Policy }

func (alone) Sees(pid int) bool      { return pid == os.Getpid() }
func (alone) Mounts() resolve.Mounts { return nil }
func (alone) IsMounted(string) bool  { return false }

func lookUp(p *policy.Policy, path string, namesEntry bool) (*resolve.Object, error) {
	var flags resolve.Flags
	if namesEntry {
		flags = resolve.Entry
	}
	o := new(resolve.Object)
	return o, resolve.View{TID: os.Getpid(), Surroundings: alone{p}}.Lookup(o, unix.AT_FDCWD, path, flags)
}

// asSeenIn returns the event with the session's own resolver files and /dev/shm, where the plan provides them.
func (q *question) asSeenIn(s *session.Session) event.Event {
	e := q.Event
	if !q.plan.Asks(q.Op) && !q.plan.View {
		return e
	}
	if q.Op == esauth.Read {
		e.Object = cmp.Or(s.Policy.Served(e.Object), e.Object)
	}
	e.Object, e.Second = inPrivateShm(s, e.Object), inPrivateShm(s, e.Second)
	return e
}

// inPrivateShm returns o as it is in the session's own /dev/shm, which starts empty, if that is where it lies.
func inPrivateShm(s *session.Session, o *resolve.Object) *resolve.Object {
	if o == nil || s.Learning || !resolve.Within(o.Path, resolve.SharedMemory) {
		return o
	}
	rest := o.Path[len(resolve.SharedMemory):]
	if s.Policy.ShowsThrough(resolve.SharedMemory, rest) {
		return o
	}
	// As in a run, it has a path of its own, so that it covers nothing of the host's.
	private := resolve.SharedMemory + "/" + scratch.Name("SESSION")
	for outer := s; outer != nil; outer = outer.Parent {
		outer.Policy.AddPrivate(private)
	}
	if rest == "" {
		return resolve.Known(private, *o.Stat())
	}
	return &resolve.Object{Requested: o.Requested, Path: private + rest, Missing: unix.ENOENT}
}

// isOutOfView reports whether the mount view keeps the kernel from a file that its rules would admit.
func isOutOfView(p *policy.Policy, o *resolve.Object) bool {
	_, isDetour := p.Detour(o)
	return isDetour || slices.ContainsFunc(p.Unreadable, func(dir string) bool { return resolve.Within(o.Path, dir) })
}

// getsThrough answers for the floor and the filter, once the authorizer has allowed the event or if it is not asked.
func (q *question) getsThrough(s *session.Session, op esauth.Operation, e *event.Event, isAllowed bool) (bool, error) {
	defer landlock.Release(s)
	if err := landlock.Build(s, q.plan.Floor); err != nil {
		return false, err
	}
	if q.plan.View && !isAllowed && e.Object != nil && isOutOfView(s.Policy, e.Object) {
		return false, nil
	}
	// The skeleton serves what the rules cannot follow, as the supervisor would.
	isAsked, open := q.plan.Asks(op) || q.plan.View && isAllowed, q.plan.Open
	allows := func(use landlock.Use, objects ...*resolve.Object) bool {
		return !slices.ContainsFunc(objects, func(o *resolve.Object) bool {
			return o != nil && !landlock.Allows(s, use, o) && (!isAsked || landlock.Withholds(s, use, o))
		})
	}
	switch {
	case isAsked && (e.Held != policy.NoAccess || e.Object != nil && e.Object.Served):
		return true, nil // the supervisor hands it over
	case op == esauth.Read:
		return allows(landlock.Read, e.Object), nil
	case op == esauth.DirectoryEnumerate:
		return allows(landlock.List, e.Object), nil
	case op == esauth.Write, op == esauth.Create && q.Asked == esauth.Write:
		return allows(landlock.Write, e.Object), nil
	case isAsked:
		return true, nil
	case q.Asked == esauth.Listen:
		return open.Listen && e.Object == nil, nil
	case op == esauth.Connect:
		return open.Connect && e.Object == nil, nil
	case op == esauth.Create, op == esauth.Delete, op == esauth.Rename, op == esauth.Link:
		return allows(landlock.ChangeName, e.Object, e.Second), nil
	case op == esauth.Execute:
		return open.Programs && e.Object.Stat().Is(unix.S_IFREG) && allows(landlock.Read, e.Object) && allows(landlock.Read, e.Image.Loaded...), nil
	case op == esauth.PTY:
		return q.plan.Terminal && allows(landlock.Write, e.Object), nil
	}
	return q.plan.Row(op).Holder == plan.Nobody || q.plan.View && e.Object != nil && resolve.Within(e.Object.Path, "/proc"), nil
}
