// Package journaltest drives a recorder as a supervisor would, for the unit tests of the journal and of undo.
package journaltest

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/room/journal/recorder"
	"github.com/contain/contain/internal/room/journal/store"
	"github.com/contain/contain/internal/room/journal/undo"
)

// Session is a running session. Its methods take paths that are relative to Root, and fail the test on any error.
type Session struct {
	*recorder.Recorder
	// Root is the project, and Dir is the journal's directory.
	Root, Dir string
	Store     store.Store
	t         *testing.T
}

// Project makes a tree that is given as Tree returns it, and returns its canonical path.
func Project(t *testing.T, tree string) string {
	root := resolve.Canonical(t.TempDir())
	for entry := range strings.FieldsSeq(tree) {
		name, text, isFile := strings.Cut(entry, "=")
		require.NoError(t, os.MkdirAll(filepath.Dir(root+"/"+name), 0o755))
		if isFile {
			require.NoError(t, os.WriteFile(root+"/"+name, []byte(text), 0o644))
		}
	}
	return root
}

// Tree describes all beneath a directory, as in "a=text d/ d/b=text".
func Tree(t *testing.T, root string) string {
	var entries []string
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		} else if entry.IsDir() {
			entries = append(entries, name+"/")
			return nil
		}
		text, err := os.ReadFile(root + "/" + name)
		entries = append(entries, name+"="+string(text))
		return err
	}))
	return strings.Join(entries, " ")
}

// NewStore returns an empty store, two levels down as in a state directory.
func NewStore(t *testing.T) store.Store {
	dir := resolve.Canonical(t.TempDir()) + "/journals/project"
	require.NoError(t, os.MkdirAll(dir, 0o700))
	return store.Store(dir)
}

// Start begins a session in a new project with a tree.
func Start(t *testing.T, tree string) *Session { return StartIn(t, Project(t, tree), NewStore(t)) }

// StartIn begins a session, which is sealed with the test at the latest.
func StartIn(t *testing.T, root string, in store.Store) *Session {
	h := format.Header{Session: rand.Text(), Project: disk.Name(root), Started: time.Now().UTC()}
	h.Roots = []disk.Name{h.Project}
	dir := filepath.Join(string(in), format.DirName(&h))
	s := &Session{recorder.ForSession(dir, h), root, dir, in, t}
	t.Cleanup(func() { s.End() })
	return s
}

// End seals the journal, and returns the session's history or nil.
func (s *Session) End() *history.History {
	h, err := s.Seal()
	require.NoError(s.t, err)
	return h
}

func (s *Session) Path(name string) recorder.Path { return recorder.Path{Name: s.Root + "/" + name} }

// Open opens a file for appending, and makes it if there is none. The file is closed with the test at the latest.
func (s *Session) Open(name string) (file *os.File) {
	p := s.Path(name)
	require.NoError(s.t, s.Do(func(c *recorder.Change) error { return c.Write(p, true) }, func() (err error) {
		file, err = os.OpenFile(p.Name, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o644)
		return err
	}))
	s.t.Cleanup(func() { file.Close() })
	return file
}

// Run carries out commands that are separated by semicolons. The session's are "write A TEXT", "rm A", "mkdir A",
// "mv A B", "ln A B" and "checkpoint". The user's are "edit A TEXT", "undo N" to a checkpoint, "force N" and "redo".
func (s *Session) Run(script string) {
	s.t.Helper()
	for command := range strings.SplitSeq(script, ";") {
		words := append(strings.Fields(command), "", "")
		require.NoError(s.t, s.run(words[0], words[1], words[2]), "%s, in: %s", command, script)
	}
}

func (s *Session) run(verb, first, second string) (err error) {
	type change = *recorder.Change
	a, b := s.Path(first), s.Path(second)
	was, _ := disk.Look(a.Name)
	write := func() error { return os.WriteFile(a.Name, []byte(second), 0o644) }
	switch verb {
	case "write":
		return s.Do(func(c change) error { return c.Write(a, false) }, write)
	case "rm":
		remove := func() error { return os.Remove(a.Name) }
		return s.Do(func(c change) error { return c.Remove(a, was.IsFile()) }, remove)
	case "mkdir":
		mkdir := func() error { return os.Mkdir(a.Name, 0o755) }
		return s.Do(func(c change) error { return c.Make(a, unix.S_IFDIR, false) }, mkdir)
	case "mv":
		rename := func() error { return os.Rename(a.Name, b.Name) }
		return s.Do(func(c change) error { return c.Move(a, b, was.Kind()) }, rename)
	case "ln":
		link := func() error { return os.Link(a.Name, b.Name) }
		return s.Do(func(c change) error { return c.Link(a, b, was.Kind()) }, link)
	case "checkpoint":
		_, err = s.Checkpoint(first, true)
	case "edit":
		err = write()
	case "undo", "force", "redo":
		options := undo.Options{IsRedo: verb == "redo", Force: verb == "force"}
		options.Since, _ = strconv.Atoi(first)
		s.Settle()
		require.Empty(s.t, Undo(s.t, s.Dir, options), "%s %s", verb, first)
	default:
		require.Fail(s.t, "there is no command "+verb)
	}
	return err
}

// Undo undoes the journal in a directory, and returns the last names of the paths that are in conflict.
func Undo(t *testing.T, dir string, options undo.Options) (conflicts []string) {
	t.Helper()
	j, err := format.Open(dir)
	require.NoError(t, err)
	result, err := undo.Run(t.Context(), j, options)
	require.NoError(t, err)
	for _, o := range result.Outcomes {
		if o.Trouble != nil && o.Trouble.IsConflict {
			conflicts = append(conflicts, filepath.Base(o.Path))
		}
	}
	slices.Sort(conflicts)
	return conflicts
}

// Outline reads the journal in a directory, once it is up to date.
func Outline(t *testing.T, dir string) *format.Outline {
	t.Helper()
	j, err := format.Open(dir)
	require.NoError(t, err)
	o, err := undo.Read(j)
	require.NoError(t, err)
	return o
}

// Changes words what has changed since a checkpoint, as in "modified a, renamed b c".
func Changes(t *testing.T, o *format.Outline, checkpoint int) string {
	t.Helper()
	h, err := history.Since(o, checkpoint)
	require.NoError(t, err)
	var all []string
	for _, c := range h.Changes() {
		if c.Effect == history.Renamed {
			all = append(all, "renamed "+c.From.OldPath()+" "+c.Path())
		} else {
			all = append(all, string(c.Effect)+" "+c.Path())
		}
	}
	return strings.ReplaceAll(strings.Join(all, ", "), string(o.Project)+"/", "")
}
