package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const journalled = "--journal"

// A tree is all that undo must put back: each path's bytes, mode, owner, time, attributes, target, and the first name of its file.
type tree map[string]string

func (f *fixture) tree() tree {
	f.t.Helper()
	state, firstNames := tree{}, map[uint64]string{}
	require.NoError(f.t, filepath.WalkDir(f.project, func(path string, entry fs.DirEntry, err error) error {
		var st unix.Stat_t
		if err != nil || unix.Lstat(path, &st) != nil {
			return err
		}
		name := strings.TrimPrefix(path, f.project)
		target, _ := os.Readlink(path)
		state[name] = fmt.Sprintf("%o %d:%d %d %q %q", st.Mode, st.Uid, st.Gid, st.Mtim.Nano(), target, attributesOf(path))
		if entry.Type().IsRegular() {
			if firstNames[st.Ino] == "" {
				firstNames[st.Ino] = name
			}
			state[name] += fmt.Sprintf(" %d %.8x is %q", st.Size, f.digest(path), firstNames[st.Ino])
		}
		return nil
	}))
	return state
}

func (f *fixture) digest(path string) []byte {
	file, err := os.Open(path)
	require.NoError(f.t, err)
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	require.NoError(f.t, err)
	return hash.Sum(nil)
}

func attributesOf(path string) (all []string) {
	buffer := make([]byte, 4096)
	size, _ := unix.Llistxattr(path, buffer)
	for name := range strings.FieldsFuncSeq(string(buffer[:max(size, 0)]), func(c rune) bool { return c == 0 }) {
		size, _ = unix.Lgetxattr(path, name, buffer)
		all = append(all, name+"="+string(buffer[:max(size, 0)]))
	}
	slices.Sort(all)
	return all
}

// is reports only the paths that differ.
func (got tree) is(f *fixture, want tree, when string) {
	f.t.Helper()
	var differences []string
	for _, one := range []tree{got, want} {
		for name := range one {
			if got[name] != want[name] {
				differences = append(differences, fmt.Sprintf("%q\n  want %s\n  got  %s", name, want[name], got[name]))
			}
		}
	}
	slices.Sort(differences)
	require.Zero(f.t, len(differences), "%s:\n%s", when, strings.Join(slices.Compact(differences), "\n"))
}

// undoes checks that what a session does is undone, redone and undone again. The runner has the environment of those commands.
func (r runner) undoes(session func()) {
	f := r.f
	f.t.Helper()
	before := f.tree()
	session()
	after := f.tree()
	require.NotEqual(f.t, before, after, "the session changed nothing")
	r.run(containPath, "undo").succeeds()
	f.tree().is(f, before, "after undo")
	assert.Empty(f.t, r.run(containPath, "changes", "--all").succeeds().stdout)
	r.run(containPath, "undo", "--redo").succeeds()
	f.tree().is(f, after, "after redo")
	r.run(containPath, "undo").succeeds()
	f.tree().is(f, before, "after the second undo")
}

func (f *fixture) changes(args ...string) string {
	f.t.Helper()
	return f.subcommand(append([]string{"changes"}, args...)...).succeeds().stdout
}

// journals returns the directories of those that the fixture's user has, the oldest first.
func (f *fixture) journals() []string {
	dirs, err := filepath.Glob(f.home + "/.local/state/contain/journals/*/2*")
	require.NoError(f.t, err)
	return dirs
}
