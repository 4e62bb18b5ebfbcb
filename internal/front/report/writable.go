package report

import (
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/internal/room/overlay"
)

// IsWritable reports whether a start record's grant and guards let the command change a file, or a symlink in its path.
func IsWritable(start esauth.Record, file string) bool {
	o := resolve.Describe(file)
	if o == nil || o.Stat().Major != 0 {
		return false
	}
	place := guard.Place{Dir: resolve.Canonical(start.Dir), Home: resolve.Canonical(start.Home)}
	if caches := project.Caches(); caches != "" {
		place.Temp = []string{resolve.Canonical(caches)}
	}
	for _, g := range start.Grant {
		root, isWritable := strings.CutPrefix(g.Spec, policy.WriteAccess.Spec(""))
		if !isWritable {
			continue
		}
		place.Granted = append(place.Granted, root)
		if g.Origin == policy.OriginTemp || g.Origin == overlay.Origin {
			place.Temp = append(place.Temp, root)
		}
	}
	place.Writable = func(name string) bool {
		return slices.ContainsFunc(place.Granted, func(root string) bool { return resolve.Within(name, root) })
	}
	guards := patternsOf(start, place)
	defer guards.Close()
	return slices.ContainsFunc(append([]string{o.Path}, o.Symlinks...), func(name string) bool {
		return place.Writable(name) && !guards.Keeps(name)
	})
}

// patternsOf returns the session's own guards that have a pattern. It returns none unless the authorizer makes
// every change: nothing is enforced while learning, and under Seatbelt a directory can be moved past a guard.
func patternsOf(start esauth.Record, place guard.Place) *guard.Set {
	var rules []pattern.Rule
	for _, g := range start.Guards {
		if g.Session == "" && g.Pattern != "" && start.HeldBy[esauth.Rename] == string(plan.Authorizer) {
			list := slices.IndexFunc(start.Guards, func(first esauth.Guard) bool { return first.Origin == g.Origin })
			rules = append(rules, pattern.Rule{Kind: pattern.Kind(g.Kind), Pattern: g.Pattern, List: list})
		}
	}
	guards, _ := guard.New(rules, place) // nil after an error, and that guards nothing
	return guards
}
