package store

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal/disk"
)

// sample is an empty store, and an open file outside it whose state has its sum.
type sample struct {
	Store
	name  string
	file  disk.File
	state *disk.State
}

func newSample(t *testing.T) sample {
	top := resolve.Canonical(t.TempDir())
	require.NoError(t, os.Mkdir(top+"/store", 0o700))
	require.NoError(t, os.WriteFile(top+"/file", []byte("original"), 0o600))
	file, state, err := disk.Open(top + "/file")
	require.NoError(t, err)
	t.Cleanup(file.Close)
	state.Sum = disk.SumOf(top + "/file")
	return sample{Store(top + "/store"), top + "/file", file, &state}
}

func (s sample) copy(t *testing.T) (isNew bool) {
	sum, isNew, err := s.Copy(t.Context(), s.file, s.state)
	require.NoError(t, err)
	require.Equal(t, s.state.Sum, sum)
	return isNew
}

func TestContentsAreKeptOnce(t *testing.T) {
	s := newSample(t)
	assert.False(t, s.Has(s.state))
	assert.ErrorIs(t, s.Verify(s.state.Sum), ErrMissing)
	assert.True(t, s.copy(t))
	assert.False(t, s.copy(t))
	assert.True(t, s.Has(s.state))
	assert.NoError(t, s.Verify(s.state.Sum))
	assert.Len(t, s.Sizes(), 1, "no draft is left")
	assert.ErrorIs(t, s.Verify("../../file"), ErrMissing)
}

func TestCopyThatIsStoppedLeavesNothing(t *testing.T) {
	s := newSample(t)
	ctx, stop := context.WithCancel(t.Context())
	stop()
	_, _, err := s.Copy(ctx, s.file, s.state)
	require.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, s.Sizes())
	assert.True(t, s.copy(t))
}

func TestDamagedCopyIsRefusedAndThenReplaced(t *testing.T) {
	for _, damage := range []string{"", "origin", "ORIGINAL", "original\x00"} {
		s := newSample(t)
		s.copy(t)
		require.NoError(t, os.WriteFile(s.Path(s.state.Sum), []byte(damage), 0o600))
		assert.ErrorIs(t, s.Verify(s.state.Sum), ErrDamaged, damage)
		assert.True(t, s.copy(t), damage)
		assert.NoError(t, s.Verify(s.state.Sum), damage)
	}
}

func TestAdoptedFileCountsOnlyOnceItsNameIsGone(t *testing.T) {
	s := newSample(t)
	require.NoError(t, s.Adopt(s.name, s.state.Sum))
	assert.False(t, s.Has(s.state))
	s.Disown(s.state)
	assert.Empty(t, s.Sizes())

	require.NoError(t, s.Adopt(s.name, s.state.Sum))
	require.NoError(t, os.Remove(s.name))
	assert.True(t, s.Has(s.state))
}

func TestDisownAndDetachLeaveACopyAlone(t *testing.T) {
	s := newSample(t)
	s.copy(t)
	s.Disown(s.state)
	wasAdopted, err := s.Detach(s.file)
	require.NoError(t, err)
	assert.False(t, wasAdopted)
	assert.True(t, s.Has(s.state))
}

func TestDetachedFileCanChangeWithoutItsCopy(t *testing.T) {
	s := newSample(t)
	require.NoError(t, s.Adopt(s.name, s.state.Sum))
	require.NoError(t, os.Remove(s.name))
	wasAdopted, err := s.Detach(s.file)
	require.NoError(t, err)
	assert.True(t, wasAdopted)
	require.NoError(t, os.WriteFile(disk.DescriptorPath(int(s.file)), []byte("changed"), 0o600))
	assert.NoError(t, s.Verify(s.state.Sum))
	assert.Len(t, s.Sizes(), 1)
}

func TestRecallKnowsOneVersionOfAFile(t *testing.T) {
	s := newSample(t)
	s.state.Generation = 1
	s.Remember(s.state)
	assert.Equal(t, s.state.Sum, s.Recall(s.state))
	for _, change := range []func(*disk.State){
		func(s *disk.State) { s.Changed++ }, func(s *disk.State) { s.Size++ }, func(s *disk.State) { s.Generation++ },
	} {
		other := *s.state
		change(&other)
		assert.Empty(t, s.Recall(&other))
	}
}

func TestUsedIsNeverTooLow(t *testing.T) {
	s := newSample(t)
	s.AddUsed(1)
	assert.Greater(t, s.Used(), int64(1<<60), "nothing has been counted yet")
	require.NoError(t, s.SetUsed(100))
	s.AddUsed(20)
	assert.EqualValues(t, 120, s.Used())
	s.ForgetUsed()
	assert.Greater(t, s.Used(), int64(1<<60))
}

func TestNothingIsRemovedWhileAWriterSharesTheLock(t *testing.T) {
	s := newSample(t)
	lock, err := s.OpenLock()
	require.NoError(t, err)
	defer lock.Close()
	tidy := func() error { return nil }
	lock.Share()
	assert.ErrorIs(t, s.Exclusively(tidy), ErrBusy)
	lock.Release()
	assert.NoError(t, s.Exclusively(tidy))
}

func TestReserveTakesRealSpaceAndStaysWhileTheDiskHasRoom(t *testing.T) {
	s := newSample(t)
	s.KeepReserve()
	s.MakeRoom()
	reserve, err := disk.Look(filepath.Join(filepath.Dir(string(s.Store)), reserveFile))
	require.NoError(t, err)
	assert.EqualValues(t, reserveSize, reserve.Used)
}
