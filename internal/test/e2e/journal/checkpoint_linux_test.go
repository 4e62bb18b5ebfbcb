package journal

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// threeTurns starts a session whose three parts each append to one file and add another. It returns the tree at the
// start and at each of the two checkpoints.
func threeTurns(f *Fixture) (terminal, []Tree) {
	f.T.Helper()
	writeFiles(f, "file")
	trees := []Tree{f.Tree()}
	s := open(journalled(f))
	s.run("echo one >>file", "echo one >one")
	assert.Equal(f.T, "checkpoint 1", s.run("$C checkpoint 'from inside'"))
	trees = append(trees, f.Tree())
	s.run("echo two >>file", "echo two >two", "rm one")
	f.Subcommand("checkpoint", "from outside").Succeeds().Prints("checkpoint 2\n")
	trees = append(trees, f.Tree())
	s.run("echo three >>file", "mv two three")
	return s, trees
}

// inEachState runs a test on the session of threeTurns while it runs, after its end, and after a kill.
func inEachState(t *testing.T, test func(t *testing.T, f *Fixture, trees []Tree)) {
	t.Parallel()
	for name, end := range map[string]func(terminal){
		"running": func(terminal) {}, "ended": func(s terminal) { s.Wait() }, "killed": terminal.killSupervisor,
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			s, trees := threeTurns(f)
			end(s)
			test(t, f, trees)
		})
	}
}

func TestChangesListsThePartsOfASession(t *testing.T) {
	inEachState(t, func(t *testing.T, f *Fixture, _ []Tree) {
		listed := changes(f, "--checkpoints")
		assert.Regexp(t, `(?m)^ *0 .*1 added, 1 modified`, listed)
		assert.Regexp(t, `(?m)^ *1 .*1 added, 1 modified, 1 deleted`, listed)
		assert.Regexp(t, `(?m)^ *2 .*1 modified, 1 renamed`, listed)
		assert.Regexp(t, `(?m)^ *1 .*from inside`, listed)
		assert.Regexp(t, `(?m)^ *2 .*from outside`, listed)

		assert.Equal(t, "modified  file\nrenamed   two -> three\n", changes(f, "--last"))
		assert.Equal(t, "modified  file\ndeleted   one\nadded     three\n", changes(f, "--since", "1"))
		assert.Equal(t, "modified  file\nadded     three\n", changes(f, "--since", "0"))
		assert.Contains(t, changes(f, "--last", "--diff"), " two\n+three\n")
	})
}

func TestUndoLastGoesBackOnePartAtATime(t *testing.T) {
	inEachState(t, func(t *testing.T, f *Fixture, trees []Tree) {
		trees = append(trees, f.Tree())
		for n := 2; n >= 0; n-- {
			undo(f, "--last").Succeeds()
			f.Tree().MustEqual(f, trees[n], fmt.Sprint("back at checkpoint ", n))
		}
		undo(f, "--last").Succeeds().Prints("")
		for n := 1; n <= 3; n++ {
			undo(f, "--redo").Succeeds()
			f.Tree().MustEqual(f, trees[n], fmt.Sprint("after redo ", n))
		}
	})
}

func TestUndoSinceTakesBackAllAfterACheckpoint(t *testing.T) {
	inEachState(t, func(t *testing.T, f *Fixture, trees []Tree) {
		for n, want := range trees {
			undo(f, "--since", strconv.Itoa(n)).Succeeds()
			f.Tree().MustEqual(f, want, fmt.Sprint("back at checkpoint ", n))
			undo(f, "--redo").Succeeds()
		}
		undo(f, "--since", "1", "file").Succeeds()
		holds(f, "file=old,one", "three=two")
	})
}

func TestUndoRefusesARangeThatMakesNoSense(t *testing.T) {
	f := NewFixture(t)
	threeTurns(f)
	defer f.ExpectUnchanged(f.Project)()
	for _, args := range []string{"--since 3", "--since -1", "--since one", "--since 1 --last"} {
		for _, command := range []string{"undo ", "changes "} {
			assert.NotEmpty(t, f.Subcommand(strings.Fields(command+args)...).Exits(125).Stderr)
		}
	}
}

func TestUndoLastSkipsPartsThatChangedNothing(t *testing.T) {
	f := NewFixture(t)
	s, trees := threeTurns(f)
	s.run("$C checkpoint", "cat file", "$C checkpoint", "echo >brief; rm brief; : <>file", "$C checkpoint")
	undo(f, "--last").Succeeds()
	holds(f, "file=old,one,two", "two=two")
	assert.Equal(t, trees[2]["/file"], f.Tree()["/file"])
}

func TestSessionCarriesOnAfterAnUndo(t *testing.T) {
	f := NewFixture(t)
	s, trees := threeTurns(f)
	undo(f, "--last").Succeeds()
	s.run("echo again >>file", "echo again >>two")
	undo(f, "--last").Succeeds()
	f.Tree().MustEqual(f, trees[2], "after the second try was undone")

	undo(f).Succeeds()
	s.run("$C checkpoint", "echo last >>file", "echo last >one")
	assert.Contains(t, s.Wait().Succeeds().Stderr, "files: 1 added, 1 modified;")
	undo(f).Succeeds()
	f.Tree().MustEqual(f, trees[0], "after all was undone")
}

func TestUndoWorksWhileTheSessionIsStopped(t *testing.T) {
	f := NewFixture(t)
	s, trees := threeTurns(f)
	require.NoError(t, syscall.Kill(-s.PID(), syscall.SIGSTOP))
	assert.Equal(t, "modified  file\nrenamed   two -> three\n", changes(f, "--last"))
	undo(f, "--last").Succeeds()
	f.Tree().MustEqual(f, trees[2], "while the session is stopped")
	require.NoError(t, syscall.Kill(-s.PID(), syscall.SIGCONT))
	s.run("echo later >>file", "echo later >two")
	s.Wait().Succeeds()
	undo(f, "--since", "2").Succeeds()
	f.Tree().MustEqual(f, trees[2], "after the session went on")
}

func TestUndoOfOneTurnKeepsTheUsersEditBeforeIt(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "file")
	s := open(journalled(f))
	s.run("echo first >>file")
	asUser(f, "echo user >>file")
	s.run("$C checkpoint", "echo second >>file")
	refuses(f, "file", "outside")
	undo(f, "--last").Succeeds()
	holds(f, "file=old,first,user")
	refuses(f, "file", "outside", "--last")
}

func TestCheckpointSavesAFileThatIsOpenForWriting(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "log")
	s := open(journalled(f))
	s.run("exec 7>>log 8>new", "echo first >&7; echo first >&8", "$C checkpoint", "echo second >&7; echo second >&8")
	f.Subcommand("checkpoint").Succeeds()
	s.run("echo third >&7; echo third >&8")
	refuses(f, "log", "open", "--last")
	s.run("exec 7>&- 8>&-")
	undo(f, "--last").Succeeds()
	holds(f, "log=old,first,second", "new=first,second")
	undo(f, "--last").Succeeds()
	holds(f, "log=old,first", "new=first")
	undo(f, "--last").Succeeds()
	holds(f, "log=old")
}

func TestCheckpointIsMarkedFromEveryKindOfSession(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags      []string
		checkpoint string
	}{
		"live":     {[]string{Live}, "$C checkpoint"},
		"fast":     {[]string{Fast}, "$C checkpoint"},
		"project":  {[]string{"-P"}, "$C checkpoint"},
		"narrowed": {[]string{"--children=exec:full", "--children=fs:ro:" + BinDir}, "$C checkpoint"},
		"nested":   {nil, `$C -g fs:ro:. -g fs:ro:${C%/*} -- $C checkpoint`},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			s := open(journalled(f, c.flags...))
			assert.Equal(t, "checkpoint 1", s.run("echo first >file", c.checkpoint))
			s.run("echo second >file")
			f.Subcommand("checkpoint").Succeeds().Prints("checkpoint 2\n")
			undo(f, "--since", "1").Succeeds()
			holds(f, "file=first")
		})
	}
}

func TestCheckpointNeedsARunningSessionWithAJournal(t *testing.T) {
	f := NewFixture(t)
	inSession(f, "echo >file")
	assert.Contains(t, f.Subcommand("checkpoint").Exits(125).Stderr, "session")
	assert.Contains(t, f.Parent().Run(ContainPath, "checkpoint").Exits(125).Stderr, "journal")
}

func TestCheckpointsNameCannotDriveTheTerminal(t *testing.T) {
	f := NewFixture(t)
	s := open(journalled(f))
	s.run("echo >a", `$C checkpoint "$(printf 'esc\033[2J\nline')"`, "echo >b")
	s.Does(`$C checkpoint "$(seq -s ' ' 20000)"`)
	listed := changes(f, "--checkpoints")
	assert.Contains(t, listed, "esc")
	assert.NotContains(t, listed, "\033")
	assert.NotContains(t, listed, "\nline")
	assert.Less(t, len(listed), 2000)
}

func TestSessionCannotRemoveACheckpoint(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "file")
	s := open(journalled(f, RW(f.Home)))
	s.run("echo first >file", "$C checkpoint same", "echo second >file")
	for _, command := range []string{"undo", "undo --last", "undo --redo", "changes --checkpoints"} {
		assert.Contains(t, s.Does("$C %s", command), "inside a session")
	}
	s.Does("$C cache prune --days 0; $C cache clear; rm -rf ~/.local")
	assert.Equal(t, "checkpoint 2", s.run("$C checkpoint same"))
	undo(f, "--since", "1").Succeeds()
	holds(f, "file=first")
}

func TestCheckpointsOfASessionAreBoundedAndTheUsersAreNot(t *testing.T) {
	f := NewFixture(t)
	s := open(journalled(f).Unaudited().Slow())
	s.run("echo first >file", "$C checkpoint oldest", "echo second >file")
	assert.Equal(t, "checkpoint 1000", s.run("for n in $(seq 999); do $C checkpoint; done | tail -1"))
	assert.Regexp(t, `1,?000.*\nstatus 125$`, s.Does("$C checkpoint; echo status $?"))
	f.Subcommand("checkpoint").Succeeds().Prints("checkpoint 1001\n")
	s.run("echo third >file")
	assert.Contains(t, changes(f, "--checkpoints"), "oldest")
	undo(f, "--last").Succeeds()
	holds(f, "file=second")
	undo(f, "--since", "1").Succeeds()
	holds(f, "file=first")
}

func TestUndoLastGoesPastAPartThatHasNothingLeftToUndo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ user, rest string }{
		"put back by hand": {"rm -r dir; echo old >b; echo user >mine", "mine=user"},
		"a directory kept": {"echo user >dir/mine; " + ContainPath + " undo --last", "dir/mine=user"},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			writeFiles(f, "a", "b")
			s := open(journalled(f))
			s.run("echo 0 >a", "$C checkpoint", "echo 1 >a", "$C checkpoint", "mkdir dir", "echo 2 | tee b dir/new")
			asUser(f, c.user)
			assert.Contains(t, f.Subcommand("changes", "--last").Succeeds().Stderr, "since checkpoint 1")
			undo(f, "--last").Succeeds()
			holds(f, "a=0", "b=old", c.rest)
		})
	}
}

func TestEditThatOneUndoBroughtBackIsAConflictForTheNext(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ first, user, second string }{
		"in place":         {":", "echo user >new", "echo session >>new"},
		"by rename":        {":", "echo user >new", "sed -i s/user/x/ new"},
		"under a new name": {"mv new moved", "echo user >moved", "sed -i s/user/x/ moved"},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			s := open(journalled(f))
			s.run("echo session >new", "$C checkpoint", c.first)
			asUser(f, c.user)
			s.run(c.second)
			undo(f, "--last").Succeeds()
			holds(f, "new=user")
			second := undo(f, "--last")
			assert.Equal(t, 1, second.Status)
			assert.Contains(t, second.Stdout, "conflict  new")
			holds(f, "new=user")
		})
	}
}

func TestUndoLeavesNothingOfTheLaterPartsThatCancelledOut(t *testing.T) {
	f := NewFixture(t)
	writeFiles(f, "a", "b")
	s := open(journalled(f))
	s.run("mkdir dir; mv a dir; echo session >b", "$C checkpoint", "mv dir/a .; rmdir dir; echo old >b; echo >c")
	undo(f).Succeeds()
	s.run("echo session | tee a b d")
	undo(f, "--last").Succeeds()
	holds(f, "a=old", "b=old")
	assert.False(t, exists(f.Path("dir")))
}
