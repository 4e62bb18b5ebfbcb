package view

import (
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// fakeJudge shows one file, and denies the lookup of any other.
type fakeJudge struct {
	shown  string
	looked []string
}

func (j *fakeJudge) Shows(_ int, o *resolve.Object) Sight {
	if o.Path == j.shown {
		return Metadata
	}
	return Nothing
}

func (j *fakeJudge) Look(_ int, o *resolve.Object) error {
	j.looked = append(j.looked, o.Path)
	return unix.EACCES
}

func (j *fakeJudge) Open(_ int, o *resolve.Object) error {
	if o.Path == j.shown {
		return nil
	}
	return unix.EACCES
}

func (*fakeJudge) Text(int, string, bool) (string, bool) { return "", false }

func (f *fixture) skeleton(judge Judge) *skeleton {
	s := newSkeleton(f.policy, f.layout, f.root+"/work")
	if judge != nil {
		s.judge.Store(&judge)
	}
	return s
}

func TestSkeletonWithoutAJudgeServesOnlyMountPoints(t *testing.T) {
	f := newFixture(t)
	s := f.skeleton(nil)
	for _, name := range []string{"/", f.root, f.root + "/work", f.root + "/notes"} {
		_, err := s.Lookup(1, name)
		require.NoError(t, err, name)
	}
	_, err := s.Lookup(1, f.root+"/other")
	require.ErrorIs(t, err, unix.ENOENT)
	_, err = s.Open(1, f.root+"/notes")
	require.ErrorIs(t, err, unix.EACCES)
}

func TestSkeletonServesWhatTheJudgeShows(t *testing.T) {
	f := newFixture(t)
	name, judge := f.root+"/other/decoy", new(fakeJudge)
	s := f.skeleton(judge)
	_, err := s.Lookup(1, name)
	require.ErrorIs(t, err, unix.EACCES)
	_, err = s.Describe(1, name)
	require.ErrorIs(t, err, unix.ENOENT)
	_, err = s.Open(1, name)
	require.ErrorIs(t, err, unix.EACCES)
	assert.Equal(t, []string{name}, judge.looked, "only the lookup is put on record")

	judge.shown = name
	entry, err := s.Lookup(1, name)
	require.NoError(t, err)
	assert.False(t, entry.IsFixed, "the kernel would show it to other sessions")
	fd, err := s.Open(1, name)
	require.NoError(t, err)
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	text, err := io.ReadAll(file)
	require.NoError(t, err)
	assert.Equal(t, "text", string(text))
}

func TestSkeletonWhenTheHostMovesAMountedPath(t *testing.T) {
	f := newFixture(t)
	s := f.skeleton(new(fakeJudge))
	require.NoError(t, os.Rename(f.root+"/docs", f.root+"/moved"))
	entry, err := s.Lookup(1, f.root+"/docs")
	require.NoError(t, err)
	assert.Equal(t, passage(), entry, "a directory stays, and so does its mount")

	notes := f.layout[f.root+"/notes"]
	_, err = s.Lookup(1, notes.At)
	require.NoError(t, err)
	require.False(t, notes.isLost.Load())
	require.NoError(t, os.Rename(f.root+"/other/decoy", notes.At))
	_, err = s.Lookup(1, notes.At)
	require.NoError(t, err)
	assert.True(t, notes.isLost.Load(), "the kernel drops the mount on a file that is replaced")
}
