package guard

import (
	"path"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/lib/pattern"
)

// This file warns of grants that protect less than they seem to.

// warnOfIdleReadOnly tells the user who expects an fs:ro to take a path out of an fs:rw.
func (r *room) warnOfIdleReadOnly(p *policy.Policy) {
	for _, entry := range p.Entries {
		if entry.Role != policy.RoleTyped || entry.Facet.Mode() != grant.ReadOnly {
			continue
		}
		name := entry.Facet.Path()
		reach := p.Reach(name)
		if reach.Allows(policy.WriteAccess) && resolve.Within(resolve.Dir(name), reach.Root.Path) {
			r.Warnf("%s has no effect inside %s, since facets only add; to keep it from being changed, use %s %s",
				entry.Facet, reach.Root.Spec, option.Protect, pattern.Escape(name))
		}
	}
}

// warnOfUnseenWorkTrees covers a repository that is used with --work-tree, as for dotfiles.
// No .git leads to such a repository from its work tree, so the policy cannot show the names there.
func (r *room) warnOfUnseenWorkTrees() {
	if r.Plan.Unhidden {
		return
	}
	for _, entry := range r.Session.Policy.Entries {
		dir := entry.Facet.Path()
		if entry.Role != policy.RoleTyped || entry.Facet.Mode() != grant.ReadWrite || path.Base(dir) == ".git" {
			continue
		}
		has := func(name string) bool {
			_, err := resolve.Lstat(dir + "/" + name)
			return err == nil
		}
		if has("index") && has("HEAD") && has("objects") {
			const advice = "grant all of its work tree too, or git can commit hidden files as deleted"
			r.Warnf("%s is a git directory; %s", dir, advice)
		}
	}
}
