package profile

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// newGitUser has an identity in an included file, and a repository beside the project.
func newGitUser(t *testing.T) (f *Fixture, repository string) {
	t.Helper()
	f = NewFixture(t)
	f.NeedTools("git")
	f.Write(f.Home+"/dotfiles/gitconfig",
		"[include]\npath = ~/.identity\n[core]\nexcludesFile = ~/.ignored\n[protocol \"file\"]\nallow = always\n")
	f.Symlink("dotfiles/gitconfig", f.Home+"/.gitconfig")
	f.Write(f.Home+"/.identity", "[user]\nname = Test User\nemail = test@example.invalid\n")
	f.Write(f.Home+"/.ignored", "*.swp\n")
	repository = f.Home + "/Projects/main"
	f.Write(repository+"/tracked", SecretText)
	f.Outside().Sh(`cd "$1" && git init -q && git add -A && git commit -qm first`, repository).Succeeds()
	return f, repository
}

// commits checks that a commit in a directory succeeds under the git profile alone, with nothing reported.
func commits(f *Fixture, dir string) {
	f.T.Helper()
	f.Write(dir+"/new", "text")
	f.Write(dir+"/new.swp", "text")
	git := f.ContainOnly(WithProfile("git"), RW(".")).In(dir)
	assert.Empty(f.T, git.Run("git", "add", "-A").Succeeds().Stderr)
	assert.Empty(f.T, git.Run("git", "commit", "-qm", "inside").Succeeds().Stderr)
	f.Outside().In(dir).Sh("git show --format='%an: %s' --name-only").Prints("Test User: inside\n\nnew\n")
}

func TestToolsProfileGit(t *testing.T) {
	f, repository := newGitUser(t)
	commits(f, repository)
	for _, store := range []string{"/.git-credentials", "/.config/git/credentials"} {
		f.Write(f.Home+store, SecretText)
		f.Contain(WithProfile("git")).Run("cat", f.Home+store).Prints("").Blocked("read", f.Home+store)
	}
}

func TestToolsProfileGitWorktree(t *testing.T) {
	f, repository := newGitUser(t)
	f.Outside().Sh(`git -C "$1" worktree add -q "$PWD"`, repository).Succeeds()
	commits(f, f.Project)

	script := `for file in .git/hooks/pre-commit .git/config .git/HEAD tracked; do (echo >>"$1/$file") || ` +
		`echo refused; done`
	unchanged := f.ExpectUnchanged(repository)
	f.Contain(WithProfile("git")).Sh(script, repository).Prints("refused\nrefused\nrefused\nrefused\n")
	readOnly := f.ContainOnly(WithProfile("git"), RO("."))
	readOnly.Run("git", "log", "-1", "--format=%s").Prints("inside\n")
	assert.NotZero(t, readOnly.Run("git", "branch", "other").Status)
	unchanged()
	f.Contain(RW(repository)).Sh(script, repository).Prints("")
}

func TestToolsProfileGitSubmodule(t *testing.T) {
	f, repository := newGitUser(t)
	f.Outside().Sh(`git init -q && git submodule -q add "file://$1" lib`, repository).Succeeds()
	commits(f, f.Project+"/lib")
}

func TestToolsProfileGitForgedPointer(t *testing.T) {
	f, repository := newGitUser(t)
	f.Outside().Sh(`cd "$1" && git worktree add -q ../other && git submodule -q add "$1" lib`, repository).Succeeds()
	// A worktree entry that does point back, in a repository of the project's own making.
	f.Write("fake/worktrees/w/gitdir", f.Project+"/.git\n")
	f.Write("fake/HEAD", "ref: refs/heads/main\n")
	f.Write("fake/worktrees/w/commondir", repository+"/.git\n")
	f.Symlink(repository+"/.git/objects", "fake/objects")
	f.Symlink(repository+"/.git/refs", "fake/refs")

	unchanged := f.ExpectUnchanged(repository)
	gainsNothing := func() {
		t.Helper()
		f.Contain(WithProfile("git")).
			Sh(`for dir in "$1" "$1/objects" "$1/refs" "$1/worktrees/other" "$1/modules/lib"; do
			test -e "$dir" && echo "sees $dir"; (echo >"$dir/planted") && echo "writes $dir"; done`,
				repository+"/.git").Prints("")
		require.NoError(t, os.Remove(f.Path(".git")))
	}
	for _, target := range []string{"/.git", "/.git/worktrees/other", "/.git/modules/lib", "/../app/fake/worktrees/w"} {
		f.Write(".git", "gitdir: "+repository+target+"\n")
		gainsNothing()
	}
	for _, target := range []string{"/.git", "/../other/.git", "/lib/.git"} {
		f.Symlink(repository+target, ".git")
		gainsNothing()
	}
	unchanged()
}
