package job

import (
	"path"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/lib/pattern"
)

func (j *Job) warnDropped(dropped []policy.Wish, p, outer *policy.Policy) {
	var specs []string
	for _, wish := range dropped {
		// Optional paths are many, and may not even exist.
		if !wish.Optional || wish.Facet.Kind() != grant.FS {
			specs = append(specs, wish.Facet.String())
		}
	}
	if len(specs) > 0 {
		j.Warnf("dropped or narrowed, as the parent session lacks it: %s", strings.Join(specs, ", "))
	}
	if outer != nil && policy.LinkedAccess(p.Hardlinks) > policy.LinkedAccess(outer.Hardlinks) {
		j.Warnf("the parent session's %s %s still applies", option.Hardlinks, outer.Hardlinks)
	}
}

// warnOfIdleReadOnly tells the user who expects an fs:ro to take a path out of an fs:rw.
func (j *Job) warnOfIdleReadOnly(p *policy.Policy) {
	for _, entry := range p.Entries {
		if entry.Role != policy.RoleTyped || entry.Facet.Mode() != grant.ReadOnly {
			continue
		}
		name := entry.Facet.Path()
		reach := p.Reach(name)
		if reach.Allows(policy.WriteAccess) && resolve.Within(resolve.Dir(name), reach.Root.Path) {
			j.Warnf("%s has no effect inside %s, since facets only add; to keep it from being changed, use %s %s",
				entry.Facet, reach.Root.Spec, option.Protect, pattern.Escape(name))
		}
	}
}

// warnOfUnseenWorkTrees covers a repository that is used with --work-tree, as for dotfiles.
// No .git leads to such a repository from its work tree, so the policy cannot show the names there.
func (j *Job) warnOfUnseenWorkTrees() {
	if j.Plan.Unhidden {
		return
	}
	for _, entry := range j.Session.Policy.Entries {
		dir := entry.Facet.Path()
		if entry.Role != policy.RoleTyped || entry.Facet.Mode() != grant.ReadWrite || path.Base(dir) == ".git" {
			continue
		}
		has := func(name string) bool {
			_, err := resolve.Lstat(dir + "/" + name)
			return err == nil
		}
		if has("index") && has("HEAD") && has("objects") {
			j.Warnf("%s is a git directory; grant all of its work tree too, or git can commit hidden files as deleted", dir)
		}
	}
}
