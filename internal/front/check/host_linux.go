package check

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/session"
)

func (viewer) Sees(pid int) bool      { return pid == os.Getpid() }
func (viewer) Mounts() resolve.Mounts { return nil }
func (viewer) IsMounted(string) bool  { return false }

func (v viewer) Resolve(into *resolve.Object, name operation.Name) error {
	return resolve.View{TID: os.Getpid(), Surroundings: v}.Lookup(into, name.Dir, name.UntrustedPath, name.Lookup)
}

// complete builds the session's floor, and adds to the event what the supervisor of a run would know.
func (q *question) complete() (release func(), err error) {
	s, e := q.Session, &q.Event
	release = func() { landlock.Release(s) }
	if !s.Learning {
		if err := landlock.Build(s, q.plan.Floor); err != nil {
			release()
			return nil, err
		}
	}
	if !q.plan.Asks(q.Kind) && !q.plan.IsMounted {
		if e.Object != nil {
			e.Object = &q.Object // nobody serves the session its own resolver files
		}
		return release, nil
	}
	if amend := seccomp.HooksOf(s).Amend; amend != nil && q.Kind == esauth.Read && !q.Object.Exists() {
		amend(&q.Op)
	}
	e.Object, e.Second = inPrivateShm(s, e.Object), inPrivateShm(s, e.Second)
	if q.AskLayer(); q.Form != 0 && !q.isUnmade() {
		e.Performed = q.how() == operation.Perform
	}
	return release, nil
}

func (q *question) how() operation.Way {
	op := q.Op
	if op.Event.Object != &q.Object {
		op.Object = *op.Event.Object
	}
	way, _ := operation.How(&op, operation.Means{Floor: landlock.Floor{Session: q.Session}})
	return way
}

// inPrivateShm returns o as it is in the session's own /dev/shm, which starts empty, if o lies in /dev/shm.
func inPrivateShm(s *session.Session, o *resolve.Object) *resolve.Object {
	if o == nil || s.Learning || !resolve.Within(o.Path, resolve.SharedMemory) {
		return o
	}
	rest := o.Path[len(resolve.SharedMemory):]
	if s.Policy.ShowsThrough(resolve.SharedMemory, rest) {
		return o
	}
	// As in a run, the directory has a path of its own, so that it covers none of the host's files.
	private := resolve.SharedMemory + "/" + scratch.Name("SESSION")
	for outer := s; outer != nil; outer = outer.Parent {
		outer.Policy.AddShm(private)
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
func (q *question) getsThrough(op esauth.Operation, isAllowed bool) bool {
	s, e, open := q.Session, &q.Event, q.plan.Open
	// The mounts serve what the kernel's rules do not cover, as the supervisor would.
	if q.plan.Asks(op) || q.plan.IsMounted && isAllowed {
		return q.Form == 0 || op == esauth.PTY || q.how() != operation.Never
	}
	allows := func(use landlock.Use, objects ...*resolve.Object) bool {
		isRefused := func(o *resolve.Object) bool { return o != nil && !(landlock.Floor{Session: s}).Allows(use, o) }
		return !slices.ContainsFunc(objects, isRefused)
	}
	switch {
	case q.plan.IsMounted && e.Object != nil && isOutOfView(s.Policy, e.Object):
		return false
	case op == esauth.Read:
		return allows(landlock.Read, e.Object)
	case op == esauth.DirectoryEnumerate:
		return allows(landlock.List, e.Object)
	case op == esauth.Write, op == esauth.Create && q.asked == esauth.Write:
		return allows(landlock.Write, e.Object)
	case q.asked == esauth.Listen:
		return open.Listen && e.Object == nil
	case op == esauth.Connect:
		return open.Connect && e.Object == nil
	case q.Form == operation.EntryChange:
		return allows(landlock.ChangeName, e.Object, e.Second)
	case op == esauth.Execute:
		isLoadable := allows(landlock.Read, e.Object) && allows(landlock.Read, e.Image.Loaded...)
		return open.Programs && e.Object.Stat().Is(unix.S_IFREG) && isLoadable
	case op == esauth.PTY:
		return q.plan.Terminal && allows(landlock.Write, e.Object)
	}
	isInProc := e.Object != nil && resolve.Within(e.Object.Path, "/proc")
	return q.plan.Row(op).Holder == plan.Nobody || q.plan.IsMounted && isInProc
}
