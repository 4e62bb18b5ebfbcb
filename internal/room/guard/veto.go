package guard

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/session"
)

// Conceals implements policy.Exclusion.
func (s *Set) Conceals(o *resolve.Object) bool { return s.judgeLook(o, true) != nil }

// Matches implements policy.Exclusion.
func (s *Set) Matches(canonical string) bool {
	found := slices.Concat(s.hiding.Find(canonical, false), s.protecting.Find(canonical, false))
	return slices.ContainsFunc(found, s.applies)
}

// veto puts the authorizer's questions to the guards of one session.
type veto struct {
	*Set
	session *session.Session
}

func (v veto) Judge(op esauth.Operation, e *event.Event) *esauth.Refusal {
	if e.Object == nil {
		return nil
	}
	if e.FDAccess == policy.NoAccess || op == esauth.MetadataWrite {
		if found := v.ask(op, e); found != nil {
			return v.explain(op, e, found)
		}
	}
	// The names near the end of such a path may be unknown. The reserved rules need only the start of a path.
	isDeep := resolve.IsDeep(e.Object.Path) || e.Second != nil && resolve.IsDeep(e.Second.Path)
	goesByNames := func(r pattern.Rule) bool { return !r.IsReserved }
	if isDeep && e.Performed && !op.IsRead() && slices.ContainsFunc(v.Rules, goesByNames) {
		return &esauth.Refusal{Errno: unix.ENAMETOOLONG, Reason: "guards cannot judge a path of 4,096 bytes or more"}
	}
	return nil
}

func (v veto) ask(op esauth.Operation, e *event.Event) *refusal {
	r := v.judgeRefusing(op, e)
	if r == nil && v.isHeld && !v.session.Learning {
		return v.judgeUnlayered(op, e)
	}
	return r
}

func (v veto) judgeRefusing(op esauth.Operation, e *event.Event) *refusal {
	o, notes := e.Object, (*noteList)(&e.Notes)
	switch {
	case op == esauth.Write, op == esauth.MetadataWrite, op == esauth.Create && e.Unnamed:
		return v.judgeWrite(o)
	case op == esauth.Create:
		return v.judgeCreate(o, cmp.Or(e.Change.Kind, unix.S_IFREG))
	case op == esauth.Delete:
		return v.judgeRemove(o)
	case op == esauth.Rename:
		return v.judgeRename(o, e.Second, e.Change.Exchanges, notes)
	case op == esauth.Link:
		return v.judgeLink(o, e.Second, notes)
	}
	refused := v.judgeLook(o, op == esauth.MetadataRead && (e.NoFollow || e.Attributes))
	if refused == nil && e.TestsWrite {
		return v.judgeWrite(o)
	}
	for i := 0; refused == nil && e.Image != nil && i < len(e.Image.Loaded); i++ {
		refused = v.judgeLook(e.Image.Loaded[i], false)
	}
	return refused
}

// judgeUnlayered refuses what is held or masked if no layer has seen to it, as on a Mac. So hold falls back on protect,
// and mask on hide.
func (v veto) judgeUnlayered(op esauth.Operation, e *event.Event) *refusal {
	o := e.Object
	if op == esauth.Read && !o.IsScreened && !o.Anonymous {
		if rule := v.secretRule(o); rule != nil {
			const why = "it has secrets, and cannot be masked here"
			return &refusal{Guard: *rule, Path: o.Path, Reason: why, Hidden: true}
		}
	} else if e.IsLayered || o.Anonymous {
		return nil
	}
	for _, c := range operation.Effects(op, e) {
		v.revisitRepositories(resolve.Dir(c.Path))
		holding, rule := v.holds(c.Act, file{path: c.Path, kind: c.Kind}, c.Symlinks)
		if holding == policy.Held || holding == policy.Container && op == esauth.Rename {
			return &refusal{Guard: *rule, Path: c.Path, Reason: "it is protected, since it cannot be held here"}
		}
	}
	if op == esauth.Rename && o.IsDir() && !v.MovesWhole(o.Path, e.Second.Path) {
		rule := v.Rules[slices.IndexFunc(v.Rules, pattern.Rule.Holds)]
		return &refusal{Guard: rule, Path: o.Path, Reason: "the directory holds a guarded file"}
	}
	return nil
}

func (v veto) explain(op esauth.Operation, e *event.Event, found *refusal) *esauth.Refusal {
	if errno := v.failsAnyway(op, e); errno != 0 {
		return &esauth.Refusal{Errno: errno, IsMoot: true}
	}
	r := &esauth.Refusal{Errno: unix.EACCES, Reason: found.Reason, Rule: recordOf(found.Guard), Path: found.Path}
	r.IsRoutine = e.TestsWrite || op.IsRead() && !e.Object.Exists() // a program that tests is ready for a refusal
	// A test of writing is refused and not told of absence, since rm gives up on a file that is said to be absent.
	usesContents := op.IsRead() || op == esauth.Write || op == esauth.Execute || op == esauth.Connect
	if found.Hidden && usesContents && !e.TestsWrite {
		r.Errno = unix.ENOENT
	}
	if found.Guard.IsReserved {
		r.Reason = reservedReason
	} else {
		r.Lift = func(path string) esauth.Flag { return esauth.Flag{Name: "--unguard", Value: pattern.Escape(path)} }
	}
	return r
}

// failsAnyway returns the errno of a change that would fail even with no guard, unless that reveals a hidden name.
func (v veto) failsAnyway(op esauth.Operation, e *event.Event) unix.Errno {
	from, to := e.Object, e.Second
	isMove := op == esauth.Rename || op == esauth.Link
	switch {
	case v.Conceals(from) || isMove && v.Conceals(to):
	case op == esauth.Create && !e.Unnamed && from.Exists():
		return unix.EEXIST
	case (op == esauth.Delete || isMove) && !from.Exists():
		return from.Missing
	case isMove && to.CutShort:
		return to.Missing
	case op == esauth.Link && to.Exists():
		return unix.EEXIST
	case op == esauth.Rename && (from.EndsInDots() || to.EndsInDots()):
		return unix.EBUSY
	}
	return 0
}
