package job

import (
	"path"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// warnOfUnseenWorkTrees covers a repository that is used with --work-tree, as for dotfiles.
// No .git leads to it from its work tree, so the policy cannot show the names there.
func (j *Job) warnOfUnseenWorkTrees() {
	if j.Plan.Unhidden {
		return
	}
	for _, entry := range j.Session.Policy.Entries {
		dir := entry.Facet.Path()
		if entry.Origin != policy.OriginGrant || policy.AccessOf(entry.Facet) != policy.WriteAccess || path.Base(dir) == ".git" {
			continue
		}
		has := func(name string) bool {
			_, err := resolve.Lstat(dir + "/" + name)
			return err == nil
		}
		if has("index") && has("HEAD") && has("objects") {
			j.warnf("%s is a git directory; grant all of its work tree too, or git can commit hidden files as deleted", dir)
		}
	}
}
