package accept

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const work = `echo x >.envrc; echo NEW=1 >>.env; rm -r .vscode/sub; echo edit >>.vscode/a; mkdir .idea; echo i >.idea/i
	git config core.pager less`

func TestAcceptAndDiscardCanBeUndoneAndRedone(t *testing.T) {
	for _, verb := range []string{"accept", "discard"} {
		t.Run(verb, func(t *testing.T) {
			p := newProject(t)
			const describe = describeTree + "; cat .env .git/config"
			inside := p.session(work + "\n" + describe).Stdout
			before, held := p.Outside().Sh(describe).Stdout, p.held()
			p.does(verb, "--yes")
			after := p.Outside().Sh(describe).Stdout
			p.Write("newer", "") // undo then gives a restored source file a new time
			p.Outside().Sh("git add -f .vscode; git rm -qrf --cached .vscode").Succeeds()
			for range 2 {
				out := p.does("undo")
				assert.Equal(t, 1, strings.Count(out, "restored  .envrc  (held)\n"), out)
				assert.NotContains(t, out, "contain")
				assert.Equal(t, held, p.held())
				p.does("undo", "--redo")
				assert.Empty(t, p.held())
			}
			p.Outside().Sh("rm newer; " + describe).Prints(after)
			p.does("undo")
			p.Outside().Sh(describe).Prints(before)
			p.session(describe).Prints(inside)
		})
	}
}

func TestUndoOfAPathTakesBackWhatIsHeldThere(t *testing.T) {
	p := newProject(t)
	p.session("echo x >.envrc; mkdir .idea; echo i >.idea/i")
	assert.Equal(t, "removed  .idea/  (held)\nremoved  .idea/i  (held)\n", p.does("undo", ".idea"))
	assert.Equal(t, []string{"added .envrc (held)"}, p.held())
}

func TestAMoveIntoOrOutOfTheStoreIsNamedByItsPaths(t *testing.T) {
	p := newProject(t)
	p.Write("plain", "text\n")
	assert.Contains(t, p.session("mv plain .envrc").Stderr, "files: 1 deleted;")
	assert.Equal(t, "deleted   plain\nadded     .envrc  (held)\n", p.does("changes"))
	assert.Contains(t, p.does("changes", "--diff"), "-text\n")
	p.session("mv .envrc other")
	assert.Equal(t, "added     other\n", p.does("changes"))
	out := p.does("undo")
	assert.ElementsMatch(t, []string{"removed  other", "restored  .envrc  (held)", ""}, strings.Split(out, "\n"))
	out = p.does("undo", "--session", p.sessionOf(0))
	assert.ElementsMatch(t, []string{"removed  .envrc  (held)", "restored  plain", ""}, strings.Split(out, "\n"))
	assert.Equal(t, "text\n", p.Read("plain"))
}

// sessionOf returns the id in the name of a journal's directory.
func (p project) sessionOf(journal int) string {
	_, id, _ := strings.Cut(filepath.Base(p.Journals()[journal]), "-")
	return id
}

func TestSessionsShareTheStoresDirectoriesWithoutConflict(t *testing.T) {
	p := newProject(t)
	p.session("echo 1 >.vscode/one")
	p.session("echo 2 >.vscode/two")
	assert.Equal(t, "removed  .vscode/one  (held)\n", p.does("undo", "--session", p.sessionOf(0)))
	p.session("echo 3 >.vscode/three")
	p.session("rm .vscode/two")
	p.does("discard", "--yes")
	assert.Equal(t, "restored  .vscode/two  (held)\n", p.does("undo", "--session", p.sessionOf(3)))
	assert.Equal(t, []string{"added .vscode/two (held)"}, p.held())

	p.session("echo later >.vscode/two")
	out := p.Subcommand("undo", "--session", p.sessionOf(1)).Exits(1).Stdout
	assert.Regexp(t, `^conflict  \.vscode/two  \(held\): [^\n]*\n$`, out)
}

func TestARunThatEndsUpHoldingNothingLeavesNoJournal(t *testing.T) {
	p := newProject(t)
	p.session(`echo x >.envrc; rm .envrc; echo a >.vscode/a; cat .env
		git config core.pager x; git config --unset core.pager`)
	require.Empty(t, p.Journals())
}
