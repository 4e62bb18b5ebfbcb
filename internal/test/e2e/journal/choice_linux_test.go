package journal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestUndoKeepsToItsOwnProject(t *testing.T) {
	f := NewFixture(t)
	f.MarkRepository(f.Project + "/inner")
	in := func(dir string, args ...string) Result {
		return f.Outside().In(f.Mkdir(dir)).Run(append([]string{ContainPath}, args...)...)
	}
	f.Contain(Journal, ExecFull).Sh("echo outer >made").Succeeds()
	for _, dir := range []string{"inner", "inner/sub", "plain"} {
		for _, command := range []string{"undo", "changes"} {
			assert.Contains(t, in(dir, command).Exits(125).Stderr, "no session has left a journal",
				"%s in %s", command, dir)
		}
	}

	// A repository that has lost its .git is still the project, although the directory now seems to be in the outer
	// one.
	f.MarkRepository(f.Project)
	f.Contain(Journal, ExecFull).In(f.Project + "/inner").Sh("rm -r .git").Succeeds()
	in("inner/sub", "undo").Succeeds()
	assert.FileExists(t, f.Project+"/inner/.git/HEAD")
	assert.Equal(t, "outer\n", f.Read("made"))
	in("plain", "undo").Succeeds()
	assert.NoFileExists(t, f.Project+"/made")
}

func TestUndoLeavesANewProjectAtAnOldPathAlone(t *testing.T) {
	f := NewFixture(t)
	f.Need(f.Outside().Sh("test $(stat -c %W .) -gt 0").Status == 0, "a filesystem with birth times")
	f.Write("key", SecretText)
	f.Contain(Journal, ExecFull).Sh("rm key").Succeeds()
	f.Outside().Sh("sleep 0.02; mv ../app ../renamed; mkdir ../app").Succeeds() // birth times go by a coarse clock
	refusal := f.Subcommand("undo").Exits(125).Stderr
	assert.NoFileExists(t, f.Path("key"))

	_, session, _ := strings.Cut(refusal, "--session ")
	require.NotEmpty(t, session, refusal)
	f.Subcommand("undo", "--session", strings.Fields(session)[0]).Succeeds()
	assert.Equal(t, SecretText, f.Read("key"))
}

func TestUndoGoesBackThroughSeveralSessions(t *testing.T) {
	f := NewFixture(t)
	f.Write("dir/file", "first")
	before := f.Tree()
	var ids []string
	for _, script := range []string{"mv dir/file dir/moved", "echo second >>dir/moved; echo >new", "rm -r dir new"} {
		ids = append([]string{f.Contain(Journal, ExecFull).Sh(script).Succeeds().Records[0].Session.(string)}, ids...)
	}
	for _, id := range ids {
		assert.Contains(t, changes(f, "--sessions"), id[:8])
		f.Subcommand("undo", "--session", id[:8]).Succeeds()
	}
	f.Tree().MustEqual(f, before, "after all were undone")
}

func TestUndoTakesTheSessionThatEndedLastAndNamesTheOther(t *testing.T) {
	f := NewFixture(t)
	long := open(journalled(f))
	long.run("echo long >first")
	short := inSession(f, "echo short >second")
	assert.Equal(t, "added     second\n", changes(f))
	long.run("echo long >third")
	assert.Equal(t, "added     first\nadded     third\n", changes(f))
	long.Wait()
	assert.Contains(t, undo(f).Succeeds().Stderr, short)
	holds(f, "second=short")
	undo(f).Succeeds()
	holds(f, "second=short")
}

func TestUndoKeepsWhatAnOverlappingSessionWroteInBetween(t *testing.T) {
	f := NewFixture(t)
	long := open(journalled(f))
	long.run("echo first >>file")
	short := inSession(f, "echo short >>file")
	long.run("echo second >>file")
	long.Wait()
	refuses(f, "file", short)
	refuses(f, "file", long.id(), "--session", short)
}

func TestUndoPassesOverARunningSessionThatHasChangedNothing(t *testing.T) {
	f := NewFixture(t)
	inSession(f, "echo >file")
	open(journalled(f)).run("cat file")
	undo(f).Succeeds().Prints("removed  file\n")
}
