package harness

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	SystemPath = "/usr/local/bin:/usr/bin:/bin"
	SecretText = "decoy-contents"
)

// A Fixture is one test's private part of the filesystem. All its paths are canonical.
type Fixture struct {
	T       *testing.T
	Root    string
	Home    string // root/home, the command's HOME
	Project string // home/Projects/app, empty; the working directory
	Decoy   string // root/decoy, which no default grants
	Secret  string // decoy/secret, which holds SecretText
}

// NewFixture makes a test's directory tree, and marks the test as parallel.
func NewFixture(t *testing.T) *Fixture {
	t.Helper()
	t.Parallel()
	return NewSerialFixture(t)
}

// NewSerialFixture is NewFixture without t.Parallel, which a test may call only once. Use it for a second fixture.
func NewSerialFixture(t *testing.T) *Fixture {
	t.Helper()
	// The names that t.TempDir makes are too long for socket addresses. Those of os.MkdirTemp vary in length, so a
	// test that depended on the length would fail only now and then.
	temporary, err := filepath.EvalSymlinks(os.TempDir())
	require.NoError(t, err)
	root := fmt.Sprintf("%s/e2e%010d", temporary, rand.Int64N(1e10))
	require.NoError(t, os.Mkdir(root, 0o700))
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(root)) })

	f := &Fixture{T: t, Root: root}
	f.Home = f.Mkdir(root + "/home")
	f.Project = f.Mkdir(f.Home + "/Projects/app")
	f.Decoy = f.Mkdir(root + "/decoy")
	f.Secret = f.Write(f.Decoy+"/secret", SecretText)
	f.Mkdir(root + "/tmp")
	f.Mkdir(root + "/logs")
	return f
}

// Path makes a path absolute. Every method of a Fixture resolves a relative path against the project.
func (f *Fixture) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.Project, path)
}

func (f *Fixture) Mkdir(path string) string {
	f.T.Helper()
	require.NoError(f.T, os.MkdirAll(f.Path(path), 0o755))
	return f.Path(path)
}

func (f *Fixture) Write(path, text string) string {
	f.T.Helper()
	f.Mkdir(filepath.Dir(path))
	// A process forked while the file is open would make executing it fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(f.T, os.WriteFile(f.Path(path), []byte(text), 0o644))
	return f.Path(path)
}

func (f *Fixture) WriteProgram(path, text string) string {
	f.T.Helper()
	require.NoError(f.T, os.Chmod(f.Write(path, text), 0o755))
	return f.Path(path)
}

func (f *Fixture) Symlink(target, path string) string {
	f.T.Helper()
	f.Mkdir(filepath.Dir(path))
	require.NoError(f.T, os.Symlink(target, f.Path(path)))
	return f.Path(path)
}

func (f *Fixture) Read(path string) string {
	f.T.Helper()
	text, err := os.ReadFile(f.Path(path))
	require.NoError(f.T, err)
	return string(text)
}

// ExpectUnchanged notes the state of a tree, and returns a function that fails the test if anything in it has changed.
func (f *Fixture) ExpectUnchanged(dir string) (assertUnchanged func()) {
	f.T.Helper()
	before := f.Snapshot(dir)
	return func() {
		f.T.Helper()
		assert.Equal(f.T, before, f.Snapshot(dir), "%s has changed", dir)
	}
}

func (f *Fixture) Snapshot(dir string) map[string]string {
	f.T.Helper()
	state := map[string]string{}
	require.NoError(f.T, filepath.WalkDir(f.Path(dir), func(path string, entry fs.DirEntry, err error) error {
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
			state[path] += " " + f.Read(path)
		}
		return nil
	}))
	return state
}

// Need skips the test if the host lacks something. With CI set, Need fails the test instead.
func (f *Fixture) Need(present bool, what string) {
	f.T.Helper()
	switch {
	case present:
	case os.Getenv("CI") != "":
		f.T.Fatalf("this host lacks %s", what)
	default:
		f.T.Skipf("this host lacks %s", what)
	}
}

// NeedTools is Need for programs that must be on the system's PATH.
func (f *Fixture) NeedTools(names ...string) {
	f.T.Helper()
	for _, name := range names {
		f.Need(f.Outside().Sh(`command -v "$1"`, name).Status == 0, name)
	}
}

func (f *Fixture) OpenFile(path string) *os.File {
	file, err := os.Open(f.Path(path))
	require.NoError(f.T, err)
	f.T.Cleanup(func() { file.Close() })
	return file
}

// Eventually waits until a condition is true, and stops the test if that takes longer than UsualTimeout.
func (f *Fixture) Eventually(what string, holds func() bool) {
	f.T.Helper()
	require.Eventually(f.T, holds, UsualTimeout, 2*time.Millisecond, what)
}

// Pipe returns a pipe that is closed when the test ends.
func (f *Fixture) Pipe() (reader, writer *os.File) {
	f.T.Helper()
	reader, writer, err := os.Pipe()
	require.NoError(f.T, err)
	f.T.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	return reader, writer
}
