package history_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/room/journal/recorder"
	"github.com/contain/contain/internal/room/journal/undo"
	"github.com/contain/contain/internal/test/journaltest"
)

const tree = "a=0 b=0 d/ d/x=0"

func TestNetEffect(t *testing.T) {
	for script, want := range map[string]string{
		"write a 1; write a 0; write n 1; rm n":    "",
		"write n 0; mv n a":                        "",
		"write n 1; mv n a":                        "modified a",
		"mv a n; mv n m":                           "renamed a m",
		"mv a n; mv b a; mv n b":                   "modified a, modified b",
		"mv d e; write e/x 1":                      "renamed d e, modified e/x",
		"mv d e; rm e/x":                           "deleted d/x, renamed d e",
		"rm d/x; rm d; mkdir d; write d/x 0":       "",
		"mv d/x x; rm d; write d 1":                "modified d, renamed d/x x",
		"ln a n; write n 1":                        "modified a, added n",
		"write a 1; edit b user; edit n user":      "modified a",
		"edit n user; mkdir e; mv n e/n; mv e/n n": "added e",
	} {
		s := journaltest.Start(t, tree)
		s.Run(script)
		assert.Equal(t, want, journaltest.Changes(t, journaltest.Outline(t, s.Dir), 0), script)
	}
}

func TestUndosAndRedosInARunningSession(t *testing.T) {
	const (
		turns  = "write a 1; checkpoint; write a 2; mv d e; checkpoint; write a 3; rm b; "
		second = "modified a, renamed d e"
		both   = "modified a, deleted b, renamed d e"
	)
	for _, c := range []struct {
		then string
		// since has the changes since each checkpoint, and last is the newest checkpoint that has any.
		since [3]string
		last  int
		tree  string
	}{
		{"undo 2", [3]string{second, second, ""}, 1, "a=2 b=0 e/ e/x=0"},
		{"undo 1", [3]string{"modified a", "", ""}, 0, "a=1 b=0 d/ d/x=0"},
		{"undo 2; undo 1; undo 0", [3]string{}, 0, tree},
		{"undo 0; redo", [3]string{both, both, "modified a, deleted b"}, 2, "a=3 e/ e/x=0"},
		{"undo 2; undo 0; redo", [3]string{second, second, ""}, 1, "a=2 b=0 e/ e/x=0"},
		{"undo 2; undo 0; redo; redo", [3]string{both, both, "modified a, deleted b"}, 2, "a=3 e/ e/x=0"},
		{"undo 0; write d/x 4", [3]string{"modified d/x", "modified d/x", "modified d/x"}, 2, "a=0 b=0 d/ d/x=4"},
		{"undo 1; write a 4; undo 2", [3]string{"modified a", "", ""}, 0, "a=1 b=0 d/ d/x=0"},
		{
			"undo 2; write n 4; redo",
			[3]string{both + ", added n", both + ", added n", "modified a, deleted b, added n"}, 2, "a=3 e/ e/x=0 n=4",
		},
		{"edit a user; force 2", [3]string{second, second, ""}, 1, "a=2 b=0 e/ e/x=0"},
	} {
		t.Run(c.then, func(t *testing.T) {
			s := journaltest.Start(t, tree)
			s.Run(turns + c.then)
			assert.Equal(t, c.tree, journaltest.Tree(t, s.Root))
			o := journaltest.Outline(t, s.Dir)
			for checkpoint, want := range c.since {
				assert.Equal(t, want, journaltest.Changes(t, o, checkpoint), "since %d", checkpoint)
			}
			last, err := history.Last(o, (*history.History).HasChanges)
			require.NoError(t, err)
			assert.Equal(t, c.last, last.Since)
			s.Run("undo 0")
			assert.Equal(t, tree, journaltest.Tree(t, s.Root))
		})
	}
}

func TestPartsKeepTheirCountsWhenUndone(t *testing.T) {
	s := journaltest.Start(t, tree)
	s.Run("write a 1; checkpoint; checkpoint; write a 2; rm b; undo 1")
	var counts []int
	var undone []bool
	o := journaltest.Outline(t, s.Dir)
	for _, part := range history.Parts(o) {
		h, err := part.History()
		require.NoError(t, err)
		counts, undone = append(counts, h.Count()), append(undone, part.IsUndone)
	}
	assert.Equal(t, []int{1, 0, 2}, counts)
	assert.Equal(t, []bool{false, false, true}, undone)
	_, err := history.Since(o, 3)
	assert.ErrorContains(t, err, "no checkpoint 3")
}

func TestSomeoneElsesEditBetweenTwoChangesIsNeverLost(t *testing.T) {
	for _, c := range []struct {
		script, want string
		conflicts    []string
	}{
		{"write a 1; edit a user; write a 2", "a=2", []string{"a"}},
		{"write a 1; edit a user; rm a", "a=user", nil},
		{"write a 1; edit a user; write a 0", "a=user", nil},
		{"write a 0; edit a user; write a 1", "a=user", nil},
		{"mv a b; edit b user; write b 1", "a=user", nil},
		{"mkdir d; edit d/x user; rm d/x; rm d", "a=0 d/ d/x=user", nil},
	} {
		s := journaltest.Start(t, "a=0")
		s.Run(c.script)
		assert.Equal(t, c.conflicts, journaltest.Undo(t, s.Dir, undo.Options{}), c.script)
		assert.Equal(t, c.want, journaltest.Tree(t, s.Root), c.script)
	}
}

// Undo leaves some files of git's and of SQLite's alone, which must not extend to the user's own.
func TestSparedNameDoesNotShieldAnEdit(t *testing.T) {
	for _, script := range []string{
		"write a 1; ln a .git/ORIG_HEAD",
		"write a 1; mkdir .git/objects/ab; mv a .git/objects/ab/cd",
		"write a 1; write y 1; write y-wal 1; ln a y-shm",
		"write x-shm 1; write x 1; write x-wal 1",
	} {
		s := journaltest.Start(t, "a=0 x-shm=0"+repository)
		s.Run(script + "; undo 0")
		assert.Subset(t, strings.Fields(journaltest.Tree(t, s.Root)), []string{"a=0", "x-shm=0"}, script)
	}
}

const repository = " .git/HEAD=ref:refs/heads/main .git/objects/ .git/refs/"

func TestDirectoryThatIsMovedIntoARepositoryIsStillTheUsers(t *testing.T) {
	s := journaltest.Start(t, "src/a=0"+repository)
	before := journaltest.Tree(t, s.Root)
	s.Run("mv src .git/rr-cache; write .git/rr-cache/a 1; write .git/rr-cache/new 1; undo 0")
	assert.Equal(t, before, journaltest.Tree(t, s.Root))
}

func TestEditThroughAnEarlierLinkInARepositoryIsUndone(t *testing.T) {
	s := journaltest.Start(t, "a=0"+repository)
	s.Run("ln a .git/ORIG_HEAD; checkpoint; write .git/ORIG_HEAD 1; undo 1")
	assert.Contains(t, journaltest.Tree(t, s.Root), "a=0")
}

func TestLinkThatComesBackFromElsewhereIsTheSameFile(t *testing.T) {
	for _, changed := range []string{"contents of b", "mode of a", "mode of the link"} {
		t.Run(changed, func(t *testing.T) {
			s := journaltest.Start(t, "a=0")
			before, _ := disk.Look(s.Path("a").Name)
			away := recorder.Path{Name: journaltest.Project(t, "") + "/x", IsUnseen: true}
			require.NoError(t, os.Link(s.Path("a").Name, away.Name))
			p, changesMode := map[string]recorder.Path{"mode of a": s.Path("a"), "mode of the link": away}[changed]
			if changesMode {
				alter := func(c *recorder.Change) error { return c.Alter(p) }
				require.NoError(t, s.Do(alter, func() error { return os.Chmod(p.Name, 0o700) }))
			}
			back := func(c *recorder.Change) error { return c.Move(away, s.Path("b"), unix.S_IFREG) }
			require.NoError(t, s.Do(back, func() error { return os.Rename(away.Name, s.Path("b").Name) }))
			if !changesMode {
				s.Run("write b 1")
			}
			s.Run("undo 0")
			assert.Equal(t, "a=0", journaltest.Tree(t, s.Root))
			after, _ := disk.Look(s.Path("a").Name)
			assert.Equal(t, before.Mode, after.Mode)
		})
	}
}

func TestOtherDirectoryAtTheSamePathIsNotRenamedBack(t *testing.T) {
	s := journaltest.Start(t, "d/x=0")
	s.Run("mv d e")
	require.NoError(t, os.Rename(s.Root+"/e", s.Root+"/kept"))
	require.NoError(t, os.Mkdir(s.Root+"/e", 0o700))
	assert.Equal(t, []string{"e"}, journaltest.Undo(t, s.Dir, undo.Options{}))
}

func TestEditThatAForcedUndoHasKeptOutlastsTheNextUndo(t *testing.T) {
	s := journaltest.Start(t, "a=0")
	s.Run("write a 1; undo 0; mv a b; edit b user; force 0")
	require.Equal(t, "a=user", journaltest.Tree(t, s.Root))
	s.Run("write a 2; undo 0")
	assert.Equal(t, "a=user", journaltest.Tree(t, s.Root))
}

func TestDirectoryWithAnotherModeDoesNotPassForTheOneThatItReplaced(t *testing.T) {
	s := journaltest.Start(t, "d/x=0 e/y=0")
	s.Run("write d/x 1; rm e/y; rm e; mv d e")
	require.NoError(t, s.Do(func(c *recorder.Change) error { return c.Alter(s.Path("e")) }, func() error {
		return os.Chmod(s.Root+"/e", 0o750)
	}))
	require.NoError(t, os.Chmod(s.Root+"/e", 0o700))
	s.Run("force 0")
	assert.Equal(t, "d/ d/x=0 e/ e/y=0", journaltest.Tree(t, s.Root))
}

func TestOtherDirectoryAtTheSamePathHasNoneOfTheSessionsFiles(t *testing.T) {
	s := journaltest.Start(t, "d/x=0 e/y=0")
	s.Run("write d/x 1; write d/new 1; rm e/y; rm e; mv d e")
	require.NoError(t, os.RemoveAll(s.Root+"/e"))
	require.NoError(t, os.Mkdir(s.Root+"/e", 0o700))
	s.Run("force 0")
	assert.Equal(t, "d/ d/x=0 e/ e/y=0", journaltest.Tree(t, s.Root))
}
