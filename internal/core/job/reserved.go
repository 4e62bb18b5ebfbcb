package job

import (
	"slices"

	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/guard"
)

// The user's profiles and saved additions widen later sessions, and undo obeys the journals. So no session may change them, whatever its grant.

// ReservedPaths returns a reserved directory's canonical path, and then the symlinks on the way to it.
func ReservedPaths(dir string) []string {
	if o := resolve.Describe(dir); o != nil {
		return append([]string{o.Path}, o.Symlinks...)
	}
	return []string{dir}
}

// reserve returns the guards for the reserved directories that the grant would let be changed, and their paths. Most grants need none.
func (j *Job) reserve() (rules []guard.Rule, paths []string) {
	req, p := j.Request, j.Session.Policy
	if j.setting.Parent != nil || req.Mode == plan.Learn {
		return nil, nil
	}
	overlaps := func(names []string, access policy.Access) bool {
		return slices.ContainsFunc(names, func(name string) bool { return p.Reach(name).Allows(access) }) ||
			slices.ContainsFunc(p.Roots, func(root *policy.Root) bool { return root.Access >= access && resolve.Within(root.Path, names[0]) })
	}
	for _, dir := range req.Unreadable {
		if names := ReservedPaths(dir); overlaps(names[:1], policy.ReadAccess) {
			p.Unreadable = append(p.Unreadable, names[0])
		}
	}
	for _, dir := range req.Reserved {
		switch names := ReservedPaths(dir); {
		case !overlaps(names, policy.WriteAccess):
		case req.Mode == plan.KernelOnly:
			j.warnf("with --kernel-only the command can change %s, and so what later sessions are granted, or what undo writes", dir)
		default:
			r := guard.Rule{Kind: guard.Protect, Pattern: guard.Escape(dir), IsReserved: true, Origin: guard.OriginReserved}
			rules, paths = append(rules, r), append(paths, names...)
		}
	}
	return rules, paths
}
