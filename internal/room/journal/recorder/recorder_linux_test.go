package recorder_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/recorder"
	"github.com/contain/contain/internal/room/journal/undo"
	"github.com/contain/contain/internal/test/journaltest"
)

// large is a size that is copied in the background.
const large = 2 << 20

type describer = func(*recorder.Change) error

func writing(s *journaltest.Session, name string) describer {
	return func(c *recorder.Change) error { return c.Write(s.Path(name), false) }
}

func removing(s *journaltest.Session, name string) describer {
	return func(c *recorder.Change) error { return c.Remove(s.Path(name), true) }
}

func nothing() error { return nil }

func TestLinesOfASmallSession(t *testing.T) {
	defer unix.Umask(unix.Umask(0o022))
	s := journaltest.Start(t, "a=old b=old")
	s.Run("write a new; rm b; checkpoint two; write c new; mv c d")
	s.End()
	log := strings.ReplaceAll(logOf(t, s), s.Root, "/p")
	for _, varying := range [][2]string{
		{`,"(uid|gid|gen)":\d+`, ""}, {`("mode":16\d+.*?),"links":\d+`, "$1"}, {`"(.time|ino)":\d+`, `"$1":N`},
		{`"(session|started|time)":"[^"]+"`, `"$1":S`}, {`("sum":".{8})[^"]+`, "$1"},
	} {
		log = regexp.MustCompile(varying[0]).ReplaceAllString(log, varying[1])
	}
	want, err := os.ReadFile("testdata/small.log")
	require.NoError(t, err)
	assert.Equal(t, string(want), log)
}

func TestSessionThatComesToNothingLeavesNothing(t *testing.T) {
	for _, script := range []string{
		"write a old", "write a new; write a old", "write b new; rm b", "mv a b; mv b a", "checkpoint",
	} {
		s := journaltest.Start(t, "a=old")
		s.Run(script)
		assert.Nil(t, s.End(), script)
		assert.NoDirExists(t, s.Dir, script)
		assert.Empty(t, s.Store.Sizes(), script)
	}
}

func TestEmptySessionSparesTheCopyThatAnotherHasComeToNeed(t *testing.T) {
	idle := journaltest.Start(t, "a=old")
	busy := journaltest.StartIn(t, idle.Root, idle.Store)
	idle.Run("write a old")
	busy.Run("write a new")
	require.Nil(t, idle.End())
	busy.Run("undo 0")
	assert.Equal(t, "a=old", journaltest.Tree(t, busy.Root))
}

func TestFailedCallLeavesNoTrace(t *testing.T) {
	s := journaltest.Start(t, "a=old")
	require.ErrorIs(t, s.Do(removing(s, "a"), func() error { return unix.EPERM }), unix.EPERM)
	assert.NotContains(t, logOf(t, s), `"op"`)
	assert.Empty(t, s.Store.Sizes(), "the store must not keep a link to a file that lives on")
}

func TestLargeFileIsCopiedWhileOtherChangesGoOn(t *testing.T) {
	tree := "big=" + strings.Repeat("x", large)
	s := journaltest.Start(t, tree)
	_, err := s.Record(writing(s, "big"))
	var later recorder.Later
	require.ErrorAs(t, err, &later)
	s.Run("write small new")
	<-later.Ready
	s.Run("write big new; undo 0")
	assert.True(t, tree == journaltest.Tree(t, s.Root))
}

func TestLargeFileIsSavedAsItIsWhenTheChangeIsMade(t *testing.T) {
	s := journaltest.Start(t, "big="+strings.Repeat("x", large))
	_, err := s.Record(writing(s, "big"))
	var later recorder.Later
	require.ErrorAs(t, err, &later)
	<-later.Ready
	edited := strings.Repeat("y", large)
	s.Run("edit big " + edited + "; write big new; undo 0")
	assert.True(t, "big="+edited == journaltest.Tree(t, s.Root))
}

func TestChangeWaitsWhileAnotherWriterHasTheTurn(t *testing.T) {
	s := journaltest.Start(t, "a=old")
	s.Run("checkpoint")
	log, err := journaltest.Outline(t, s.Dir).OpenLog(0)
	require.NoError(t, err)
	_, err = s.Record(writing(s, "a"))
	log.Close()
	require.ErrorAs(t, err, new(recorder.Later))
	s.Run("write a new")
	assert.Equal(t, "modified a", journaltest.Changes(t, journaltest.Outline(t, s.Dir), 0))
}

func TestLimitRefusesOnlyWhatDoesNotFit(t *testing.T) {
	s := journaltest.Start(t, "a=old big="+strings.Repeat("x", large)+" medium="+strings.Repeat("x", 200<<10))
	s.Limit = 100 << 10
	for _, name := range []string{"big", "medium"} {
		assert.ErrorIs(t, s.Do(writing(s, name), nothing), unix.EDQUOT, name)
		assert.ErrorIs(t, s.Do(removing(s, name), nothing), unix.EDQUOT, name)
	}
	assert.Empty(t, s.Store.Sizes())
	s.Run("write a new; mv big moved")

	var err error
	for tries := 0; err == nil && tries < 1000; tries++ {
		err = s.Do(writing(s, "a"), nothing)
	}
	assert.ErrorIs(t, err, recorder.ErrFull, "the log counts too")
}

func TestCopiesThatAreMadeAtOnceShareTheLimit(t *testing.T) {
	s := journaltest.Start(t, "d/")
	for _, name := range strings.Fields("a b c d e") {
		s.Run("edit d/" + name + " " + strings.Repeat(name, large))
	}
	s.Limit = large * 5 / 2
	away := recorder.Path{Name: "/elsewhere", IsUnseen: true}
	moveOut := func(c *recorder.Change) error { return c.Move(s.Path("d"), away, unix.S_IFDIR) }
	require.ErrorIs(t, s.Do(moveOut, nothing), recorder.ErrFull)
	assert.LessOrEqual(t, len(s.Store.Sizes()), 2)
	s.Run("write small new")
}

func TestNoCopyOutlivesTheSession(t *testing.T) {
	s := journaltest.Start(t, "big="+strings.Repeat("x", large))
	_, err := s.Record(writing(s, "big"))
	var later recorder.Later
	require.ErrorAs(t, err, &later)
	s.End()
	select {
	case <-later.Ready:
	default:
		t.Error("the copy is still being made")
	}
}

// A terabyte is more than the test could read before its timeout.
func TestHolesOfALargeFileAreNotCompared(t *testing.T) {
	s := journaltest.Start(t, "image="+strings.Repeat("x", large))
	require.NoError(t, os.Truncate(s.Path("image").Name, 1<<40))
	require.NoError(t, s.Do(writing(s, "image"), func() error { return os.Truncate(s.Path("image").Name, 1<<40) }))
	assert.Nil(t, s.End())
}

func TestCheckpointsAtTheBoundAreRefusedAndPushOutNone(t *testing.T) {
	s := journaltest.Start(t, "")
	_, err := s.Checkpoint(strings.Repeat("x", recorder.MaxNameSize+1), true)
	require.ErrorContains(t, err, "bytes at most")
	for _, isFromInside := range []bool{true, false} {
		for range recorder.MaxCheckpoints {
			_, err := s.Checkpoint("", isFromInside)
			require.NoError(t, err)
		}
		_, err := s.Checkpoint("", isFromInside)
		require.ErrorContains(t, err, "can make no more")
	}
	assert.Len(t, journaltest.Outline(t, s.Dir).Checkpoints(), 1+2*recorder.MaxCheckpoints)
}

// killedDuring returns a journal as a SIGKILL would leave it, just before or just after a logged change is made. The
// session's own recorder gets no further until the test ends.
func killedDuring(t *testing.T, s *journaltest.Session, describe describer, act func() error) string {
	finish, err := s.Record(describe)
	require.NoError(t, err)
	t.Cleanup(func() { finish(false) })
	require.NoError(t, act())
	require.NoError(t, os.CopyFS(s.Dir+"-killed", os.DirFS(s.Dir)))
	return s.Dir + "-killed"
}

func TestRecoveryAfterAKillBetweenLoggingAndFinishing(t *testing.T) {
	const tree = "a=A b=B first=old"
	type path = recorder.Path
	for name, c := range map[string]struct {
		describe func(c *recorder.Change, a, b, free path) error
		act      func(a, b, free string) error
		want     string
	}{
		"remove": {
			func(c *recorder.Change, a, _, _ path) error { return c.Remove(a, true) },
			func(a, _, _ string) error { return os.Remove(a) }, "deleted a, ",
		},
		"replace": {
			func(c *recorder.Change, a, b, _ path) error { return c.Move(a, b, unix.S_IFREG) },
			func(a, b, _ string) error { return os.Rename(a, b) }, "deleted a, modified b, ",
		},
		"link": {
			func(c *recorder.Change, a, _, free path) error { return c.Link(a, free, unix.S_IFREG) },
			func(a, _, free string) error { return os.Link(a, free) }, "added c, ",
		},
		"make": {
			func(c *recorder.Change, _, _, free path) error { return c.Make(free, unix.S_IFREG, true) },
			func(_, _, free string) error { return os.WriteFile(free, nil, 0o644) }, "added c, ",
		},
		"write": {
			func(c *recorder.Change, a, _, _ path) error { return c.Write(a, true) },
			func(a, _, _ string) error { return os.Truncate(a, 0) }, "modified a, ",
		},
	} {
		for when, want := range map[string]string{"before": "", "after": c.want} {
			t.Run(when+" "+name, func(t *testing.T) {
				s := journaltest.Start(t, tree)
				s.Run("write first new")
				a, b, free := s.Path("a"), s.Path("b"), s.Path("c")
				act := nothing
				if when == "after" {
					act = func() error { return c.act(a.Name, b.Name, free.Name) }
				}
				describe := func(change *recorder.Change) error { return c.describe(change, a, b, free) }
				dir := killedDuring(t, s, describe, act)
				o := journaltest.Outline(t, dir)
				assert.True(t, o.Ending.IsLate)
				assert.Equal(t, want+"modified first", journaltest.Changes(t, o, 0))
				assert.Empty(t, journaltest.Undo(t, dir, undo.Options{}))
				assert.Equal(t, tree, journaltest.Tree(t, s.Root))
				for _, p := range []path{a, b} {
					now, _ := disk.Look(p.Name)
					assert.EqualValues(t, 1, now.Links, "the store has kept a link to %s", p.Name)
				}
			})
		}
	}
}

func TestEditAfterAKillIsNotTheSessions(t *testing.T) {
	s := journaltest.Start(t, "a=old")
	dir := killedDuring(t, s, writing(s, "a"), func() error { return os.Truncate(s.Path("a").Name, 0) })
	longAgo := unix.NsecToTimeval(1e18)
	require.NoError(t, unix.Utimes(dir+"/log", []unix.Timeval{longAgo, longAgo}))
	s.Run("edit a user")
	assert.Equal(t, []string{"a"}, journaltest.Undo(t, dir, undo.Options{}))
	assert.True(t, (&format.Journal{Dir: dir}).IsSealed())
}
