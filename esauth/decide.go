package esauth

import (
	"cmp"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

// ruling is a decision, with what it takes to explain it.
type ruling struct {
	op     Operation
	errno  syscall.Errno // zero allows
	reason string

	facet string
	// rule and lift are those of the veto that denies, if one does.
	rule Guard
	lift func(path string) Flag

	deniedBy *session.Session
	needs    []need
	routine  bool
	// mayMatter marks a routine denial that could still make a program fail.
	mayMatter bool
	// refusal is the errno that is enforced: none if only a session that is being learnt denies.
	refusal syscall.Errno
	// moot says that the call would have failed in this same way with no sandbox.
	moot bool
	// isLinked says that the denial is for the other names of a hard-linked file.
	isLinked bool
}

func (r *ruling) denied() bool { return r.errno != 0 }

// detail is the least detail at which the ruling is recorded.
func (r *ruling) detail() event.Detail {
	switch {
	case r.moot:
		return event.Everything
	case r.denied() && (!r.routine || r.mayMatter):
		return event.Denials
	case r.denied(), r.op == Execute, r.op == Connect, r.op == Listen:
		return event.Decisions
	}
	return event.Everything
}

func allow(reason string) ruling { return ruling{reason: reason} }

func allowBy(root *policy.Root) ruling {
	return ruling{reason: "within the grant", facet: root.Spec}
}

func deny(errno syscall.Errno, reason string, needs ...need) ruling {
	return ruling{errno: errno, reason: reason, needs: needs}
}

// moot fails a call as it would fail with no sandbox.
func moot(errno syscall.Errno) ruling {
	return ruling{errno: errno, reason: errno.Error(), routine: true, moot: true}
}

// decide asks the session and each of its ancestors. All must allow, and the ruling is the outermost denial.
func (a *Authorizer) decide(s *session.Session, op Operation, e *event.Event) ruling {
	if opensTerminal(s, op, e) {
		op = PTY
	}
	e.Notes = nil
	var result ruling
	var refusal syscall.Errno
	for judge := s; judge != nil; judge = judge.Parent {
		r := decideFor(judge, judge == s, op, e)
		r = unlessDetour(judge, op, e.Object, r)
		r = unlessVetoed(judge, op, e, r)
		if !r.denied() && !result.denied() {
			r = unlessUnable(judge, op, e, r)
		}
		if r.denied() {
			r.attributeTo(judge, result)
		}
		if r.denied() && !judge.Learning {
			refusal = r.errno
		}
		if judge == s || r.denied() {
			result = r
		}
	}
	result.op, result.refusal = op, refusal
	if !result.denied() && e.IsTaken && !e.TestsWrite {
		result.reason += "; what would be run outside, or has secrets, is held until you accept it"
	} else if !result.denied() && op == Read && e.Object.IsMasked {
		result.reason += "; its secrets are masked"
	}
	if result.denied() && !result.routine {
		result.routine = e.Routine || isProbe(op, e.Object)
	}
	result.mayMatter = result.routine && mayMatter(op, e)
	return result
}

// attributeTo makes a denial the judge's. The argument inner is the ruling so far of the sessions inside the judge.
func (r *ruling) attributeTo(judge *session.Session, inner ruling) {
	r.deniedBy = judge
	r.needs = withWholeWorkTree(judge.Policy, r.needs)
	for i := range r.needs {
		r.needs[i].forChildren = judge.IsChildren() && !judge.Follows
	}
	if judge.Children != nil && judge.Children == inner.deniedBy {
		r.needs = slices.Concat(r.needs, inner.needs)
	}
}

// unlessVetoed replaces r, the grant's ruling, if one of the session's own vetoes refuses the operation.
func unlessVetoed(s *session.Session, op Operation, e *event.Event, r ruling) ruling {
	// The grant's denial of an exec can name the interpreter, which is part of the contents that a veto may hide.
	if r.denied() && (op != Execute || !isVisible(s, e.Object)) {
		return r
	}
	for _, veto := range HooksOf(s).Vetoes {
		refusal := veto.Judge(op, e)
		if refusal == nil {
			continue
		}
		errno := cmp.Or(refusal.Errno, unix.EACCES) // zero would allow
		if refusal.IsMoot {
			return moot(errno)
		}
		r = deny(errno, refusal.Reason)
		r.rule, r.lift, r.routine = refusal.Rule, refusal.Lift, refusal.IsRoutine
		if r.lift != nil {
			r.needs = []need{{flag: r.lift(refusal.Path)}}
		}
		return r
	}
	return r
}

// unlessUnable replaces r, which allows, if the call cannot be made for the caller.
func unlessUnable(s *session.Session, op Operation, e *event.Event, r ruling) ruling {
	// Landlock would refuse a call in a granted directory that has moved, so the supervisor must not perform it either.
	isPerformedByPath := (e.Performed || op == MetadataWrite) && e.FDAccess == policy.NoAccess
	isMoved := func(o *resolve.Object) bool { return o != nil && s.Policy.Reach(o.Path).Root.Moved() }
	switch {
	case e.Obstacle != "":
		return deny(e.Errno, e.Obstacle)
	case isPerformedByPath && (isMoved(e.Object) || isMoved(e.Second)):
		return deny(unix.EACCES, "the granted directory has been moved or replaced")
	}
	return r
}

// decideFor rules by one session's grant alone. isCallers says that the caller is in that very session.
func decideFor(s *session.Session, isCallers bool, op Operation, e *event.Event) ruling {
	switch {
	case op == Unknown && e.Refusal == "":
		return deny(unix.EPERM, "no facet grants this call")
	case e.Refusal != "" && op == Signal:
		return deny(unix.EPERM, e.Refusal)
	case e.Refusal != "" && op != Execute:
		return deny(unix.EACCES, e.Refusal)
	case op == Signal && e.Own && e.Debugs && !s.Programs.Full():
		const reason = "that much control of a process could change what its exec runs"
		return deny(unix.EPERM, reason, need{spec: "exec:full"})
	case op == Signal && e.Own:
		return allow("a process of the session")
	case op == Signal:
		return deny(unix.EPERM, "the process is outside the session")
	case op == PTY:
		return decideTerminal(s, e)
	case op == Execute:
		return decideExec(s, isCallers, e)
	case op == Connect || op == Listen:
		return decideSocket(s, op, e)
	}
	return decideFile(s, op, e)
}

func opensTerminal(s *session.Session, op Operation, e *event.Event) bool {
	if op != Read && op != Write || e.FDAccess != policy.NoAccess || !e.Object.Stat().IsTerminal() {
		return false
	}
	_, hasDetour := s.Policy.Detour(e.Object) // a path through a hidden directory is judged as any file is
	return !hasDetour
}

func decideTerminal(s *session.Session, e *event.Event) ruling {
	switch {
	case !e.Own:
		return deny(unix.EACCES, "the terminal is outside the session")
	case !s.Policy.PTY():
		return deny(unix.EACCES, "terminals are not granted", need{spec: "pty:on"})
	}
	return ruling{reason: "the session's own terminal", facet: "pty:on"}
}

func decideSocket(s *session.Session, op Operation, e *event.Event) ruling {
	mode := grant.Connect
	if op == Listen {
		mode = grant.Listen
	}
	switch facet, isGranted := s.Policy.AllowsNet(mode, e.Endpoint); {
	case e.Own:
		return allow("the session's own socket")
	case e.Object != nil:
		r := decideWrite(s, e.Object, policy.NoAccess)
		if r.denied() && !e.Object.Exists() {
			// A hidden path fails alike whether or not it exists.
			r.routine = true
			if isVisible(s, e.Object) {
				r.errno = unix.ENOENT
			}
		}
		return r
	case isGranted:
		return ruling{reason: "within the grant", facet: facet.String()}
	case op == Listen && s.Policy.NarrowsToLoopback(e.Endpoint):
		return allow("narrowed to loopback")
	case e.WasOwn && !s.Learning:
		return moot(unix.ECONNREFUSED) // the session's own server is not up yet, or has gone
	case e.Endpoint.Host == "":
		return deny(unix.EACCES, "the socket is outside the session")
	}
	wanted, errno := policy.NetFacet(mode, e.Endpoint), unix.EACCES
	if op == Connect && s.Policy.Loopback && policy.HostOf(wanted) == policy.Loopback {
		errno = unix.ECONNREFUSED // as if the session had a loopback to itself
	}
	return deny(errno, "no net:"+string(mode)+" facet covers it", need{spec: wanted.String()})
}
