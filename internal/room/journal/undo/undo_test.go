package undo

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal"
)

// session changes a project, and tells a recorder before each change, as the supervisor does.
type session struct {
	t        *testing.T
	top      string
	recorder *journal.Recorder
}

func newSession(t *testing.T) *session {
	s := &session{t: t, top: resolve.Canonical(t.TempDir())}
	s.must(os.MkdirAll(s.at("dir/sub"), 0o755))
	for _, name := range []string{"a", "b", "linked", "dir/sub/c"} {
		s.must(os.WriteFile(s.at(name), []byte("old "+name), 0o644))
		s.must(os.Chtimes(s.at(name), time.Time{}, time.Unix(1e9, 0)))
	}
	s.must(os.Link(s.at("linked"), s.at("dir/twin")))
	s.must(os.Symlink("a", s.at("symlink")))
	s.must(unix.Mkfifo(s.at("fifo"), 0o640))
	header := journal.Header{Project: journal.Name(s.top), Started: time.Now()}
	header.Roots = []journal.Name{header.Project}
	var err error
	s.recorder, err = journal.Create(resolve.Canonical(t.TempDir())+"/journal", header)
	s.must(err)
	t.Cleanup(s.recorder.Abandon)
	return s
}

func (s *session) at(name string) string { return s.top + "/" + name }

func (s *session) must(err error) {
	s.t.Helper()
	require.NoError(s.t, err)
}

func (s *session) touch(name string) resolve.ID {
	st, _ := resolve.Lstat(s.at(name))
	s.must(s.recorder.NoteName(s.at(name)))
	s.must(s.recorder.Touch(st.ID))
	return st.ID
}

func (s *session) write(name string) {
	s.must(s.recorder.Keep(s.touch(name), func() (*os.File, error) { return journal.OpenFile(s.at(name)) }))
	s.must(os.WriteFile(s.at(name), []byte("written to "+name), 0o644))
}

func (s *session) chmod(name string, mode fs.FileMode) {
	s.touch(name)
	s.must(os.Chmod(s.at(name), mode))
}

func (s *session) mkdir(name string) {
	s.touch(name)
	s.must(os.Mkdir(s.at(name), 0o750))
}

func (s *session) symlink(target, name string) {
	s.touch(name)
	s.must(os.Symlink(target, s.at(name)))
}

func (s *session) release(name string, call func() error) {
	done, err := s.recorder.Release(s.at(name))
	s.must(err)
	s.must(call())
	if done != nil {
		done()
	}
}

func (s *session) remove(names ...string) {
	for _, name := range names {
		s.release(name, func() error { return os.Remove(s.at(name)) })
	}
}

func (s *session) rename(from, to string) {
	s.must(s.recorder.Move(s.at(from), s.at(to), true))
	s.release(to, func() error { return os.Rename(s.at(from), s.at(to)) })
}

// end seals the journal, and opens it again.
func (s *session) end() *journal.Journal {
	s.must(s.recorder.Seal(false, nil))
	j, err := journal.Open(s.recorder.Dir)
	s.must(err)
	return j
}

// snapshot describes each path of the project.
func (s *session) snapshot() map[string]string {
	all := map[string]string{}
	s.must(filepath.WalkDir(s.top, func(name string, _ fs.DirEntry, err error) error {
		state, _ := journal.Look(name)
		text := fmt.Sprintf("%o %s", state.Mode, state.Target)
		if state.IsFile() {
			contents, _ := os.ReadFile(name)
			text += fmt.Sprintf("%q, %d links, time %d", contents, state.Links, state.Modified)
		}
		all[strings.TrimPrefix(name, s.top+"/")] = text
		return err
	}))
	return all
}

// refusals returns the paths that an undo or redo left alone, with the reasons.
func (s *session) refusals(result Result, err error) map[string]error {
	s.must(err)
	all := map[string]error{}
	for _, o := range result.Outcomes {
		if o.Err != nil {
			all[strings.TrimPrefix(o.Path, s.top+"/")] = o.Err
		}
	}
	return all
}

func TestEachKindOfChangeIsUndoneAndRedone(t *testing.T) {
	for name, change := range map[string]func(*session){
		"write":                func(s *session) { s.write("a") },
		"create":               func(s *session) { s.mkdir("new"); s.write("new/\xff\n") },
		"delete":               func(s *session) { s.remove("a", "symlink", "fifo") },
		"delete a tree":        func(s *session) { s.remove("dir/sub/c", "dir/sub") },
		"mode":                 func(s *session) { s.chmod("a", 0o700); s.chmod("dir", 0o700) },
		"rename":               func(s *session) { s.rename("a", "new") },
		"rename over a file":   func(s *session) { s.rename("a", "b") },
		"rename a tree":        func(s *session) { s.rename("dir/sub", "new") },
		"rename and write":     func(s *session) { s.rename("a", "new"); s.write("new") },
		"swap":                 func(s *session) { s.rename("a", "x"); s.rename("b", "a"); s.rename("x", "b") },
		"retarget a symlink":   func(s *session) { s.remove("symlink"); s.symlink("b", "symlink") },
		"file to directory":    func(s *session) { s.remove("a"); s.mkdir("a"); s.write("a/new") },
		"directory to symlink": func(s *session) { s.remove("dir/sub/c", "dir/sub"); s.symlink("..", "dir/sub") },
		"write a hard link":    func(s *session) { s.write("linked") },
		"delete a hard link":   func(s *session) { s.remove("dir/twin") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSession(t)
			before := s.snapshot()
			change(s)
			j, after := s.end(), s.snapshot()
			require.NotEqual(t, before, after)

			assert.Empty(t, s.refusals(Undo(j, Options{DryRun: true})))
			require.Equal(t, after, s.snapshot())
			assert.Empty(t, s.refusals(Undo(j, Options{})))
			require.Equal(t, before, s.snapshot())
			assert.Empty(t, s.refusals(Redo(j, Options{})))
			require.Equal(t, after, s.snapshot())
			_, err := Redo(j, Options{})
			require.ErrorIs(t, err, errNoUndo)
			assert.Empty(t, s.refusals(Undo(j, Options{})))
			require.Equal(t, before, s.snapshot())
		})
	}
}

func TestLaterChangeIsKeptUnlessForced(t *testing.T) {
	s := newSession(t)
	before := s.snapshot()
	s.write("a")
	s.write("b")
	j := s.end()
	s.must(os.WriteFile(s.at("a"), []byte("the user's"), 0o644))
	users := s.snapshot()["a"]

	assert.Equal(t, map[string]error{"a": ErrChanged}, s.refusals(Undo(j, Options{})))
	assert.Equal(t, users, s.snapshot()["a"])
	assert.Equal(t, before["b"], s.snapshot()["b"])
	assert.Empty(t, s.refusals(Undo(j, Options{Force: true})))
	assert.Equal(t, before, s.snapshot())
	assert.Empty(t, s.refusals(Redo(j, Options{})))
	assert.Equal(t, users, s.snapshot()["a"])
}

func TestNewDirectoryStaysIfTheUserHasAddedToIt(t *testing.T) {
	s := newSession(t)
	s.mkdir("new")
	j := s.end()
	s.must(os.WriteFile(s.at("new/mine"), nil, 0o644))
	assert.Equal(t, map[string]error{"new": errNotEmpty}, s.refusals(Undo(j, Options{Force: true})))
	assert.FileExists(t, s.at("new/mine"))
}

func TestPathsSelectWhatIsRestored(t *testing.T) {
	s := newSession(t)
	want := s.snapshot()
	s.rename("a", "new")
	s.write("b")
	s.remove("dir/sub/c", "dir/sub")
	want["b"] = s.snapshot()["b"]
	assert.Empty(t, s.refusals(Undo(s.end(), Options{Paths: []string{s.at("new"), s.at("dir/sub/c")}})))
	assert.Equal(t, want, s.snapshot())
}

func TestDirectoryWithoutRightsIsRestored(t *testing.T) {
	s := newSession(t)
	before := s.snapshot()
	s.write("dir/sub/c")
	s.chmod("dir/sub", 0o500)
	s.chmod("dir", 0o500)
	assert.Empty(t, s.refusals(Undo(s.end(), Options{})))
	assert.Equal(t, before, s.snapshot())
}

func TestUndoFollowsNoSymlink(t *testing.T) {
	s, elsewhere := newSession(t), t.TempDir()
	s.remove("dir/sub/c")
	j := s.end()
	s.must(os.Remove(s.at("dir/sub")))
	s.must(os.Symlink(elsewhere, s.at("dir/sub")))
	assert.Contains(t, s.refusals(Undo(j, Options{})), "dir/sub/c")
	assert.NoFileExists(t, elsewhere+"/c")
}

func TestKilledSessionIsUndoneOnceItHasEnded(t *testing.T) {
	s := newSession(t)
	before := s.snapshot()
	s.write("a")
	s.remove("b")
	_, err := Undo(&s.recorder.Journal, Options{})
	require.ErrorIs(t, err, journal.ErrInUse)

	s.recorder.Abandon()
	result, err := Undo(&s.recorder.Journal, Options{})
	assert.Empty(t, s.refusals(result, err))
	assert.True(t, result.IsLate)
	assert.Equal(t, before, s.snapshot())
}

func TestDamagedJournalChangesNothing(t *testing.T) {
	s := newSession(t)
	s.write("a")
	j, after := s.end(), s.snapshot()
	s.must(os.Truncate(j.Dir+"/end", 0))
	_, err := Undo(j, Options{})
	require.ErrorContains(t, err, "cut short")
	assert.Equal(t, after, s.snapshot())
}

func TestLostContentsAreReported(t *testing.T) {
	s := newSession(t)
	s.write("a")
	j := s.end()
	s.must(os.RemoveAll(j.Dir + "/files"))
	assert.Equal(t, map[string]error{"a": errGone}, s.refusals(Undo(j, Options{})))
}
