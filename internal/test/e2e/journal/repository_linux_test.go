package journal

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

const gitConfig = `[user]
name = A
email = a@example.test
[init]
defaultBranch = main
[core]
fsync = none
[maintenance]
auto = false
[protocol "file"]
allow = always
`

// agentsWork makes two commits, a branch, a tag and a stash, and leaves a staged and an unstaged edit.
const agentsWork = `echo agent >a; echo agent >added; git add a added; git commit -qm first
git rm -q b; git commit -qm second; git branch topic; git tag -am tag v1
echo stashed >a; git stash -q; echo staged >a; git add a; echo unstaged >a`

// A repository is a fixture whose project is a work tree. Its sessions run under -P.
type repository struct {
	*Fixture
	prefix string   // where its git is installed
	flags  []string // for each session
}

// newRepository makes a repository with the system's git. Its one commit, "base", has the files a and b.
func newRepository(t *testing.T) repository {
	t.Helper()
	r := withGit(NewFixture(t), false)
	r.user("git init -q; " + firstCommit)
	return r
}

// The files are old, since git reads a file again if it is no older than the index.
const firstCommit = "echo old | tee a b; touch -d 2020-01-01 a b; git add -A; git commit -qm base"

// withGit prepares a fixture for git. A recent git is one that has reftable.
func withGit(f *Fixture, needsRecent bool) repository {
	f.T.Helper()
	f.NeedTools("git")
	f.Write(f.Home+"/.gitconfig", gitConfig)
	if !needsRecent {
		return repository{Fixture: f, prefix: "/usr"}
	}
	path := cmp.Or(os.Getenv("CONTAIN_TEST_GIT"), "/usr/bin/git")
	hasReftable := f.Outside().Sh(`"$1" init -h | grep -q ref-format`, path).Status == 0
	f.Need(hasReftable, "git 2.45 or later, which CONTAIN_TEST_GIT can name")
	// A package manager such as conda installs its files as hard links.
	prefix := filepath.Dir(filepath.Dir(path))
	return repository{Fixture: f, prefix: prefix, flags: []string{RO(prefix), "--hardlinks=read"}}
}

func (r repository) path() string { return "PATH=" + r.prefix + "/bin:" + SystemPath }

func (r repository) outside() Runner { return r.Outside().Env(r.path()) }

func (r repository) inside(flags ...string) Runner {
	return r.AsProject(slices.Concat(r.flags, flags)...).Env(r.path())
}

func (r repository) user(script string) string {
	r.T.Helper()
	return r.outside().Sh(setE + script).Succeeds().Stdout
}

func (r repository) session(script string, flags ...string) Result {
	r.T.Helper()
	return r.inside(flags...).Sh(setE + script).Succeeds()
}

func (r repository) undo(args ...string) Result {
	r.T.Helper()
	return r.outside().Run(append([]string{ContainPath, "undo"}, args...)...)
}

// describeRefs prints HEAD, the refs, the index and the stashes.
const describeRefs = "git symbolic-ref -q HEAD || git rev-parse HEAD; git for-each-ref; git ls-files -st; " +
	"git stash list --format='%H %gs'"

// refs checks the repository with git fsck, and returns the output of describeRefs.
func (r repository) refs() string {
	r.T.Helper()
	return r.user("git fsck --no-dangling >&2; " + describeRefs)
}

// state is the work tree, with git's own account in place of the bytes of .git.
func (r repository) state() Tree {
	r.T.Helper()
	state := r.Tree().Without(".git")
	// Git names a detached HEAD by the last switch in the reflog, to which undo adds.
	const status = "git --no-optional-locks status | sed '/^HEAD detached/d'"
	state[".git"] = r.refs() + r.user(status+"; git worktree list; git config --local -l")
	return state
}

// undoes checks that a session's changes can be undone, redone and undone again, and that no object is lost.
func (r repository) undoes(session func()) {
	r.T.Helper()
	const listObjects = "git cat-file --batch-all-objects --batch-check='%(objectname)'"
	before := r.state()
	session()
	after, objects := r.state(), strings.Fields(r.user(listObjects))
	require.NotEqual(r.T, before, after, "the session changed nothing")
	r.undo().Succeeds()
	r.state().MustEqual(r.Fixture, before, "after undo")
	assert.Subset(r.T, strings.Fields(r.user(listObjects)), objects)
	r.undo("--redo").Succeeds()
	r.state().MustEqual(r.Fixture, after, "after redo")
	r.undo().Succeeds()
	r.state().MustEqual(r.Fixture, before, "after the second undo")
}

// keepsRefs checks that undo has a conflict over a branch, and that even --force leaves the refs and the index alone.
func (r repository) keepsRefs(branch string) {
	r.T.Helper()
	before, refs := r.state(), r.refs()
	assert.Regexp(r.T, `(?m)^conflict .*`+branch, r.undo().Exits(1).Stdout)
	r.state().MustEqual(r.Fixture, before, "after the refusal")
	r.undo("--force").Exits(1)
	assert.Equal(r.T, refs, r.refs())
}
