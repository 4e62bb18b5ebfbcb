package undo

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/lib/gitstate"
	"github.com/contain/contain/internal/room/journal/history"
)

// This file finds the reasons not to move a repository's refs, beyond their values.

// checkRefs refuses to delete, or switch to, a branch that someone has checked out, and to go on while git is at work.
func (p *plan) checkRefs(r *repositoryPlan, repository *gitstate.Repository) {
	for _, dir := range workTreesOf(r.commonDir) {
		branch := p.checkedOutByOthers(dir)
		isDeleted := func(c gitstate.Change) bool { return c.Name == branch && c.New == "" && c.Kind == gitstate.Ref }
		isEntered := func(c gitstate.Change) bool { return c.Key == headKey && c.New == "ref: "+branch }
		if slices.ContainsFunc(r.changes, isDeleted) || slices.ContainsFunc(r.changes, isEntered) {
			r.refuse("%s has been checked out since, outside the session", shortRef(branch))
		}
	}
	const tries, pause = 20, 50 * time.Millisecond
	for try := 1; ; try++ {
		lock := repository.Busy(r.changes)
		if s := p.Find(cmp.Or(lock, "/")); lock == "" || s != nil && p.itemOf(s).isChosen {
			return
		} else if try == tries {
			r.refuse("git seems to be at work, since there is %s", lock)
			return
		}
		time.Sleep(pause)
	}
}

// checkCommits refuses to move a ref back over someone else's commit, unless another ref still leads to that commit.
func (p *plan) checkCommits(r *repositoryPlan, repository *gitstate.Repository) {
	if p.options.IsRedo {
		return
	}
	isSessions := func(id string) bool { return p.HasWritten(id) || p.Since > 0 && p.whole().HasWritten(id) }
	if commit, ref := repository.Strands(r.changes, isSessions); commit != "" {
		r.refuse("only %s leads to commit %.12s, which the session did not make; put a branch on that commit first",
			shortRef(ref), commit)
	}
}

func workTreesOf(commonDir string) []string {
	dirs := []string{commonDir}
	entries, _ := os.ReadDir(commonDir + "/worktrees") // there need be none
	for _, entry := range entries {
		dirs = append(dirs, commonDir+"/worktrees/"+entry.Name())
	}
	return dirs
}

// checkedOutByOthers returns the branch that someone other than the session has switched a work tree to, or "".
func (p *plan) checkedOutByOthers(gitDir string) string {
	for _, r := range p.Repositories {
		movesHead := slices.ContainsFunc(r.Facts, func(f *history.Fact) bool { return f.Key == headKey })
		if !r.Dir.IsGone() && r.Path() == gitDir && (r.IsMade || movesHead) {
			return ""
		}
	}
	repository, err := gitstate.Open(gitDir)
	if err != nil {
		return ""
	}
	values, err := repository.Values([]gitstate.Key{headKey})
	if err != nil {
		return ""
	}
	// A branch that gets its first commit has been checked out all along.
	branch, _ := strings.CutPrefix(values[0], "ref: ")
	_, message, _ := repository.LastMove("HEAD")
	hasSwitched := strings.HasPrefix(message, "checkout:")
	if gitDir == repository.CommonDir() && (!hasSwitched || p.hasLastSet(gitDir, values[0])) {
		return ""
	}
	return branch
}

func (p *plan) describeMove(repository *gitstate.Repository, dir string, fact *history.Fact, value string) string {
	name := shortRef(fact.Name)
	if value == fact.New {
		who := "outside the session"
		if session := p.blamer.whoMoved(dir, fact.Name, fact.Theirs); session != "" {
			who = "by " + session
		}
		return fmt.Sprintf("%s was moved %s, between two of the session's changes", name, who)
	} else if session := p.blamer.whoMoved(dir, fact.Name, value); session != "" {
		return fmt.Sprintf("%s has been moved since, by %s", name, session)
	} else if who, message, when := repository.LastMove(fact.Name); who != "" && value != "" {
		return fmt.Sprintf("%s has been moved since, outside the session %s, by %s: %s", name, at(when), who, message)
	}
	return name + " has been moved or deleted since, outside the session"
}

var headKey = gitstate.Key{Kind: gitstate.Ref, Name: "HEAD"}

func isBranch(c gitstate.Change) bool {
	return c.Kind == gitstate.Ref && strings.HasPrefix(c.Name, "refs/heads/")
}

// unfinishedWork names what git keeps in its directory while a merge, a rebase or the like waits for the user.
var unfinishedWork = []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"}

// checkWorkTree refuses to take commits back under a user who has gone on with them in the work tree.
func (p *plan) checkWorkTree(r *repositoryPlan) {
	var branches []gitstate.Change
	for _, each := range p.repositories {
		for _, c := range each.changes {
			if isBranch(c) && each.commonDir == r.commonDir {
				branches = append(branches, c)
			}
		}
	}
	repository, err := gitstate.Open(r.path)
	if err != nil || branches == nil {
		return
	}
	head, err := repository.Values([]gitstate.Key{headKey})
	if err != nil {
		return
	}
	isOnBranch := slices.ContainsFunc(branches, func(c gitstate.Change) bool { return head[0] == "ref: "+c.Name })
	for _, name := range unfinishedWork {
		if _, err := os.Lstat(r.path + "/" + name); err == nil && isOnBranch && r.Dir.Entries()[name] == nil {
			r.refuse("a merge or a rebase is under way that the session did not start; finish or abort it first")
			return
		}
	}
	hasEntry := slices.ContainsFunc(r.changes, func(c gitstate.Change) bool { return c.Kind == gitstate.Entry })
	movesHead := slices.ContainsFunc(r.Facts, func(f *history.Fact) bool { return f.Key == headKey })
	if !hasEntry || isOnBranch || movesHead || p.hasLastSet(r.path, head[0]) {
		return
	}
	for _, c := range branches {
		if repository.HasSwitchedFrom(c.Old, p.journal.Started) {
			r.refuse("the work tree has been switched away from %s since, outside the session", shortRef(c.Name))
			return
		}
	}
}

// hasLastSet reports whether a value of HEAD is the one that the session gave it last, in any of its parts.
func (p *plan) hasLastSet(gitDir, head string) bool {
	return slices.ContainsFunc(p.whole().Repositories, func(r *history.Repository) bool {
		return !r.Dir.IsGone() && r.Path() == gitDir && r.LastGiven(headKey) == head
	})
}
