package changes

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/store"
	"github.com/contain/contain/internal/test/journaltest"
)

// shelf is a project's store, which a test fills with journals of any age and size.
type shelf struct {
	store.Store
	t    *testing.T
	root string
}

func newShelf(t *testing.T) shelf {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	root := journaltest.Project(t, "a=old")
	require.NoError(t, os.MkdirAll(storeOf(root).Path(""), 0o700))
	return shelf{storeOf(root), t, root}
}

// ended adds a sealed journal that needs some objects.
func (s shelf) ended(session string, age time.Duration, needs ...disk.Sum) {
	h := format.Header{Session: session, Project: disk.Name(s.root), Started: time.Now().Add(-age).UTC()}
	log, err := format.Create(filepath.Join(string(s.Store), format.DirName(&h)), h)
	require.NoError(s.t, err)
	defer log.Close()
	for _, sum := range needs {
		_, err := log.Append([]format.Step{{Op: format.Remove, Path: h.Project + "/a", State: &disk.State{Sum: sum}}})
		require.NoError(s.t, err)
	}
	require.NoError(s.t, log.WriteSummary(format.Summary{Ended: h.Started, Paths: 1}))
}

// objects adds objects that seem to take some gibibytes in all. They are hard links to one file of 32 MiB.
func (s shelf) objects(gibibytes int) (sums []disk.Sum) {
	const size = 32 << 20
	file, err := os.OpenFile(string(s.Store)+"/../filler", os.O_RDWR|os.O_CREATE, 0o600)
	require.NoError(s.t, err)
	defer file.Close()
	require.NoError(s.t, unix.Fallocate(int(file.Fd()), 0, 0, size))
	first := len(s.Sizes())
	for i := range gibibytes << 30 / size {
		sums = append(sums, disk.Sum(fmt.Sprintf("%064x", first+i)))
		require.NoError(s.t, os.Link(file.Name(), s.Path(sums[i])))
	}
	return sums
}

func (s shelf) prune(since time.Time, isDry bool) int {
	removed, err := Prune(project.Key(s.root), since, isDry)
	require.NoError(s.t, err)
	return removed
}

// sessions returns the ids of the journals, the latest first.
func (s shelf) sessions() (ids []string) {
	all, err := Of(s.root)
	require.NoError(s.t, err)
	for _, j := range all {
		ids = append(ids, j.Session)
	}
	return ids
}

func TestTidyCutsTheJournalsDownOnceThereAreTooMany(t *testing.T) {
	s := newShelf(t)
	require.NoError(t, s.SetUsed(0))
	for i := range maxJournals {
		s.ended(strconv.Itoa(i), time.Duration(i+1)*time.Minute)
	}
	Tidy(s.root)
	assert.Len(t, s.sessions(), maxJournals)
	s.ended("latest", 0)
	Tidy(s.root)
	require.Len(t, s.sessions(), keptJournals)
	assert.Equal(t, "latest", s.sessions()[0])
	assert.Equal(t, strconv.Itoa(keptJournals-2), s.sessions()[keptJournals-1])
}

func TestOldJournalGoesWithTheContentsThatOnlyItNeeds(t *testing.T) {
	s := newShelf(t)
	sums := s.objects(1)
	require.NoError(t, s.SetUsed(0))
	s.ended("old", MaxAge+time.Hour, sums[0], sums[1])
	s.ended("young", MaxAge-time.Hour, sums[1])
	assert.Equal(t, 1, s.prune(time.Now().Add(-MaxAge), true))
	assert.Len(t, s.sessions(), 2, "that was a dry run")
	assert.Len(t, s.Sizes(), len(sums))
	Tidy(s.root)
	assert.Equal(t, []string{"young"}, s.sessions())
	assert.Len(t, s.Sizes(), 1)
	assert.True(t, s.Holds(sums[1]))
}

func TestCapCountsSharedContentsOnceAndSparesTheLatest(t *testing.T) {
	s := newShelf(t)
	huge, shared := s.objects(9), s.objects(5)
	s.ended("latest", 0, huge...)
	s.ended("first", time.Minute, shared...)
	s.ended("sharing", 2*time.Minute, append(shared, huge...)...)
	s.ended("over", 3*time.Minute, s.objects(4)...)
	s.ended("older", 4*time.Minute)
	Tidy(s.root)
	assert.Equal(t, []string{"latest", "first", "sharing"}, s.sessions())
	assert.Len(t, s.Sizes(), len(huge)+len(shared))
	assert.InDelta(t, 14<<30, s.Used(), 64<<20)
}

func TestRunningSessionKeepsItsJournalAndItsContents(t *testing.T) {
	s := newShelf(t)
	s.ended("ended", 0)
	running := journaltest.StartIn(t, s.root, s.Store)
	running.Run("write a new")
	assert.Equal(t, 1, s.prune(time.Now().Add(time.Hour), false))
	running.Run("undo 0")
	assert.Equal(t, "a=old", journaltest.Tree(t, s.root))
}

func TestCopyOfALargeFileOutlastsAnEmptySessionUntilItIsOld(t *testing.T) {
	s := newShelf(t)
	session := journaltest.StartIn(t, s.root, s.Store)
	session.Run("edit big " + strings.Repeat("x", 2<<20))
	session.Open("big").Close()
	require.Nil(t, session.End())
	s.prune(time.Now().Add(-time.Hour), false)
	big, err := disk.Look(s.root + "/big")
	require.NoError(t, err)
	assert.True(t, s.Holds(s.Recall(&big)))
	s.prune(time.Now().Add(time.Hour), false)
	assert.Empty(t, s.Sizes())
	assert.Empty(t, s.Recall(&big))
}
