package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	systemPath = "/usr/local/bin:/usr/bin:/bin"
	secretText = "decoy-contents"
)

// A fixture is one test's private part of the filesystem. All its paths are canonical.
type fixture struct {
	t       *testing.T
	root    string
	home    string // root/home, the command's HOME
	project string // home/Projects/app, empty; the working directory
	decoy   string // root/decoy, which no default grants
	secret  string // decoy/secret, which holds secretText
}

// newFixture also marks the test as parallel.
func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	return newSerialFixture(t)
}

// newSerialFixture is for a test's second fixture.
func newSerialFixture(t *testing.T) *fixture {
	t.Helper()
	// The names that t.TempDir makes are too long for socket addresses.
	root, err := os.MkdirTemp("", "e2e")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(root)) })
	root, err = filepath.EvalSymlinks(root)
	require.NoError(t, err)

	f := &fixture{t: t, root: root}
	f.home = f.mkdir(root + "/home")
	f.project = f.mkdir(f.home + "/Projects/app")
	f.decoy = f.mkdir(root + "/decoy")
	f.secret = f.write(f.decoy+"/secret", secretText)
	f.mkdir(root + "/tmp")
	f.mkdir(root + "/logs")
	return f
}

// path makes a path absolute. Like every method here, it takes a relative one from the project.
func (f *fixture) path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.project, path)
}

func (f *fixture) mkdir(path string) string {
	f.t.Helper()
	require.NoError(f.t, os.MkdirAll(f.path(path), 0o755))
	return f.path(path)
}

func (f *fixture) write(path, text string) string {
	f.t.Helper()
	f.mkdir(filepath.Dir(path))
	// A process forked while the file is open would make executing it fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(f.t, os.WriteFile(f.path(path), []byte(text), 0o644))
	return f.path(path)
}

func (f *fixture) writeProgram(path, text string) string {
	f.t.Helper()
	require.NoError(f.t, os.Chmod(f.write(path, text), 0o755))
	return f.path(path)
}

func (f *fixture) symlink(target, path string) string {
	f.t.Helper()
	f.mkdir(filepath.Dir(path))
	require.NoError(f.t, os.Symlink(target, f.path(path)))
	return f.path(path)
}

func (f *fixture) read(path string) string {
	f.t.Helper()
	text, err := os.ReadFile(f.path(path))
	require.NoError(f.t, err)
	return string(text)
}

// guard notes the state of a tree, and returns a function that fails the test if anything in it has changed.
func (f *fixture) guard(dir string) (assertUnchanged func()) {
	f.t.Helper()
	before := f.snapshot(dir)
	return func() {
		f.t.Helper()
		assert.Equal(f.t, before, f.snapshot(dir), "%s has changed", dir)
	}
}

func (f *fixture) snapshot(dir string) map[string]string {
	f.t.Helper()
	state := map[string]string{}
	require.NoError(f.t, filepath.WalkDir(f.path(dir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		var st unix.Stat_t
		if err := unix.Lstat(path, &st); err != nil {
			return err
		}
		attributes, _ := unix.Llistxattr(path, nil) // Not every filesystem has them.
		state[path] = fmt.Sprintf("inode %d mode %o owner %d:%d links %d modified %v changed %v xattrs %d",
			st.Ino, st.Mode, st.Uid, st.Gid, st.Nlink, st.Mtim, st.Ctim, attributes)
		if entry.Type().IsRegular() {
			state[path] += " " + f.read(path)
		}
		return nil
	}))
	return state
}

// need skips the test if the host lacks something, and in CI fails it.
func (f *fixture) need(present bool, what string) {
	f.t.Helper()
	switch {
	case present:
	case os.Getenv("CI") != "":
		f.t.Fatalf("this host lacks %s", what)
	default:
		f.t.Skipf("this host lacks %s", what)
	}
}

func (f *fixture) needTools(names ...string) {
	f.t.Helper()
	for _, name := range names {
		f.need(f.outside().sh(`command -v "$1"`, name).status == 0, name)
	}
}
