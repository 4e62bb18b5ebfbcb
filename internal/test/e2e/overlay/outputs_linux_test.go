package overlay

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

const (
	copiedOut   = "copied out of the private directory: "
	onlyPrivate = "only in the project's private directory: "
)

// inHostTmp returns an unused path at the top of the real /tmp, which is removed with the test.
func inHostTmp(f *Fixture, name string) string {
	path := "/tmp/" + filepath.Base(f.Root) + "-" + name
	f.T.Cleanup(func() { os.RemoveAll(path) })
	return path
}

func TestNamedOutputArrives(t *testing.T) {
	f := NewFixture(t)
	c, out, top := f.AsProject(), inHostTmp(f, "out"), inHostTmp(f, "top")
	assert.Contains(t, c.Sh(`printf one >"$1"`, out).Succeeds().Stderr, copiedOut+out+"\n")
	assert.Equal(t, "one", f.Read(out))
	c.Sh(`cat "$1"; printf two >"$1"`, out).Prints("one")
	assert.Equal(t, "two", f.Read(out))

	f.Write(out, "the user's")
	assert.Contains(t, c.Sh(`printf three >"$1"`, out).Succeeds().Stderr, onlyPrivate+out+";")
	assert.Equal(t, "the user's", f.Read(out))
	require.NoError(t, os.Remove(out))
	assert.Empty(t, c.Run("cat", out).Prints("three").Stderr)
	assert.NoFileExists(t, out, "the run has only read it")

	r := c.Sh(`d=${1#*=}; mkdir -p $d/sub; printf deep >$d/sub/file; ln -s sub $d/link`, "--out="+top+"/a/b")
	assert.Contains(t, r.Succeeds().Stderr, copiedOut+top+"/a/b\n")
	assert.Contains(t, r.Stderr, onlyPrivate+top+"/a/b/link;")
	assert.Equal(t, "deep", f.Read(top+"/a/b/sub/file"))
	assert.NoFileExists(t, top+"/a/b/link")
}

func TestOnlyTheOutermostCommandLineNamesOutputs(t *testing.T) {
	f := NewFixture(t)
	out := inHostTmp(f, "out")
	f.Write("script", `"$1" -q -g fs:rw:/tmp -- touch `+out)
	f.AsProject().Run("sh", "script", ContainPath).Succeeds()
	f.AsProject().Sh("echo text >" + out).Succeeds()
	assert.NoFileExists(t, out)
}

func TestOutputEntersNoOtherUsersDirectoryAsRoot(t *testing.T) {
	f := NewRootFixture(t)
	dir := f.Mkdir(inHostTmp(f, "theirs"))
	require.NoError(t, os.Chown(dir, UnknownUser, UnknownUser))
	r := f.AsProject().Sh(`mkdir "${1%/*}"; echo text >"$1"`, dir+"/out").Succeeds()
	assert.Contains(t, r.Stderr, onlyPrivate+dir+"/out;")
	assert.NoFileExists(t, dir+"/out")
}

func TestNewPrivateEntriesAreNamedOnce(t *testing.T) {
	f := NewFixture(t)
	name, shown := inHostTmp(f, "new"), f.Write(f.Home+"/.config/above/shown/file", "text")
	f.Mkdir(f.Home + "/.local/share")
	c := f.AsProject(RO(filepath.Dir(shown)))
	assert.Empty(t, c.Sh(`mkdir -p /tmp/a/empty; touch ~/.cache/a ~/.config/above/b /tmp/contain-c`).Succeeds().Stderr)
	script := "mkdir -p ~/.local/share/tool; touch ~/.local/share/tool/db " + name
	assert.Equal(t, "contain: "+onlyPrivate+"~/.local/share/tool, "+name+"; contain accept PATH brings one out\n",
		c.Sh(script).Succeeds().Stderr)
	assert.Empty(t, c.Sh(script).Succeeds().Stderr)

	data := f.Mkdir(f.Home + "/data")
	assert.Contains(t, c.Env("XDG_DATA_HOME="+data).Sh(`touch "$XDG_DATA_HOME/a"`).Succeeds().Stderr, "~/data/a;")
}

func TestPruneRemovesThePrivateTmpAlone(t *testing.T) {
	f := NewFixture(t)
	c := f.Parent(Private("/tmp"), Private(f.Decoy))
	c.Sh(`echo text >/tmp/file; echo text >"$1/kept"`, f.Decoy).Succeeds()
	f.Subcommand("cache", "prune").Succeeds()
	c.Sh("cat /tmp/file").Prints("text\n")
	f.Subcommand("cache", "prune", "--days=0").Succeeds()
	c.Sh(`test ! -e /tmp/file && cat "$1/kept"`, f.Decoy).Prints("text\n")
}

func TestSideFilesOfAGrantedDatabaseAreNotPrivate(t *testing.T) {
	f := NewFixture(t)
	for _, database := range []string{f.Write(f.Home+"/.local/share/a/db", "rows"), f.DecoyInHostTmp()} {
		c := f.AsProject(RW(database))
		for _, side := range []string{database + "-wal", database + "-shm", database + "-journal"} {
			r := c.Probe("create", side, "rows").Answers("EACCES")
			if denial := r.Blocked("create", side); filepath.Dir(side) != "/tmp" { // which has the home in it
				assert.Equal(t, "fs:rw:"+filepath.Dir(side), denial.Policy.Suggestion)
			}
			assert.NotContains(t, r.Stderr, "--private")
		}
		c.Sh(`touch "$1-other"`, database).Succeeds()
	}
}

func TestOutputThatTheUserDeletedStartsAnew(t *testing.T) {
	f := NewFixture(t)
	c, out := f.AsProject(), inHostTmp(f, "out")
	c.Sh(`mkdir "$1"; echo one >>"$1/list"`, out).Succeeds()
	require.NoError(t, os.RemoveAll(out))
	c.Sh(`echo other >"$1"`, inHostTmp(f, "other")).Succeeds()
	c.Sh(`mkdir "$1" && echo two >>"$1/list"`, out).Succeeds()
	assert.Equal(t, "two\n", f.Read(out+"/list"))
}

func TestOutputArrivesInADirectoryThatTheUserMade(t *testing.T) {
	f := NewFixture(t)
	parent, empty, input := f.Mkdir(inHostTmp(f, "a")), f.Mkdir(inHostTmp(f, "b")), inHostTmp(f, "c")
	f.Write("file", "text")
	f.Write(input+"/decoy", "decoy")
	for _, target := range []string{parent + "/file", empty} {
		assert.NotContains(t, f.AsProject().Run("cp", "file", target).Succeeds().Stderr, onlyPrivate)
	}
	assert.Equal(t, "texttext", f.Read(parent+"/file")+f.Read(empty+"/file"))
	f.AsProject().Sh(`test -d "$1" || echo absent`, input).Prints("absent\n")
}
