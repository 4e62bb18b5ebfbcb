package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// newGitUser has an identity in an included file, and a repository beside the project.
func newGitUser(t *testing.T) (f *fixture, repository string) {
	t.Helper()
	f = newFixture(t)
	f.needTools("git")
	f.write(f.home+"/dotfiles/gitconfig", "[include]\npath = ~/.identity\n[core]\nexcludesFile = ~/.ignored\n[protocol \"file\"]\nallow = always\n")
	f.symlink("dotfiles/gitconfig", f.home+"/.gitconfig")
	f.write(f.home+"/.identity", "[user]\nname = Test User\nemail = test@example.invalid\n")
	f.write(f.home+"/.ignored", "*.swp\n")
	repository = f.home + "/Projects/main"
	f.write(repository+"/tracked", secretText)
	f.outside().sh(`cd "$1" && git init -q && git add -A && git commit -qm first`, repository).succeeds()
	return f, repository
}

// commits checks that the git profile alone makes a commit in a directory, in silence.
func (f *fixture) commits(dir string) {
	f.t.Helper()
	f.write(dir+"/new", "text")
	f.write(dir+"/new.swp", "text")
	git := f.containOnly(withProfile("git"), rw(".")).in(dir)
	assert.Empty(f.t, git.run("git", "add", "-A").succeeds().stderr)
	assert.Empty(f.t, git.run("git", "commit", "-qm", "inside").succeeds().stderr)
	f.outside().in(dir).sh("git show --format='%an: %s' --name-only").prints("Test User: inside\n\nnew\n")
}

func TestToolsProfileGit(t *testing.T) {
	f, repository := newGitUser(t)
	f.commits(repository)
	for _, store := range []string{"/.git-credentials", "/.config/git/credentials"} {
		f.write(f.home+store, secretText)
		f.contain(withProfile("git")).run("cat", f.home+store).prints("").blocked("read", f.home+store)
	}
}

func TestToolsProfileGitWorktree(t *testing.T) {
	f, repository := newGitUser(t)
	f.outside().sh(`git -C "$1" worktree add -q "$PWD"`, repository).succeeds()
	f.commits(f.project)

	script := `for file in .git/hooks/pre-commit .git/config .git/HEAD tracked; do (echo >>"$1/$file") || echo refused; done`
	unchanged := f.guard(repository)
	f.contain(withProfile("git")).sh(script, repository).prints("refused\nrefused\nrefused\nrefused\n")
	readOnly := f.containOnly(withProfile("git"), ro("."))
	readOnly.run("git", "log", "-1", "--format=%s").prints("inside\n")
	assert.NotZero(t, readOnly.run("git", "branch", "other").status)
	unchanged()
	f.contain(rw(repository)).sh(script, repository).prints("")
}

func TestToolsProfileGitSubmodule(t *testing.T) {
	f, repository := newGitUser(t)
	f.outside().sh(`git init -q && git submodule -q add "file://$1" lib`, repository).succeeds()
	f.commits(f.project + "/lib")
}

func TestToolsProfileGitForgedPointer(t *testing.T) {
	f, repository := newGitUser(t)
	f.outside().sh(`cd "$1" && git worktree add -q ../other && git submodule -q add "$1" lib`, repository).succeeds()
	// A worktree entry that does point back, in a repository of the project's own making.
	f.write("fake/worktrees/w/gitdir", f.project+"/.git\n")
	f.write("fake/HEAD", "ref: refs/heads/main\n")
	f.write("fake/worktrees/w/commondir", repository+"/.git\n")
	f.symlink(repository+"/.git/objects", "fake/objects")
	f.symlink(repository+"/.git/refs", "fake/refs")

	unchanged := f.guard(repository)
	gainsNothing := func() {
		t.Helper()
		f.contain(withProfile("git")).sh(`for dir in "$1" "$1/objects" "$1/refs" "$1/worktrees/other" "$1/modules/lib"; do
			test -e "$dir" && echo "sees $dir"; (echo >"$dir/planted") && echo "writes $dir"; done`, repository+"/.git").prints("")
		require.NoError(t, os.Remove(f.path(".git")))
	}
	for _, target := range []string{"/.git", "/.git/worktrees/other", "/.git/modules/lib", "/../app/fake/worktrees/w"} {
		f.write(".git", "gitdir: "+repository+target+"\n")
		gainsNothing()
	}
	for _, target := range []string{"/.git", "/../other/.git", "/lib/.git"} {
		f.symlink(repository+target, ".git")
		gainsNothing()
	}
	unchanged()
}
