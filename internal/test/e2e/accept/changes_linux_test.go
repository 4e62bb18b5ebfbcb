package accept

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestTheStoreIsInNoListOrCount(t *testing.T) {
	p := newProject(t)
	report := p.session("echo x >.git/hooks/pre-commit; git config core.pager less; echo x >.envrc; echo n >new").Stderr
	assert.Contains(t, report, "files: 1 added; see contain changes")
	assert.Equal(t, "added     new\nadded     .envrc  (held)\nmodified  .git/config  (held: core.pager)\n"+
		"added     .git/hooks/pre-commit  (held)\n", p.does("changes", "--all"))
	assert.Regexp(t, `:\d\d +1 +/bin/sh -c`, p.does("changes", "--sessions"))
	assert.Regexp(t, `\(start\) +1 added\n`, p.does("changes", "--checkpoints"))
	assert.Contains(t, p.does("changes", "--diff"), "+++ b/.git/hooks/pre-commit\n")

	var listed struct{ Changes []map[string]any }
	require.NoError(t, json.Unmarshal([]byte(p.does("changes", "--json", ".envrc")), &listed))
	assert.Equal(t, []map[string]any{{"change": "added", "path": p.Path(".envrc"), "held": true}}, listed.Changes)

	p.session("echo y >.vscode/y")
	assert.Len(t, p.held(), 4)
	assert.Equal(t, "added     .vscode/y  (held)\n", p.does("changes", "--last"))
}

func TestHeldChangesNeedNoJournal(t *testing.T) {
	p := newProject(t)
	p.Contain(ExecFull, "--hold=notes").Sh("echo x >notes").Succeeds()
	require.Empty(t, p.Journals())
	assert.Equal(t, "added     notes  (held)\n", p.does("changes"))
	assert.Contains(t, p.does("cache"), p.Project)
	p.does("accept", "notes")
	assert.Equal(t, "x\n", p.Read("notes"))
}

func TestALargeHeldDirectoryIsFolded(t *testing.T) {
	p := newProject(t)
	p.session("mkdir -p .idea/d; for i in $(seq 30); do echo $i >.idea/d/$i; done")
	assert.Equal(t, []string{"modified .idea/ (held: 30 added)"}, p.held())
	assert.Contains(t, p.does("changes", ".idea"), ".idea/d/17  (held)")
	assert.Contains(t, p.does("changes", "--diff"), "+17\n")
}

func TestChangesSaysWhereASetAsideVersionIs(t *testing.T) {
	p := newProject(t)
	p.session("echo held >.vscode/a")
	p.Write(".vscode/a", "mine\n")
	var listed struct{ Changes []struct{ File string } }
	require.NoError(t, json.Unmarshal([]byte(p.does("changes", "--json")), &listed))
	require.Len(t, listed.Changes, 1)
	file := listed.Changes[0].File
	assert.Equal(t, "held\n", p.Read(file))
	assert.Equal(t, []string{"modified .vscode/a (set aside; the held version is " + file + ")"}, p.held())
}

func TestCacheTreatsHeldChangesAsPrivateData(t *testing.T) {
	p := newProject(t)
	p.session("head -c 500000 /dev/urandom >.vscode/big")
	var kept []struct {
		Private int `json:"private_bytes"`
	}
	require.NoError(t, json.Unmarshal([]byte(p.does("cache", "--json")), &kept))
	require.Len(t, kept, 1)
	assert.GreaterOrEqual(t, kept[0].Private, 500000)
	p.does("cache", "prune", "--days", "0")
	assert.Len(t, p.held(), 1)

	shell := p.AsProject().StartShell()
	assert.Contains(t, p.Subcommand("cache", "clear").Succeeds().Stderr, "removed 1 held change of "+p.Project)
	assert.NotContains(t, shell.Does("ls .vscode"), "big")
	shell.Wait()
	p.does("cache", "clear")
	assert.Equal(t, "[]\n", p.does("cache", "--json"))
}
