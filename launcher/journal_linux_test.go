package launcher_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
)

func TestJournalCountsTheChanges(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	cmd := shell(t.Context(), "echo >added")
	cmd.Dir, cmd.Journal = t.TempDir(), true
	cmd.Grant = grant.MustParse("fs:rw:" + cmd.Dir)
	require.NoError(t, cmd.Run())
	records := cmd.Records()
	assert.Equal(t, &esauth.Changes{Added: 1}, records[len(records)-1].Changes)
}
