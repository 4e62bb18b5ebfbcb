package profile

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

var gitModes = map[string][]string{
	"plain": {ExecFull}, "profile": {ExecFull, WithProfile("git")}, "fast": {ExecFull, "--fast"},
}

func TestToolsGitKeepsALiveWorktree(t *testing.T) {
	for name, flags := range gitModes {
		t.Run(name, func(t *testing.T) {
			f := NewRepository(t)
			live := f.Root + "/far/away/live"
			f.Outside().Sh(`git worktree add -q "$1" && git worktree add -q ../gone && rm -r ../gone && `+
				`echo >"$1/staged" && git -C "$1" add staged`, live).Succeeds()

			r := f.Contain(flags...).Sh("git worktree prune && " +
				"git -c gc.worktreePruneExpire=now gc -q --prune=now && ls .git/worktrees").Prints("live\n")
			assert.Empty(t, r.Stderr)
			f.Outside().In(live).Sh("git status --short && git fsck").Succeeds().Prints("A  staged\n")
			assert.NotContains(t, f.Contain(flags...).Run("cat", live+"/top", live+"/.git").Stdout, SecretText)
		})
	}
}

func TestToolsGitCommitsNoDeletionOfWhatItCannotRead(t *testing.T) {
	for name, flags := range gitModes {
		t.Run(name, func(t *testing.T) {
			f := NewRepository(t)
			git := f.ContainOnly(append(flags, RW("."), RW("../.git"))...).In("sub")
			f.Write("sub/file", "edited")
			git.Sh(GitIdentity + "git commit -qam edit").Succeeds()
			f.Write("sub/file", "edited again")
			git.Sh(GitIdentity + "git add -A && git commit -qm again").Succeeds()
			f.Write("top", "edited where git cannot read it")
			assert.NotZero(t, git.Sh(GitIdentity+"git commit -qam refused").Status)
			f.Outside().Sh("git log -2 --format= --name-status").Prints("M\tsub/file\nM\tsub/file\n")
		})
	}
}

func TestWritableRepositoryShowsNamesAndNoMore(t *testing.T) {
	f := NewFixture(t)
	file := f.Write("other/file", SecretText)
	gitDir := f.Mkdir(".git")
	// The session can write what the repository says of its worktrees, so that shows nothing.
	f.Write(".git/worktrees/forged/gitdir", f.Decoy+"/.git\n")
	f.Write(f.Decoy+"/.git", "gitdir: "+f.Mkdir(f.Root+"/another.git")+"\n")
	unchanged := f.ExpectUnchanged("other")

	writer := f.ContainOnly(RW(gitDir))
	writer.Probe("lstat", file).Succeeds()
	writer.Probe("list", f.Path("other")).Answers("ok [file]")
	writer.Probe("stat", file).Answers("ENOENT")
	writer.Probe("read", file).Answers("ENOENT").Blocked("read", file)
	writer.Probe("create", f.Path("other/new"), "text").Answers("EACCES")
	writer.Probe("chmod", f.Path("other"), 0o700).Answers("EACCES")
	writer.Probe("lstat", f.Secret).Answers("ENOENT")
	writer.Probe("list", f.Decoy).Answers("ENOENT")
	unchanged()

	reader := f.ContainOnly(RO(gitDir))
	reader.Probe("lstat", file).Answers("ENOENT")
	reader.Probe("list", f.Path("other")).Answers("ENOENT")
	require.NoError(t, os.WriteFile(f.Decoy+"/.git", []byte("gitdir: ../home/Projects/app/.git/worktrees/forged\r\n"),
		0o644))
	writer.Probe("lstat", f.Secret).Succeeds()
}

func TestToolsGitIsOfferedTheWholeWorkTree(t *testing.T) {
	f := NewRepository(t)
	r := f.ContainOnly(ExecFull, RW(".")).In("sub").Run("git", "status", "--short")
	assert.Contains(t, r.Stderr, "fs:ro:"+f.Project+"\n")
	assert.NotContains(t, r.Stderr, "fs:ro:"+f.Project+"/.git")
	f.ContainOnly(ExecFull, RW("."), RO("..")).In("sub").Run("git", "status", "--short").Succeeds().Prints("")
}

func TestToolsGitWarnsOfARepositoryThatNoWorkTreeNames(t *testing.T) {
	f := NewRepository(t)
	assert.Empty(t, f.Contain(RW(".git")).Run("true").Stderr)
	require.NoError(t, os.Rename(f.Path(".git"), f.Home+"/.dotfiles"))
	assert.Contains(t, f.Contain(RW("~/.dotfiles")).Run("true").Stderr, "grant all of its work tree")
}

func TestToolsGitCommitsInALocalCloneInSilence(t *testing.T) {
	f := NewRepository(t)
	f.Outside().Sh("git clone -q . ../clone").Succeeds()
	f.Write("../clone/top", "edited")
	r := f.ContainOnly(WithProfile("git"), ExecFull, RW(".")).In("../clone").
		Sh(GitIdentity + "git commit -qam edit").Succeeds()
	assert.Empty(t, r.Stderr)
}
