package esauth

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/guard"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/session"
)

// unlessGuarded replaces r, the grant's ruling, if one of the session's guards takes the path out of the grant.
func unlessGuarded(s *session.Session, op Operation, e *event.Event, r ruling) ruling {
	guards, o := s.Policy.Guards, e.Object
	// A refused exec would name the interpreter, which is part of the file's contents.
	isJudged := !r.denied() || op == Execute && isVisible(s, o)
	if guards == nil || o == nil || !isJudged || e.Held != policy.NoAccess && op != MetadataWrite {
		return r
	}
	refusal := askGuards(guards, op, e)
	isProbe := false
	if refusal == nil && e.TestsWrite {
		refusal, isProbe = guards.Alter(o), true // whoever asks is ready for a no
	}
	switch {
	case refusal == nil:
		return r
	case op == Create && !e.Unnamed && o.Exists():
		return moot(unix.EEXIST)
	case (op == Delete || op == Rename || op == Link) && !o.Exists() && guards.Look(o, true) == nil:
		return moot(o.Missing)
	case op == Link && e.Second.Exists() && guards.Look(e.Second, true) == nil:
		return moot(unix.EEXIST)
	}
	errno := unix.EACCES
	if refusal.Hidden && (isRead(op) || op == Write || op == Execute || op == Connect) {
		errno = unix.ENOENT
	}
	r = deny(errno, refusal.Reason, need{unguard: refusal.Path})
	r.guard, r.routine = refusal.Guard, isProbe || isRead(op) && !o.Exists()
	return r
}

func askGuards(guards *guard.Set, op Operation, e *event.Event) *guard.Refusal {
	o := e.Object
	switch {
	case op == Write:
		return guards.Write(o, e.Change)
	case op == MetadataWrite, op == Create && e.Unnamed:
		return guards.Alter(o)
	case op == Create:
		return guards.Create(o, e.Change)
	case op == Delete:
		return guards.Remove(o)
	case op == Rename:
		return guards.Rename(o, e.Second, e.Change)
	case op == Link:
		return guards.Link(o, e.Second)
	}
	refusal := guards.Look(o, op == MetadataRead && (e.NoFollow || e.Attributes))
	if op == Execute && e.Image != nil {
		for _, loaded := range e.Image.Loaded {
			refusal = cmp.Or(refusal, guards.Look(loaded, false))
		}
	}
	return refusal
}
