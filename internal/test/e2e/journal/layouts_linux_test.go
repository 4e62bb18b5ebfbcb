package journal

import (
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// A layout's script makes the project a work tree with main checked out, from the repository ../origin. The script
// starts in the project's parent directory, where app does not exist.
type layout struct {
	script      string
	needsRecent bool
}

const (
	clone         = "git clone -q origin app; cd app; "
	cloneReftable = "git clone -q --ref-format=reftable origin "
	addWorktree   = "cd first; git checkout -qb other; git worktree add -q ../app main"
)

var layouts = map[string]layout{
	"plain":       {script: clone},
	"packed":      {script: clone + "git gc -q"},
	"shallow":     {script: "git -C origin commit -qm top --allow-empty; git clone -q --no-local --depth 1 origin app"},
	"no reflogs":  {script: clone + "git config core.logAllRefUpdates false; rm -r .git/logs"},
	"split index": {script: clone + "git config splitIndex.maxPercentChange 100; git update-index --split-index"},
	"sparse index": {
		script: clone + "mkdir out; echo >out/file; git add out; git commit -qm out; " +
			"git sparse-checkout set --cone --sparse-index in",
	},
	"index version 4":    {script: clone + "git update-index --index-version 4 --untracked-cache"},
	"SHA-256":            {script: "git init -q --object-format=sha256 app; cd app; " + firstCommit},
	"separate directory": {script: "git clone -q --separate-git-dir=store origin app"},
	"worktree":           {script: "git clone -q origin first; " + addWorktree},
	"worktree of a bare repository": {
		script: "git clone -q --bare origin proj.git; git -C proj.git worktree add -q ../app main",
	},
	"worktree beside .bare": {
		script: "git clone -q --bare origin .bare; echo 'gitdir: ./.bare' >.git; git worktree add -q app main",
	},
	"submodule": {script: "git init -q; git submodule -q add ./origin app; git commit -qm super"},

	"reftable":          {cloneReftable + "app", true},
	"reftable worktree": {cloneReftable + "first; " + addWorktree, true},
	"reftable with SHA-256": {
		"git init -q --ref-format=reftable --object-format=sha256 app; cd app; " + firstCommit, true,
	},
	"index without a hash": {clone + "git config feature.manyFiles true; git update-index --force-write-index", true},
	"relative worktree":    {"git clone -q -c worktree.useRelativePaths=true origin first; " + addWorktree, true},
}

func (l layout) make(t *testing.T) repository {
	t.Helper()
	r := withGit(NewFixture(t), l.needsRecent)
	r.user("cd ..; rmdir app; git init -q origin; (cd origin; " + firstCommit + "); " + l.script)
	return r
}

func TestToolsUndoTakesBackCommitsInEveryLayout(t *testing.T) {
	t.Parallel()
	for name, l := range layouts {
		t.Run(name, func(t *testing.T) {
			r := l.make(t)
			if store := r.Path("../store"); exists(store) {
				r.flags = append(r.flags, RW(store)) // -P grants no repository that does not name the work tree.
			}
			var tip string
			r.undoes(func() {
				tip = r.session(agentsWork + "; git rev-parse HEAD").Stdout
				assert.Contains(t, changes(r.Fixture), "2 commits on main")
				// An editor refreshes the index. A sparse index then names a tree that only write-tree stores.
				r.user("git status; git update-index --force-write-index; git write-tree")
			})
			assert.Empty(t, r.user("git status --porcelain"))
			if name != "no reflogs" {
				assert.Contains(t, r.user("git log -g --format=%H HEAD"), tip)
			}

			r.session("echo agent | tee a added; git add -A; git commit -qm agent")
			r.user("echo user >b; git commit -qam user")
			r.keepsRefs("main")
			assert.Equal(t, "old\nuser\n", r.Read("a")+r.Read("b"))
			assert.NoFileExists(t, r.Path("added"))
		})
	}
}

func TestToolsUndoKeepsTheUsersRefsWhenTablesAreCompacted(t *testing.T) {
	r := withGit(NewFixture(t), true)
	r.user("git init -q --ref-format=reftable; " + firstCommit)
	s := open(r.inside())
	s.run("seq -f 'create refs/tags/t%g HEAD' 300 | git update-ref --stdin")
	r.user("git branch during")
	s.run("echo agent >a", "git commit -qam agent", "git pack-refs")
	s.Wait()
	r.user("git branch after; git pack-refs")
	r.undo().Succeeds()
	assert.Equal(t, "after: agent\nduring: base\nmain: base\n", r.summary())
}

func TestToolsUndoTakesBackCommitsInASubmoduleAndAboveIt(t *testing.T) {
	r := newRepository(t)
	r.user("git clone -q . ../origin; git submodule -q add ../origin sub; git commit -qm sub")
	inner := *r.Fixture
	inner.Project += "/sub"
	sub := repository{Fixture: &inner, prefix: r.prefix}
	before := sub.refs()
	r.undoes(func() { r.session("(cd sub; echo agent >a; git commit -qam inner); git commit -qam outer") })
	assert.Equal(t, before, sub.refs())
}

func TestToolsUndoInOneWorktreeKeepsTheWorkInAnother(t *testing.T) {
	r := newRepository(t)
	r.user("git worktree add -q ../other")
	s := open(r.inside())
	s.run("echo agent >a", "git commit -qam first")
	r.user("cd ../other; echo user >b; git commit -qam user; echo stashed >a; git stash -qm mine")
	s.run("echo again >a", "git commit -qam second")
	s.Wait()
	r.undo().Succeeds()
	assert.Equal(t, "main: base\nother: user\nOn other: mine\n", r.summary())
	assert.Empty(t, r.user("git -C ../other status --porcelain"))
}

func TestToolsUndoLeavesASoundRepositoryIfTheSessionDeletedItsOwnCommits(t *testing.T) {
	t.Parallel()
	for _, layout := range []string{"plain", "packed", "worktree", "reftable", "reftable worktree"} {
		for _, deleted := range []string{"objects", "objects/??"} {
			t.Run(layout+" without "+deleted, func(t *testing.T) {
				r := layouts[layout].make(t)
				before, reflog := r.state(), r.user("git log -g --format='%H %gs'")
				r.session(agentsCommit+"; git switch -qc topic; git commit -qm more --allow-empty; "+
					"rm -rf $(git rev-parse --git-common-dir)/"+deleted, "--unguard=objects")
				r.undo().Succeeds()
				r.state().MustEqual(r.Fixture, before, "after undo")
				assert.Contains(t, r.user("git log -g --format='%H %gs'"), reflog)
				assert.Empty(t, r.user("git gc -q --prune=now 2>&1; git fsck --no-dangling 2>&1"))
			})
		}
	}
}

func TestToolsRedoTakesARefreshOfARestoredIndexForNoChange(t *testing.T) {
	t.Parallel()
	for _, deleted := range []string{".git", ".git/refs"} {
		t.Run(deleted, func(t *testing.T) {
			r := newRepository(t)
			r.session(agentsCommit+"; rm -rf "+deleted, "--unguard=.git")
			r.undo().Succeeds()
			r.user("touch b; git status; git update-index --force-write-index")
			r.undo("--redo").Succeeds()
			assert.NoDirExists(t, r.Path(deleted))

			r.undo().Succeeds()
			r.user("echo user >mine; git add mine")
			assert.NotZero(t, r.undo("--redo").Status)
			assert.Equal(t, "main: base\nA  mine\n", r.summary())
		})
	}
}

func TestToolsUndoKnowsTheReflogsThatItBlankedForItsOwn(t *testing.T) {
	r := withGit(NewFixture(t), true)
	s := open(r.inside())
	s.run("git init -q --ref-format=reftable", firstCommit)
	r.Subcommand("checkpoint").Succeeds()
	s.run(agentsCommit, "rm -rf .git/objects/??")
	s.Wait()
	r.undo("--last").Succeeds()
	assert.Equal(t, "main: base\n", r.summary())
	r.undo().Succeeds()
	assert.Empty(t, r.user("ls -A"))
}
