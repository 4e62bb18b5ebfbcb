package journal

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// summary checks the repository with git fsck. It returns each ref with the subject of its commit, then the stashes,
// and then the status.
func (r repository) summary() string {
	r.T.Helper()
	return r.user(`git fsck --no-dangling >&2
		git for-each-ref --format='%(refname:short): %(subject)' refs/heads refs/remotes refs/tags
		git stash list --format=%gs; git status --porcelain`)
}

const agentsCommit = "echo agent >a; git commit -qam agent"

func TestToolsHaveTheirWorkUndone(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"a deletion of everything": "rm -rf ./* .[!.]*",
		"a hard reset":             "git reset --hard HEAD~",
		"a clean":                  "git clean -fdx",
		"a commit and a gc":        "git add -A; git commit -m all; git gc --prune=now",
		"history that was pruned": "git reset --hard HEAD~; git branch -D side; git stash clear; " +
			"git reflog expire --expire=now --all; git gc --prune=now",
		"an amendment":          "git commit -a --amend -m amended",
		"a rebase":              "git commit -am third; git rebase HEAD~2 side --onto main -X theirs",
		"a merge in conflict":   "git stash; ! git merge side",
		"another branch":        "git checkout -b feature/x; git commit -am third; git branch -m side renamed",
		"a detached head":       "git checkout --detach; git commit -am third",
		"a dropped stash":       "git stash drop 'stash@{1}'",
		"a stash on top":        "git stash -u",
		"a deleted tag":         "git tag -d v1",
		"flags in the index":    "git add -N untracked; git update-index --skip-worktree a; git rm --cached b",
		"settings and children": "git config user.name B; git worktree add -q inner; git init -q nested",
		"an install":            `npm install --no-audit --registry "$1/npm/"`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepository(t)
			r.Write("package.json", WithDep)
			r.user(`git checkout -qb side; echo side >a; git commit -qam side; git checkout -q main
				echo out >.gitignore; echo second >a; git add -A; git commit -qm second; git tag -am tag v1; git gc -q
				for n in 1 2; do echo $n >b; git stash -q; done; mkdir out; echo 3 | tee b untracked out/built`)
			if strings.HasPrefix(script, "rm") {
				before := r.state()
				r.session(script, "--unguard=.git")
				r.undo().Succeeds()
				r.state().MustEqual(r.Fixture, before, "after undo")
			} else if strings.HasPrefix(script, "npm") {
				r.NeedTools("npm")
				server := r.NewRegistry()
				r.undoes(func() {
					r.inside(MayConnect(server.Listener.Addr().String())).Slow().Sh(script, server.URL).Succeeds()
				})
			} else {
				r.undoes(func() { r.session(script) })
			}
		})
	}
}

// duringAndAfter runs a test with the user's script in the middle of a session, and again with the script after the
// session's end. The test gets the repository once both are done.
func duringAndAfter(t *testing.T, name, session, user string, test func(t *testing.T, r repository)) {
	for _, when := range []string{"during", "after"} {
		t.Run(name+" "+when, func(t *testing.T) {
			r := newRepository(t)
			s := open(r.inside())
			s.run(strings.Split(session, "; ")...)
			if when == "after" {
				s.Wait()
			}
			r.user(user)
			s.Wait()
			test(t, r)
		})
	}
}

func TestToolsUndoKeepsTheUsersWorkInTheRepository(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ session, user, want string }{
		"a status":      {agentsCommit, "touch b; git status", "main: base\n"},
		"a gc":          {agentsCommit, "git gc -q", "main: base\n"},
		"a branch":      {agentsCommit, "git branch keep", "keep: agent\nmain: base\n"},
		"a staged file": {agentsCommit, "echo user >b; git add b", "main: base\nM  b\n"},
		"a stash":       {agentsCommit, "echo user >b; git stash -qm mine", "main: base\nOn main: mine\n"},
		"a stash above the session's": {
			"echo agent >a; git stash -q", "echo user >b; git stash -qm mine", "main: base\nOn main: mine\n",
		},
		"a stash after the session's pop": {
			"echo agent >a; git stash -q; git stash pop -q", "echo user >b; git stash push -qm mine b",
			"main: base\nOn main: mine\n",
		},
		"a commit beside an edit": {"echo agent >a; git status", "echo user >b; git commit -qm user b", "main: user\n"},
		"a branch between two gcs": {
			"echo agent >added; git gc -q",
			"git checkout -qb mine; echo user >b; git commit -qam user; git checkout -q main; git gc -q",
			"main: base\nmine: user\n",
		},
		"a push": {
			agentsCommit, "git init -q --bare ../bare; git remote add o ../bare; git push -q o main",
			"main: base\no/main: agent\n",
		},
		"a remote-tracking ref": {
			agentsCommit + "; git update-ref refs/remotes/o/main HEAD~", "git update-ref refs/remotes/o/main HEAD",
			"main: base\no/main: agent\n",
		},
	} {
		duringAndAfter(t, name, c.session, c.user, func(t *testing.T, r repository) {
			reflog := r.user("git log -g --format=%H HEAD")
			r.undo().Succeeds()
			assert.Equal(t, c.want, r.summary())
			assert.True(t, strings.HasSuffix(r.user("git log -g --format=%H HEAD"), reflog), "the reflog only grows")
		})
	}
}

func TestToolsUndoMovesNoRefThatSomeoneElseMoved(t *testing.T) {
	t.Parallel()
	const usersCommit = "echo user >b; git commit -qam user"
	for name, c := range map[string]struct{ session, user, branch string }{
		"a commit on top":        {agentsCommit, usersCommit, "main"},
		"an amendment":           {agentsCommit, "git commit -q --amend -m user", "main"},
		"a commit after a gc":    {agentsCommit + "; git gc -q", usersCommit, "main"},
		"a commit and a gc":      {agentsCommit, usersCommit + "; git gc -q", "main"},
		"the session's branch":   {"git checkout -qb topic; " + agentsCommit, usersCommit, "topic"},
		"the session's worktree": {"echo agent >a; git worktree add -q topic", "cd topic; " + usersCommit, "topic"},
	} {
		duringAndAfter(t, name, c.session, c.user, func(t *testing.T, r repository) {
			before := r.state()
			r.keepsRefs(c.branch)
			assert.Equal(t, "old\n", r.Read("a"))
			r.undo("--redo").Succeeds()
			r.state().MustEqual(r.Fixture, before, "after redo")
		})
	}
}

func TestToolsUndoKeepsACommitBetweenTwoOfTheSessions(t *testing.T) {
	t.Parallel()
	for _, author := range []string{"the user", "another session"} {
		t.Run(author, func(t *testing.T) {
			r := newRepository(t)
			s := open(r.inside())
			s.run(agentsCommit)
			const commit = "echo other >b; git commit -qam other"
			reason := "outside"
			if author == "the user" {
				r.user(commit)
			} else {
				reason = shortID(r.session(commit).Records)
			}
			s.run("$C checkpoint", "echo again >a", "git commit -qam again")
			refuses(r.Fixture, ".*", reason)
			r.undo("--last").Succeeds()
			assert.Equal(t, "main: other\n", r.summary())
			s.Wait()
			r.keepsRefs("main")
		})
	}
}

func TestToolsUndoKeepsACommitOfWhatTheSessionStaged(t *testing.T) {
	duringAndAfter(t, "a commit", "echo agent >added; git add added", "git commit -qm user",
		func(t *testing.T, r repository) {
			r.undo("--force")
			assert.Contains(t, r.summary(), "main: user\n")
			assert.Equal(t, "agent\n", r.user("git show main:added"))
		})
}

func TestToolsUndoKeepsAStashOfTheSessionsEdit(t *testing.T) {
	duringAndAfter(t, "a stash", agentsCommit+"; echo more >a", "git stash -qm mine", func(t *testing.T, r repository) {
		refuses(r.Fixture, "a", "outside")
		r.undo("--force")
		assert.Contains(t, r.summary(), "On main: mine\n")
		assert.Equal(t, "more\n", r.user("git show stash:a"))
	})
}

func TestToolsUndoTakesBackOneTurnsCommit(t *testing.T) {
	r := newRepository(t)
	s := open(r.inside())
	s.run(agentsCommit, "echo staged >b", "git add b", "$C checkpoint")
	atCheckpoint := r.state()
	s.run("echo again >a", "git commit -qam again", "git tag v1")
	assert.Contains(t, changes(r.Fixture, "--last"), "1 commit on main")
	r.undo("--last").Succeeds()
	r.state().MustEqual(r.Fixture, atCheckpoint, "after undo")
	s.run("git commit -qm better")
	s.Wait()
	assert.Contains(t, changes(r.Fixture), "2 commits on main")
	r.undo().Succeeds()
	assert.Equal(t, "main: base\n", r.summary())
}

func TestToolsUndoOfAFileLeavesTheCommits(t *testing.T) {
	r := newRepository(t)
	r.session(agentsCommit)
	r.undo("a").Succeeds()
	assert.Equal(t, "main: agent\n M a\n", r.summary())
}

func TestToolsUndoRespectsGitsLocks(t *testing.T) {
	t.Parallel()
	for _, lock := range []string{".git/index.lock", ".git/refs/heads/main.lock"} {
		t.Run(lock, func(t *testing.T) {
			r := newRepository(t)
			r.session(agentsCommit)
			r.Write(lock, "")
			before := r.state()
			assert.NotZero(t, r.undo().Status)
			r.state().MustEqual(r.Fixture, before, "while git holds a lock")
			require.NoError(t, os.Remove(r.Path(lock)))
			r.undo().Succeeds()
			assert.Equal(t, "main: base\n", r.summary())
		})
	}
}

func TestToolsUndoRemovesANewRepositoryUnlessItWasUsed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ user, want string }{
		"not at all": {":", ""},
		"a status":   {"git status; git update-index --force-write-index", ""},
		"a commit":   {"echo user >mine; git add mine; git commit -qm user", "main: user\n"},
		"a branch":   {"git branch keep", "keep: base\n"},
		"a new file": {"echo user >mine; git add mine", "A  mine\n"},
	} {
		t.Run(name, func(t *testing.T) {
			r := withGit(NewFixture(t), false)
			r.session("git init -q; " + firstCommit)
			r.user(c.user)
			if result := r.undo(); c.want == "" {
				result.Succeeds()
				assert.Empty(t, r.user("ls -A"))
			} else {
				assert.Contains(t, r.summary(), c.want)
			}
		})
	}
}

func TestToolsGitStatusLeavesNoJournal(t *testing.T) {
	r := newRepository(t)
	r.user("touch -d 2021-01-01 a")
	index := r.Read(".git/index")
	assert.Empty(t, r.session("git status; git log; git diff").Stderr)
	require.NotEqual(t, index, r.Read(".git/index"), "git did not refresh the index")
	assert.Empty(t, r.Journals())
}

// Git gives an object a new time whenever it would write that object again.
func TestToolsUndoRemovesNoObjectThatBothWrote(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]string{"loose": ":", "packed": "git gc -q"} {
		t.Run(name, func(t *testing.T) {
			r := newRepository(t)
			s := open(r.inside())
			s.run(agentsCommit, store)
			r.user("git branch keep; git hash-object -w a; find .git/objects -type f -exec touch -d 2020-01-01 {} +")
			s.run("git hash-object -w a")
			s.Wait()
			r.undo().Succeeds()
			assert.Equal(t, "keep: agent\nmain: base\n", r.summary())
		})
	}
}
