package journal

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// tree is a project with a journal that is being written.
type tree struct {
	*Recorder
	t   *testing.T
	top string
}

// newTree makes a file for each name, with the name as its contents.
func newTree(t *testing.T, names ...string) tree {
	top := resolve.Canonical(t.TempDir())
	for _, name := range names {
		require.NoError(t, os.WriteFile(top+"/"+name, []byte(name), 0o644))
	}
	r, err := Create(resolve.Canonical(t.TempDir())+"/journal", Header{Project: Name(top), Roots: []Name{Name(top)}})
	require.NoError(t, err)
	t.Cleanup(r.Abandon)
	return tree{r, t, top}
}

// beforeWrite saves a file as a session does before a write.
func (tr tree) beforeWrite(name string) error {
	canonical := tr.top + "/" + name
	st, _ := resolve.Lstat(canonical)
	require.NoError(tr.t, tr.Note(canonical))
	require.NoError(tr.t, tr.Touch(st.ID))
	return tr.Keep(st.ID, func() (*os.File, error) { return OpenFile(canonical) })
}

func (tr tree) write(name, text string) {
	require.NoError(tr.t, tr.beforeWrite(name))
	require.NoError(tr.t, os.WriteFile(tr.top+"/"+name, []byte(text), 0o644))
}

// saved reopens the journal, and returns the contents that it has, by path from the top of the project.
func (tr tree) saved() map[string]string {
	j, err := Open(tr.Dir)
	require.NoError(tr.t, err)
	all := map[string]string{}
	require.NoError(tr.t, j.Each(func(e *Original, _ *End) error {
		if text, err := os.ReadFile(j.Contents(e.File)); err == nil && e.Path != "" {
			all[strings.TrimPrefix(string(e.Path), tr.top+"/")] = string(text)
		}
		return nil
	}))
	return all
}

func TestStoredFormat(t *testing.T) {
	dir := t.TempDir() + "/journal"
	r, err := Create(dir, Header{Session: "s", Project: "/p\xff", Command: []Name{"a"}, Started: time.Unix(0, 0).UTC()})
	require.NoError(t, err)
	defer r.Abandon()
	state := State{Mode: 1, UID: 2, GID: 3, Size: 4, Accessed: 5, Modified: 6, Changed: 7, Device: 8, Inode: 9}
	state.Links, state.Target, state.Attributes = 10, "t", map[Name][]byte{"user.a": {0}}
	require.NoError(t, r.append(Original{Path: "/p/\n", State: state, File: 11, IsAliased: true}))
	log, err := os.ReadFile(dir + "/log")
	require.NoError(t, err)
	assert.Equal(t, `{"v":1,"session":"s","project":"/p\\xff","command":["a"],"started":"1970-01-01T00:00:00Z"}`+"\n"+
		`{"path":"/p/\\n","mode":1,"uid":2,"gid":3,"size":4,"atime":5,"mtime":6,"ctime":7,"dev":8,"ino":9,`+
		`"links":10,"target":"t","xattrs":{"user.a":"AA=="},"file":11,"aliased":true}`+"\n", string(log))
	j, err := Open(dir)
	require.NoError(t, err)
	assert.Equal(t, r.Header, j.Header)
}

func TestSealReportsTheNetEffectOnEachPath(t *testing.T) {
	tr := newTree(t, "changed", "same", "deleted", "moved")
	tr.write("changed", "first")
	tr.write("changed", "second")
	tr.write("same", "same")
	tr.write("Makefile", "new")
	_, err := tr.Release(tr.top + "/deleted")
	require.NoError(t, err)
	require.NoError(t, os.Remove(tr.top+"/deleted"))
	require.NoError(t, tr.Move(tr.top+"/moved", tr.top+"/arrived", true))
	require.NoError(t, os.Rename(tr.top+"/moved", tr.top+"/arrived"))
	require.NoError(t, tr.NoteName(tr.top+"/dir"))
	require.NoError(t, os.Mkdir(tr.top+"/dir", 0o755))

	counts := tally{journal: &tr.Journal, gone: map[resolve.ID]bool{}, newest: map[resolve.ID]bool{}}
	require.NoError(t, tr.Seal(false, counts.add))
	total := counts.total()
	assert.Equal(t, []int{1, 1, 1, 1}, []int{total.Added, total.Modified, total.Deleted, total.Renamed})
	assert.Equal(t, 1, total.Directories)
	assert.Equal(t, []string{tr.top + "/Makefile"}, total.Runnable)
	assert.Equal(t, map[string]string{"changed": "changed", "same": "same", "deleted": "deleted"}, tr.saved())
	summary, isSealed := tr.Summary()
	assert.True(t, isSealed)
	assert.Equal(t, 8, summary.Paths)
}

func TestSealFindsTheOtherLinksOfAChangedFile(t *testing.T) {
	tr := newTree(t, "a")
	require.NoError(t, os.Link(tr.top+"/a", tr.top+"/b"))
	tr.write("a", "new")
	require.NoError(t, tr.Seal(false, nil))
	assert.Equal(t, map[string]string{"a": "a", "b": "a"}, tr.saved())
}

func TestFailedDeletionLeavesNoLinkToTheFile(t *testing.T) {
	tr := newTree(t, "a")
	done, err := tr.Release(tr.top + "/a")
	require.NoError(t, err)
	if done != nil {
		done()
	}
	tr.write("a", "new")
	assert.Equal(t, map[string]string{"a": "a"}, tr.saved())
}

func TestLimitRefusesOnlyWhatDoesNotFit(t *testing.T) {
	tr := newTree(t, "small")
	require.NoError(t, os.WriteFile(tr.top+"/large", []byte(strings.Repeat("text", 1<<14)), 0o644))
	tr.Limit = 1 << 13
	require.ErrorIs(t, tr.beforeWrite("large"), unix.EDQUOT)
	_, err := tr.Release(tr.top + "/large")
	require.ErrorIs(t, err, ErrFull)
	tr.write("small", "new")

	tr.Limit = 1
	require.ErrorIs(t, tr.Note(tr.top+"/new"), ErrFull)
	assert.False(t, tr.Has(tr.top+"/new"))
	require.NoError(t, tr.Seal(false, nil))
	assert.Equal(t, map[string]string{"small": "small"}, tr.saved())
}

func TestJournalIsLockedUntilItIsSealed(t *testing.T) {
	tr := newTree(t)
	_, err := tr.Lock()
	require.ErrorIs(t, err, ErrInUse)
	require.NoError(t, tr.Seal(false, nil))
	lock, err := tr.Lock()
	require.NoError(t, err)
	require.NoError(t, lock.Close())
}

func TestResumeDropsALineThatWasCutShort(t *testing.T) {
	tr := newTree(t, "a", "b")
	tr.write("a", "first")
	_, err := tr.log.WriteString(`{"path":"/cut`)
	require.NoError(t, err)
	tr.Abandon()
	assert.Equal(t, map[string]string{"a": "a"}, tr.saved())

	tr.Recorder, err = tr.Resume()
	require.NoError(t, err)
	tr.write("a", "second")
	tr.write("b", "new")
	require.NoError(t, tr.Seal(true, nil))
	assert.Equal(t, map[string]string{"a": "a", "b": "b"}, tr.saved())
}

func TestDamageIsReported(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{logFile, "", "is damaged"},
		{logFile, `{"v":2}` + "\n", "a newer contain is needed"},
		{logFile, `{"v":1}` + "\nnot JSON\n", "log is damaged"},
		{endFile, "", "end is cut short"},
		{endFile, "not JSON\n", "end is damaged"},
	} {
		tr := newTree(t, "a")
		tr.write("a", "new")
		require.NoError(t, tr.Seal(false, nil))
		require.NoError(t, os.WriteFile(tr.Dir+"/"+c.file, []byte(c.text), 0o600))
		j, err := Open(tr.Dir)
		if err == nil {
			err = j.Each(func(*Original, *End) error { return nil })
		}
		assert.ErrorContains(t, err, c.want)
	}
}

func TestPathThroughASymlinkIsAbsent(t *testing.T) {
	tr := newTree(t, "a")
	require.NoError(t, os.Symlink(".", tr.top+"/link"))
	state, err := Look(tr.top + "/link/a")
	require.NoError(t, err)
	assert.False(t, state.Exists())
	state, err = Look(tr.top + "/link")
	require.NoError(t, err)
	assert.Equal(t, Name("."), state.Target)
}
