package format_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/test/journaltest"
)

// stored copies testdata/version2, and passes its log through edit. That journal must never be recorded again, since it
// stands for those on users' disks.
func stored(t *testing.T, isSealed bool, edit func(log string) string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/version2")))
	log, err := os.ReadFile(dir + "/log")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(dir+"/log", []byte(edit(string(log))), 0o600))
	if !isSealed {
		require.NoError(t, os.Remove(dir+"/summary"))
	}
	return dir
}

func read(dir string) (*format.Outline, error) {
	j, err := format.Open(dir)
	if err != nil {
		return nil, err
	}
	o, err := j.Outline()
	if err == nil {
		_, err = history.Since(o, 0)
	}
	return o, err
}

const storedChanges = "modified a, renamed d e, deleted gone, added new, added not\xffutf8"

func TestStoredJournalOfVersion2IsRead(t *testing.T) {
	o, err := read(stored(t, true, strings.Clone))
	require.NoError(t, err)
	assert.Equal(t, storedChanges, journaltest.Changes(t, o, 0))
	assert.Equal(t, "renamed d e, added new", journaltest.Changes(t, o, 1))
	assert.Empty(t, journaltest.Changes(t, o, 2), "that part has been undone")
	assert.EqualValues(t, "second", o.Start(1).Name)
	assert.True(t, o.Start(1).IsFromInside)
	assert.NotNil(t, o.Ending)
}

func replacing(old, with string) func(string) string {
	return func(log string) string { return strings.Replace(log, old, with, 1) }
}

func TestDamagedLogIsRefusedWithItsCause(t *testing.T) {
	for _, c := range []struct {
		isSealed bool
		edit     func(string) string
		want     string
	}{
		{true, func(string) string { return "" }, "its first line"},
		{true, func(log string) string { return log[:len(log)-1] }, "cut short"},
		{true, func(log string) string { return log[:strings.LastIndex(log, `{"mark"`)] }, "cut short"},
		{true, replacing("/gone", "/bone"), "checksum"},
		{true, replacing(`"v":2`, `"v":3`), "a newer contain is needed"},
		{false, replacing(`"op":"remove"`, `"op":"remove`), "at byte"},
		{false, replacing(`"op":"remove"`, `"op":"shred"`), "makes no sense"},
		{false, replacing("/gone", "/../gone"), "makes no sense"},
		{false, replacing(`"to":"/`, `"to":"`), "makes no sense"},
		{false, replacing(`"state"`, `"other"`), "makes no sense"},
		{false, replacing(`"mark":"checkpoint"`, `"mark":"other"`), "there is no mark"},
		{false, replacing(`{"mark"`, "\x00\x00\x00\x00"), "at byte"},
		{false, replacing(`{"mark"`, strings.Repeat("\x00", 200<<10)), "zeros in the middle"},
	} {
		_, err := read(stored(t, c.isSealed, c.edit))
		assert.ErrorContains(t, err, c.want)
	}
}

func TestTornEndIsIgnoredAndDroppedByTheNextWriter(t *testing.T) {
	for _, tail := range []string{`[{"op":"remove","path":"/project/a"`, strings.Repeat("\x00", 100<<10)} {
		dir := stored(t, false, func(log string) string { return log + tail })
		o, err := read(dir)
		require.NoError(t, err)
		assert.Equal(t, storedChanges, journaltest.Changes(t, o, 0))

		log, err := o.OpenLog(0)
		require.NoError(t, err)
		_, _, err = log.CatchUp()
		require.NoError(t, err)
		_, err = log.Append(format.Mark{Kind: format.Checkpoint, Number: 3})
		require.NoError(t, err)
		log.Close()
		o, err = read(dir)
		require.NoError(t, err)
		assert.NotNil(t, o.Start(3))
	}
}
