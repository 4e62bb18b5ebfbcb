package harness

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const Journal = "--journal"

// A Tree maps each path to all that undo must restore: its bytes, mode, owner, time, attributes, symlink target, and
// the first hard link to its inode.
type Tree map[string]string

func (f *Fixture) Tree() Tree {
	f.T.Helper()
	state, firstNames := Tree{}, map[uint64]string{}
	require.NoError(f.T, filepath.WalkDir(f.Project, func(path string, entry fs.DirEntry, err error) error {
		var st unix.Stat_t
		if err != nil || unix.Lstat(path, &st) != nil {
			return err
		}
		name := strings.TrimPrefix(path, f.Project)
		target, _ := os.Readlink(path)
		state[name] = fmt.Sprintf("%o %d:%d %d %q %q", st.Mode, st.Uid, st.Gid, st.Mtim.Nano(),
			target, attributesOf(path))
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

func (f *Fixture) digest(path string) []byte {
	file, err := os.Open(path)
	require.NoError(f.T, err)
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	require.NoError(f.T, err)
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

// Without leaves out each entry that has one of these names, and all beneath it.
func (t Tree) Without(names ...string) Tree {
	rest := maps.Clone(t)
	maps.DeleteFunc(rest, func(path, _ string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(path+"/", "/"+name+"/") })
	})
	return rest
}

// MustEqual stops the test unless two trees are equal, and reports only the paths that differ.
func (t Tree) MustEqual(f *Fixture, want Tree, when string) {
	f.T.Helper()
	var differences []string
	for _, one := range []Tree{t, want} {
		for name := range one {
			if t[name] != want[name] {
				differences = append(differences, fmt.Sprintf("%q\n  want %s\n  got  %s", name, want[name], t[name]))
			}
		}
	}
	slices.Sort(differences)
	require.Zero(f.T, len(differences), "%s:\n%s", when, strings.Join(slices.Compact(differences), "\n"))
}

// Undoes checks that a session's changes can be undone, redone and undone again. The runner runs contain undo and
// contain changes.
func (r Runner) Undoes(session func()) {
	f := r.F
	f.T.Helper()
	before := f.Tree()
	session()
	after := f.Tree()
	require.NotEqual(f.T, before, after, "the session changed nothing")
	r.Run(ContainPath, "undo").Succeeds()
	f.Tree().MustEqual(f, before, "after undo")
	assert.Empty(f.T, r.Run(ContainPath, "changes", "--all").Succeeds().Stdout)
	r.Run(ContainPath, "undo", "--redo").Succeeds()
	f.Tree().MustEqual(f, after, "after redo")
	r.Run(ContainPath, "undo").Succeeds()
	f.Tree().MustEqual(f, before, "after the second undo")
}

// Journals returns the directories of the journals in the fixture's home, the oldest first.
func (f *Fixture) Journals() []string {
	dirs, err := filepath.Glob(f.Home + "/.local/state/contain/journals/*/2*")
	require.NoError(f.T, err)
	return dirs
}
