package accept

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestAcceptGivesTheTreeThatTheSessionSaw(t *testing.T) {
	for name, script := range map[string]string{
		"new":                  "echo x >.envrc; mkdir -p .idea/d/e; echo y >.idea/d/y; ln -s y .idea/d/link",
		"edited":               "echo more >>.vscode/a; mv .vscode/sub .vscode/moved",
		"deleted":              "rm -r .vscode",
		"modes":                "chmod 755 .vscode/a; chmod 700 .vscode/sub; mkdir -m 775 .vscode/open",
		"file for a directory": "rm -r .vscode/sub; echo file >.vscode/sub",
		"directory for a file": "rm .vscode/a; mkdir .vscode/a; echo inner >.vscode/a/inner",
		"symlink for a file":   "ln -sf sub .vscode/a",
		"large":                "head -c 70000000 /dev/zero >.vscode/large; echo end >>.vscode/large",
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			describe := describeTree + " | cksum"
			inside := p.session(script + "\n" + describe).Stdout
			require.NotEqual(t, inside, p.Outside().Sh(describe).Stdout)
			p.does("accept", "--yes")
			p.Outside().Sh(describe).Prints(inside)
			assert.Empty(t, p.held())
			p.session(describe).Prints(inside)
		})
	}
}

func TestWithNoPathBothAsk(t *testing.T) {
	p := newProject(t)
	p.session(`printf 'x\033[2J\n' >.envrc`)
	for _, verb := range []string{"accept", "discard"} {
		for _, input := range []string{"", "n\n", "\n"} {
			r := p.answering(input, verb).Exits(1)
			assert.Contains(t, r.Stdout, "would "+verb+"  .envrc  (added)")
			assert.Contains(t, r.Stderr, "--yes")
			assert.Equal(t, []string{"added .envrc (held)"}, p.held())
		}
	}
	assert.NoFileExists(t, p.Path(".envrc"))
	assert.Contains(t, p.answering("y\n", "accept").Succeeds().Stdout, `+x\x1b[2J`)
	assert.Equal(t, "x\x1b[2J\n", p.Read(".envrc"))
	assert.Contains(t, p.Subcommand("accept").Succeeds().Stderr, "nothing is held")
}

func TestAPathSelectsWhatIsBeneathItAndWhatItNeeds(t *testing.T) {
	p := newProject(t)
	p.session("mkdir -p .idea/d; echo 1 >.idea/d/one; echo 2 >.idea/two; rm -r .vscode")
	p.does("accept", ".idea/d/one", ".vscode/a")
	assert.Equal(t, "1\n", p.Read(".idea/d/one"))
	assert.NoFileExists(t, p.Path(".vscode/a"))
	assert.Equal(t, []string{"added .idea/two (held)", "deleted .vscode/sub/b (held)"}, p.held())
	p.session("test ! -e .vscode")
	p.does("discard", ".vscode/sub/b")
	p.session("cat .vscode/sub/b .idea/two").Prints("b\n2\n")
	for _, verb := range []string{"accept", "discard"} {
		r := p.Subcommand(verb, ".idea", ".vscode")
		assert.NotZero(t, r.Status)
		assert.Contains(t, r.Stderr, "nothing is held at "+p.Path(".vscode"))
	}
	assert.Equal(t, []string{"added .idea/two (held)"}, p.held())
}

func TestNoSetIDBitOrFIFOIsPublished(t *testing.T) {
	p := newProject(t)
	p.session("echo x >.vscode/run; chmod 6755 .vscode/run; mkfifo .vscode/pipe")
	assert.Contains(t, p.Subcommand("accept", "--yes").Succeeds().Stderr, "FIFO")
	assert.Equal(t, os.FileMode(0o755), p.mode(".vscode/run"))
	assert.NoFileExists(t, p.Path(".vscode/pipe"))
}

func TestAVersionThatWasSetAsideNeedsForce(t *testing.T) {
	p := newProject(t)
	p.session("echo held >.vscode/a; echo x >.envrc")
	p.Write(".vscode/a", "mine\n")
	r := p.Subcommand("accept", "--yes").Exits(1)
	assert.Contains(t, r.Stderr, "--force")
	assert.Equal(t, "mine\nx\n", p.Read(".vscode/a")+p.Read(".envrc"))
	p.does("accept", "--force", ".vscode/a")
	assert.Equal(t, "held\n", p.Read(".vscode/a"))
	assert.Empty(t, p.held())
}

func TestGitSettingsAreMergedUnderGitsLock(t *testing.T) {
	p := newProject(t)
	p.session("git config core.pager less")
	p.Outside().Sh("git config alias.mine status").Succeeds()
	assert.Equal(t, []string{"modified .git/config (held: core.pager)"}, p.held())
	lock := p.Write(".git/config.lock", "")
	assert.Contains(t, p.Subcommand("accept", "--yes").Exits(1).Stderr, "config.lock")
	require.NoError(t, os.Remove(lock))
	p.does("accept", "--yes")
	p.Outside().Sh("git config core.pager; git config alias.mine").Prints("less\nstatus\n")
	assert.NoFileExists(t, lock)
}

func TestNoPlantedSymlinkIsFollowed(t *testing.T) {
	t.Run("held", func(t *testing.T) {
		p := newProject(t)
		defer p.ExpectUnchanged(p.Decoy)()
		p.session("ln -s " + p.Secret + " .envrc; rm -r .vscode/sub; ln -s " + p.Decoy + " .vscode/sub")
		assert.NotContains(t, p.does("changes", "--diff")+p.answering("y\n", "accept").Succeeds().Stdout, SecretText)
		assert.Equal(t, os.ModeSymlink, p.mode(".envrc").Type())
	})
	t.Run("real", func(t *testing.T) {
		p := newProject(t)
		p.Write(p.Decoy+"/b", "b\n")
		defer p.ExpectUnchanged(p.Decoy)()
		p.session("echo x >.envrc; echo new >.vscode/sub/new; rm .vscode/sub/b")
		p.Outside().Sh(`ln -s "$1" .envrc; rm -r .vscode/sub; ln -s "$2" .vscode/sub`, p.Secret, p.Decoy).Succeeds()
		assert.NotContains(t, p.answering("y\n", "accept", "--force").Exits(1).Stdout, SecretText)
		assert.True(t, p.mode(".envrc").IsRegular())
		p.does("discard", "--yes")
	})
	t.Run("during the question", func(t *testing.T) {
		p := newProject(t)
		defer p.ExpectUnchanged(p.Decoy)()
		p.session("echo new >.vscode/sub/new")
		agree := p.asking("accept")
		p.Outside().Sh(`rm -r .vscode/sub; ln -s "$1" .vscode/sub`, p.Decoy).Succeeds()
		agree().Exits(1)
	})
}

func TestWhileASessionRunsAcceptPublishesWhatItShowed(t *testing.T) {
	p := newProject(t)
	shell := p.AsProject().StartShell()
	shell.Does("echo shown >.envrc; echo same >.vscode/a; exec 7>.vscode/open; echo first >&7")
	p.Subcommand("accept", ".envrc").Exits(1)
	agree := p.asking("accept", ".envrc", ".vscode")
	shell.Does("echo swapped >.envrc")
	assert.Contains(t, agree().Succeeds().Stdout, "+shown\n")
	shell.Does("echo second >&7; exec 7>&-")
	assert.Equal(t, "shown\nsame\nfirst\n", p.Read(".envrc")+p.Read(".vscode/a")+p.Read(".vscode/open"))
	assert.Equal(t, []string{"modified .envrc (held)", "modified .vscode/open (held)"}, p.held())
	assert.Contains(t, shell.Does("cat .envrc"), "swapped")
	p.does("discard", ".envrc")
	assert.Contains(t, shell.Does("cat .envrc"), "shown")
	p.does("undo")
	assert.Contains(t, shell.Does("cat .envrc"), "swapped")
}

func TestARealFileThatChangesDuringTheQuestionStays(t *testing.T) {
	p := newProject(t)
	p.session("echo held >.vscode/a")
	agree := p.asking("accept")
	p.Write(".vscode/a", "mine\n")
	assert.Contains(t, agree().Exits(1).Stderr, "has changed since it was shown")
	assert.Equal(t, "mine\n", p.Read(".vscode/a"))
	assert.Len(t, p.held(), 1)
}

func TestNoSessionCanAcceptOrDiscard(t *testing.T) {
	p := newProject(t)
	p.session("echo x >.envrc")
	for _, verb := range []string{"accept", "discard"} {
		r := p.AsProject().Run(ContainPath, verb, "--yes")
		assert.NotZero(t, r.Status)
		assert.Contains(t, r.Stderr, "not from inside a session")
	}
	assert.Equal(t, []string{"added .envrc (held)"}, p.held())
}
