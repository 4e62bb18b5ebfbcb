package journal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// This file tests what git keeps beside its refs and its index, and how undo words a repository.

func TestToolsUndoSeesWhoHasSwitchedBranches(t *testing.T) {
	t.Parallel()
	const stage = "; echo agent >b; git add b"
	for name, script := range map[string]string{
		"a deleted branch": "git branch -D main" + stage,
		"a moved branch":   "git branch -f main g" + stage,
		"there and back":   "git checkout -q main; git merge -q g; git checkout -q g" + stage,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepository(t)
			r.user("git checkout -qb g; git commit -qm more --allow-empty")
			r.undoes(func() { r.session(script) })
		})
	}
	for _, user := range []string{"git checkout -qb mine", "git checkout -q --detach", "git rebase -q main other"} {
		t.Run(user, func(t *testing.T) {
			r := newRepository(t)
			r.user("git branch other")
			r.session(agentsCommit)
			r.user(user)
			refuses(r.Fixture, ".git", "switched away from main")
		})
	}
}

func TestToolsGitKnowsThatUndoHasSwitchedBranches(t *testing.T) {
	r := newRepository(t)
	r.user("git branch side; git checkout -q --detach")
	r.session("git checkout -q side; git checkout -q main")
	r.undo().Succeeds()
	assert.Regexp(t, `^HEAD detached at [0-9a-f]+\n`, r.user("git status"))
	assert.Equal(t, "main\n", r.user("git checkout -q -; git branch --show-current"))
}

func TestToolsUndoKeepsTheOrderOfStashesOfOneSecond(t *testing.T) {
	t.Parallel()
	const stash = "export GIT_COMMITTER_DATE='2020-01-01 00:00:00 +0000'; s() { echo $1 >b; git stash -qm $1; }; "
	for _, script := range []string{
		"git stash clear",
		"for n in 4 3 2 1; do git stash drop -q $n; done",
		"git stash drop -q 3; git stash drop -q 1; git stash clear",
		"s x; s y; git stash drop -q 6; git stash drop -q 5; git stash drop -q 4; s z",
	} {
		t.Run(script, func(t *testing.T) {
			r := newRepository(t)
			r.user(stash + "for n in 1 2 3 4 5; do s $n; done")
			r.undoes(func() { r.session(stash + script) })
		})
	}
}

func TestToolsSettingsThatBothHaveAddedAreNoConflict(t *testing.T) {
	t.Parallel()
	const session, user = "git config branch.main.description agent; " + agentsCommit, "git config pull.rebase true"
	duringAndAfter(t, "harmless", session, user, func(t *testing.T, r repository) {
		assert.Regexp(t, `kept +.git/config: .*branch.main.description, pull.rebase`, r.undo().Succeeds().Stdout)
		assert.Equal(t, "main: base\n", r.summary())
		assert.Equal(t, "true\n", r.user("git config pull.rebase"))
		r.undo("--force", ".git/config").Succeeds()
		assert.NotContains(t, r.Read(".git/config"), "agent")
	})
	for _, script := range []string{"git config core.pager evil", "git config --unset core.filemode"} {
		t.Run(script, func(t *testing.T) {
			r := newRepository(t)
			r.session(script, "--unguard=.git")
			r.user(user)
			refuses(r.Fixture, ".git/config", "changed since")
		})
	}
}

func TestToolsGitsOwnFilesAreNotCountedAsTheProjects(t *testing.T) {
	r := withGit(NewFixture(t), false)
	assert.Contains(t, r.session("git init -q; "+firstCommit).Stderr, "files: 2 added; git: new repository")
	assert.Contains(t, r.session("git config pull.rebase true").Stderr, "contain: git: config changed;")
	r.session(agentsCommit)
	r.undo().Succeeds()
	assert.Contains(t, r.undo("--redo").Succeeds().Stdout, ".git/  (1 commit on main)\n")
}

func TestToolsUndoRenewsTheTimeOfASourceThatGitDoesNotTrackYet(t *testing.T) {
	r := newRepository(t)
	r.user("echo 'out/' >.gitignore; mkdir out; echo old | tee source out/text; touch -d 2020-01-01 source out/text")
	r.session("echo session | tee source out/text")
	r.user("sleep 0.02; cp source built") // The times of files go by a coarse clock.
	r.undo().Succeeds()
	assert.Equal(t, []string{"source"}, strings.Fields(r.user("find source out/text -newer built")))
}
