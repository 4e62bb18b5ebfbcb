package recorder_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/room/journal/recorder"
	"github.com/contain/contain/internal/room/journal/undo"
	"github.com/contain/contain/internal/test/journaltest"
)

func add(t *testing.T, file *os.File, text string) {
	_, err := file.WriteString(text)
	require.NoError(t, err)
}

// unnoticed calls act while the recorder is busy, so that the recorder reads all of its events afterwards.
func unnoticed(t *testing.T, s *journaltest.Session, act func()) {
	require.NoError(t, s.Do(func(*recorder.Change) error { return nil }, func() error { act(); return nil }))
}

func logOf(t *testing.T, s *journaltest.Session) string {
	log, err := os.ReadFile(s.Dir + "/log")
	require.NoError(t, err)
	return string(log)
}

func TestWriteAfterTheLastCloseIsSomeoneElses(t *testing.T) {
	s := journaltest.Start(t, "a=old")
	file := s.Open("a")
	unnoticed(t, s, func() {
		add(t, file, "+session")
		file.Close()
		s.Run("edit a user")
	})
	s.End()
	assert.Equal(t, []string{"a"}, journaltest.Undo(t, s.Dir, undo.Options{}))
	assert.Equal(t, "a=user", journaltest.Tree(t, s.Root))
	s.Run("force 0")
	assert.Equal(t, "a=old", journaltest.Tree(t, s.Root))
	s.Run("redo")
	assert.Equal(t, "a=user", journaltest.Tree(t, s.Root))
}

func TestFileIsTheSessionsUntilItsLastClose(t *testing.T) {
	for name, between := range map[string]func(*journaltest.Session){
		"another descriptor closes": func(s *journaltest.Session) { s.Open("d/a").Close() },
		"it is renamed":             func(s *journaltest.Session) { s.Run("mv d/a b") },
		"it replaces a file":        func(s *journaltest.Session) { s.Run("mv d/a other") },
		"its directory is renamed":  func(s *journaltest.Session) { s.Run("mv d e") },
		"only a new link is left":   func(s *journaltest.Session) { s.Run("ln d/a b; rm d/a") },
		"it is removed":             func(s *journaltest.Session) { s.Run("rm d/a") },
	} {
		t.Run(name, func(t *testing.T) {
			const tree = "d/ d/a=old other=other"
			s := journaltest.Start(t, tree)
			file := s.Open("d/a")
			add(t, file, "+1")
			between(s)
			s.Settle()
			add(t, file, "+2")
			file.Close()
			s.Run("undo 0")
			assert.Equal(t, tree, journaltest.Tree(t, s.Root))
		})
	}
}

func TestCloseIsNoticedWithOrWithoutAWatch(t *testing.T) {
	for _, hasWatches := range []bool{true, false} {
		s := journaltest.Start(t, "a=old")
		if !hasWatches {
			fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
			require.NoError(t, err)
			s.DenyWatches(fd)
		}
		file := s.Open("a")
		s.Settle()
		require.NotContains(t, logOf(t, s), `"left"`)
		add(t, file, "+session")
		file.Close()
		isNoted := func() bool { return strings.Contains(logOf(t, s), `"left"`) }
		require.Eventually(t, isNoted, 30*time.Second, time.Millisecond)
		s.Run("edit a user")
		assert.Equal(t, []string{"a"}, journaltest.Undo(t, s.Dir, undo.Options{}))
	}
}

func TestFileThatIsOpenAtACheckpointIsSavedAgain(t *testing.T) {
	s := journaltest.Start(t, "a=old")
	file := s.Open("a")
	add(t, file, "+1")
	s.Run("checkpoint")
	add(t, file, "+2")
	assert.Equal(t, []string{"a"}, journaltest.Undo(t, s.Dir, undo.Options{}), "the file is open")
	file.Close()
	s.Run("undo 1")
	assert.Equal(t, "a=old+1", journaltest.Tree(t, s.Root))
	s.Run("undo 0")
	assert.Equal(t, "a=old", journaltest.Tree(t, s.Root))
}

// A write to a page that is dirty already sends no event, and gives the file no new time.
func TestWriteThroughAMappingAfterACheckpointIsUndone(t *testing.T) {
	s := journaltest.Start(t, "a="+strings.Repeat("0", large))
	file := s.Open("a")
	memory, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	require.NoError(t, err)
	memory[0] = '1'
	s.Run("checkpoint")
	memory[0] = '2'
	require.NoError(t, unix.Munmap(memory))
	file.Close()
	s.Run("undo 1")
	assert.Equal(t, "a=10", journaltest.Tree(t, s.Root)[:4])
}

func TestOpenFileThatTheUserRenamesKeepsItsOriginal(t *testing.T) {
	s := journaltest.Start(t, "a=old")
	file := s.Open("a")
	add(t, file, "+session")
	require.NoError(t, os.Rename(file.Name(), s.Root+"/b"))
	file.Close()
	require.NotNil(t, s.End())
	s.Run("force 0")
	assert.Equal(t, "a=old b=old+session", journaltest.Tree(t, s.Root))
}

func TestOpenFileIsStillFollowedOnceAnUndoHasRenamedIt(t *testing.T) {
	s := journaltest.Start(t, "a=0")
	file := s.Open("a")
	s.Run("mv a b; force 0; checkpoint")
	add(t, file, "1")
	file.Close()
	s.Run("undo 1")
	assert.Equal(t, "a=0", journaltest.Tree(t, s.Root))
}

func TestFirstRequestToSettleAfterAnUndoIsCarriedOut(t *testing.T) {
	s := journaltest.Start(t, "a=0 b=0")
	add(t, s.Open("a"), "1")
	s.Run("write b 1")
	require.Empty(t, journaltest.Undo(t, s.Dir, undo.Options{Paths: []string{s.Root + "/b"}}))
	require.NoError(t, os.Remove(s.Root+"/a"))
	s.Settle()
	assert.Equal(t, []string{"a"}, journaltest.Undo(t, s.Dir, undo.Options{}))
}
