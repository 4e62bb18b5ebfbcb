package guard

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/lib/pattern"
)

// The user's profiles and saved additions widen later sessions, and undo obeys the journals.
// So no session may change any of these files, whatever its grant, and no flag lifts that rule.

const reservedReason = "it is part of contain's own settings or journals, which no session can reach"

// reserve returns the guards for the reserved directories that the grant would let be changed, and their paths.
// It notes in the policy the directories that the grant would let be read. Most grants reach none.
func (r *room) reserve() (rules []pattern.Rule, paths []string) {
	req, p := r.Request, r.Session.Policy
	if r.IsChild() || req.Mode == plan.Learn {
		return nil, nil
	}
	overlaps := func(names []string, access policy.Access) bool {
		isGranted := func(name string) bool { return p.Reach(name).Allows(access) }
		isInside := func(root *policy.Root) bool { return root.Access >= access && resolve.Within(root.Path, names[0]) }
		return slices.ContainsFunc(names, isGranted) || slices.ContainsFunc(p.Roots, isInside)
	}
	for _, dir := range req.Unreadable {
		if names := pattern.ReservedPaths(dir); overlaps(names[:1], policy.ReadAccess) {
			p.Unreadable = append(p.Unreadable, names[0])
		}
	}
	for _, dir := range req.Reserved {
		switch names := pattern.ReservedPaths(dir); {
		case !overlaps(names, policy.WriteAccess):
		case req.Mode == plan.KernelOnly:
			r.Warnf("with %s the command can change %s, and so what later sessions are granted, or what undo writes",
				option.KernelOnly, dir)
		default:
			rule := pattern.Rule{Kind: pattern.Protect, IsReserved: true, Origin: pattern.OriginReserved}
			rule.Pattern = pattern.Escape(dir)
			rules, paths = append(rules, rule), append(paths, names...)
		}
	}
	return rules, paths
}

// unreadable is the veto that makes some reserved directories look absent.
type unreadable []string

func (dirs unreadable) Judge(op esauth.Operation, e *event.Event) *esauth.Refusal {
	if !op.IsRead() || e.FDAccess != policy.NoAccess || !within(e.Object.Path, dirs) {
		return nil
	}
	isRoutine := op != esauth.Read || !e.Object.Exists()
	return &esauth.Refusal{Errno: unix.ENOENT, Reason: reservedReason, IsRoutine: isRoutine}
}
