package esauth

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/guard"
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
	if refusal == nil && e.TestsWrite {
		refusal = guards.Alter(o)
	}
	if refusal == nil {
		return r
	}
	if errno := failsAnyway(guards, op, e); errno != 0 {
		return moot(errno)
	}
	errno := unix.EACCES
	// Not for a test of writing: rm gives up on a file that it is told is absent.
	if refusal.Hidden && !e.TestsWrite && (isRead(op) || op == Write || op == Execute || op == Connect) {
		errno = unix.ENOENT
	}
	r = deny(errno, refusal.Reason, need{unguard: refusal.Path})
	r.guard, r.routine = refusal.Guard, e.TestsWrite || isRead(op) && !o.Exists() // whoever tests is ready for a no
	return r
}

// failsAnyway returns the error of a change that could not be made even with no guard, unless that would reveal a hidden name.
func failsAnyway(guards *guard.Set, op Operation, e *event.Event) unix.Errno {
	from, to := e.Object, e.Second
	isMove := op == Rename || op == Link
	switch {
	case guards.Look(from, true) != nil || isMove && guards.Look(to, true) != nil:
	case op == Create && !e.Unnamed && from.Exists():
		return unix.EEXIST
	case (op == Delete || isMove) && !from.Exists():
		return from.Missing
	case isMove && to.CutShort:
		return to.Missing
	case op == Link && to.Exists():
		return unix.EEXIST
	case op == Rename && (from.EndsInDots() || to.EndsInDots()):
		return unix.EBUSY
	}
	return 0
}

func askGuards(guards *guard.Set, op Operation, e *event.Event) *guard.Refusal {
	o, change := e.Object, e.Change
	change.Notes = &e.Notes
	switch {
	case op == Write:
		return guards.Write(o, change)
	case op == MetadataWrite, op == Create && e.Unnamed:
		return guards.Alter(o)
	case op == Create:
		return guards.Create(o, change)
	case op == Delete:
		return guards.Remove(o)
	case op == Rename:
		return guards.Rename(o, e.Second, change)
	case op == Link:
		return guards.Link(o, e.Second, change.Notes)
	}
	refusal := guards.Look(o, op == MetadataRead && (e.NoFollow || e.Attributes))
	if op == Execute && e.Image != nil {
		for _, loaded := range e.Image.Loaded {
			refusal = cmp.Or(refusal, guards.Look(loaded, false))
		}
	}
	return refusal
}

// unlessReserved refuses what is contain's own, and offers no flag for it.
func unlessReserved(s *session.Session, op Operation, e *event.Event, r ruling) ruling {
	const reason = "it is part of contain's own settings or journals, which no session can reach"
	if r.guard.IsReserved {
		r.reason, r.needs = reason, nil
	}
	for _, dir := range s.Policy.Unreadable {
		if !r.denied() && isRead(op) && resolve.Within(e.Object.Path, dir) && e.Held == policy.NoAccess {
			r = deny(unix.ENOENT, reason)
			r.routine = op != Read || !e.Object.Exists()
		}
	}
	return r
}
