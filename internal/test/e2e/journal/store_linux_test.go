package journal

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// objects returns the files in which the fixture's journals keep contents.
func objects(f *Fixture) []string {
	paths, err := filepath.Glob(f.Home + "/.local/state/contain/journals/*/objects/*")
	require.NoError(f.T, err)
	return paths
}

// copiesOf returns the objects that hold a text.
func copiesOf(f *Fixture, text string) []string {
	return slices.DeleteFunc(objects(f), func(path string) bool { return f.Read(path) != text })
}

// manyRuns is more than the number of journals that a project keeps.
const manyRuns = 62

func TestRunThatChangesNothingLeavesNoJournal(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "precious", "file")
	inSession(f, "rm precious")
	kept := f.Journals()
	scripts := []string{
		"cat file", "touch file", ": <>file", "echo old >file", "echo >brief; rm brief", "mv file t; mv t file",
		"chmod +x file; chmod -x file", `"$1" checkpoint`,
	}
	for i := range manyRuns {
		script := scripts[i%len(scripts)]
		assert.Empty(t, journalled(f).Sh(script, ContainPath).Succeeds().Stderr, script)
		require.Equal(t, kept, f.Journals(), script)
	}
	undo(f).Succeeds().Prints("restored  precious\n")
	holds(f, "precious=old", "file=old")
}

func TestJournalOfALongSessionOutlastsManyShortOnes(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "early", "late")
	long := open(journalled(f))
	long.run("rm early")
	for i := range manyRuns {
		f.Contain(Journal).Unaudited().Probe("create", "count", i).Answers("ok")
	}
	long.run("rm late")
	long.Wait()
	assert.Less(t, len(f.Journals()), manyRuns)
	undo(f).Succeeds()
	holds(f, "early=old", "late=old", fmt.Sprint("count=", manyRuns-1))
}

func TestJournalsKeepEqualContentsOnce(t *testing.T) {
	f := NewFixture(t)
	text := noise(1, 100<<10)
	for _, name := range []string{"a", "b", "c", "opened"} {
		f.Write(name, text)
	}
	first := inSession(f, ": <>opened; echo >>a; rm b")
	inSession(f, ": <>opened; echo >c")
	assert.Len(t, copiesOf(f, text), 1)
	undo(f).Succeeds()
	undo(f, "--session", first).Succeeds()
	asUser(f, "cmp a opened; cmp b opened; cmp c opened; echo user | tee -a a b c")
	assert.Len(t, copiesOf(f, text), 1, "a restored file shares nothing with the store")
}

func TestJournalCountsBlocksAndNotLengths(t *testing.T) {
	f := NewFixture(t)
	asUser(f, "echo start >sparse; truncate -s 9G sparse")
	journalled(f, "--journal-limit=1M").Sh("rm sparse").Succeeds()
	assert.Regexp(t, `JOURNALS.*\n0.0 MB +0.0 MB +0.0 MB`, f.Subcommand("cache").Succeeds().Stdout)
	undo(f).Succeeds()
	assert.Equal(t, "9663676416 start", asUser(f, "stat --printf '%s ' sparse; head -c5 sparse"))
}

func TestJournalsAreCountedAndPrunedHoweverTheyEnded(t *testing.T) {
	f := NewFixture(t)
	f.Write("ended", noise(1, 1e6))
	f.Write("killed", noise(2, 1e6))
	f.Write("running", noise(3, 1e6))
	f.Write(f.Decoy+"/undone", noise(4, 1e6))
	inSession(f, "rm ended")
	killed := open(journalled(f))
	killed.run("rm killed")
	killed.killSupervisor()
	journalled(f, RO(f.Decoy)).Sh(`cp "$1/undone" .`, f.Decoy).Succeeds()
	undo(f).Succeeds()
	running := open(journalled(f))
	running.run("rm running")
	assert.Regexp(t, `JOURNALS.*\n0.0 MB +0.0 MB +4.\d MB`, f.Subcommand("cache").Succeeds().Stdout)

	f.Subcommand("cache", "prune").Succeeds()
	assert.Len(t, f.Journals(), 4)
	assert.Contains(t, f.Subcommand("cache", "prune", "--days", "0").Succeeds().Stderr, "3 journals")
	assert.Regexp(t, `JOURNALS.*\n0.0 MB +0.0 MB +1.0 MB`, f.Subcommand("cache").Succeeds().Stdout)
	running.Wait()
	undo(f).Succeeds()
	assert.True(t, f.Read("running") == noise(3, 1e6), "the running session's copy was pruned")

	f.Subcommand("cache", "clear").Succeeds()
	assert.Empty(t, f.Journals())
	assert.Empty(t, objects(f))
}

func TestJournalsOfAProjectThatIsGoneArePruned(t *testing.T) {
	f := NewFixture(t)
	f.Write("../checkout/file", noise(1, 100<<10))
	f.AsProject().In("../checkout").Sh("rm file").Succeeds()
	require.NotEmpty(t, objects(f))
	asUser(f, "rm -r ../checkout")
	f.Subcommand("cache", "prune", "--days", "0").Succeeds()
	assert.Empty(t, f.Journals())
	assert.Empty(t, objects(f))
}
