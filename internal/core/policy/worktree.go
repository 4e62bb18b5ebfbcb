package policy

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
)

// Git takes a hidden file for a deleted one. If it can write the repository, it
// then commits the deletion, or prunes a live worktree. So a session that can
// write a repository sees the names in its work trees.

// ShowsName reports whether an object lies in a work tree whose repository the session can write.
// The work tree's own .git says which repository that is, so the session cannot forge the claim.
func (p *Policy) ShowsName(o *resolve.Object) bool {
	if o.Missing == unix.ENOENT || o.Anonymous || o.Owner != resolve.NoProcess {
		return false
	}
	for dir := o.Path; dir != "/"; dir = resolve.Dir(dir) {
		if reach := p.Reach(gitdir.DirOf(dir)); reach.Allows(WriteAccess) && !reach.Root.Private {
			return true
		}
	}
	return false
}

// PartWorkTree returns the work tree that has a path in its .git, if the user granted only a part of it. Otherwise it returns "".
func (p *Policy) PartWorkTree(canonical string) string {
	top, _, inGit := strings.Cut(canonical+"/", "/.git/")
	isPart := func(e Entry) bool {
		return e.Role == RoleTyped && resolve.Within(e.Facet.Path(), top) && !resolve.Within(e.Facet.Path(), top+"/.git")
	}
	if inGit && top != "" && p.Reach(top).Root == nil && slices.ContainsFunc(p.Entries, isPart) {
		return top
	}
	return ""
}
