package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const gitIdentity = "export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.invalid GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.invalid\n"

// newRepository makes the project a repository, with files at its top and in sub and other.
func newRepository(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	f.needTools("git")
	for _, name := range []string{"top", "sub/file", "other/deep/file"} {
		f.write(name, secretText)
	}
	f.symlink("top", "link")
	// Git reads a file again if it is no older than the index.
	f.outside().sh(gitIdentity + "touch -h -d 2020-01-01 top link sub/file other/deep/file && git init -q && git add -A && git commit -qm first").succeeds()
	return f
}

func (r runner) in(dir string) runner { return r.with(func(cmd *exec.Cmd) { cmd.Dir = r.f.path(dir) }) }

var gitModes = map[string][]string{"plain": {execFull}, "profile": {execFull, withProfile("git")}, "fast": {execFull, "--fast"}}

func TestToolsGitKeepsALiveWorktree(t *testing.T) {
	for name, flags := range gitModes {
		t.Run(name, func(t *testing.T) {
			f := newRepository(t)
			live := f.root + "/far/away/live"
			f.outside().sh(`git worktree add -q "$1" && git worktree add -q ../gone && rm -r ../gone && echo >"$1/staged" && git -C "$1" add staged`, live).succeeds()

			r := f.contain(flags...).sh("git worktree prune && git -c gc.worktreePruneExpire=now gc -q --prune=now && ls .git/worktrees").prints("live\n")
			assert.Empty(t, r.stderr)
			f.outside().in(live).sh("git status --short && git fsck").succeeds().prints("A  staged\n")
			assert.NotContains(t, f.contain(flags...).run("cat", live+"/top", live+"/.git").stdout, secretText)
		})
	}
}

func TestToolsGitCommitsNoDeletionOfWhatItCannotRead(t *testing.T) {
	for name, flags := range gitModes {
		t.Run(name, func(t *testing.T) {
			f := newRepository(t)
			git := f.containOnly(append(flags, rw("."), rw("../.git"))...).in("sub")
			f.write("sub/file", "edited")
			git.sh(gitIdentity + "git commit -qam edit").succeeds()
			f.write("sub/file", "edited again")
			git.sh(gitIdentity + "git add -A && git commit -qm again").succeeds()
			f.write("top", "edited where git cannot read it")
			assert.NotZero(t, git.sh(gitIdentity+"git commit -qam refused").status)
			f.outside().sh("git log -2 --format= --name-status").prints("M\tsub/file\nM\tsub/file\n")
		})
	}
}

func TestWritableRepositoryShowsNamesAndNoMore(t *testing.T) {
	f := newFixture(t)
	file := f.write("other/file", secretText)
	gitDir := f.mkdir(".git")
	// The session can write what the repository says of its worktrees, so that shows nothing.
	f.write(".git/worktrees/forged/gitdir", f.decoy+"/.git\n")
	f.write(f.decoy+"/.git", "gitdir: "+f.mkdir(f.root+"/another.git")+"\n")
	unchanged := f.guard("other")

	writer := f.containOnly(rw(gitDir))
	writer.probe("lstat", file).succeeds()
	writer.probe("list", f.path("other")).answers("ok [file]")
	writer.probe("stat", file).answers("ENOENT")
	writer.probe("read", file).answers("ENOENT").blocked("read", file)
	writer.probe("create", f.path("other/new"), "text").answers("EACCES")
	writer.probe("chmod", f.path("other"), 0o700).answers("EACCES")
	writer.probe("lstat", f.secret).answers("ENOENT")
	writer.probe("list", f.decoy).answers("ENOENT")
	unchanged()

	reader := f.containOnly(ro(gitDir))
	reader.probe("lstat", file).answers("ENOENT")
	reader.probe("list", f.path("other")).answers("ENOENT")
	require.NoError(t, os.WriteFile(f.decoy+"/.git", []byte("gitdir: ../home/Projects/app/.git/worktrees/forged\r\n"), 0o644))
	writer.probe("lstat", f.secret).succeeds()
}

func TestToolsGitIsOfferedTheWholeWorkTree(t *testing.T) {
	f := newRepository(t)
	r := f.containOnly(execFull, rw(".")).in("sub").run("git", "status", "--short")
	assert.Contains(t, r.stderr, "fs:ro:"+f.project+"\n")
	assert.NotContains(t, r.stderr, "fs:ro:"+f.project+"/.git")
	f.containOnly(execFull, rw("."), ro("..")).in("sub").run("git", "status", "--short").succeeds().prints("")
}

func TestToolsGitWarnsOfARepositoryThatNoWorkTreeNames(t *testing.T) {
	f := newRepository(t)
	assert.Empty(t, f.contain(rw(".git")).run("true").stderr)
	require.NoError(t, os.Rename(f.path(".git"), f.home+"/.dotfiles"))
	assert.Contains(t, f.contain(rw("~/.dotfiles")).run("true").stderr, "grant all of its work tree")
}

func TestToolsGitCommitsInALocalCloneInSilence(t *testing.T) {
	f := newRepository(t)
	f.outside().sh("git clone -q . ../clone").succeeds()
	f.write("../clone/top", "edited")
	r := f.containOnly(withProfile("git"), execFull, rw(".")).in("../clone").sh(gitIdentity + "git commit -qam edit").succeeds()
	assert.Empty(t, r.stderr)
}
