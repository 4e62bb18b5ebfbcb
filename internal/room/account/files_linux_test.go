package account

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/test/jobtest"
)

func TestEntriesAreAddedWithoutHashesOrMembers(t *testing.T) {
	assert.Equal(t, "root:x:0:0\nada:x:7:7::/home/ada:/bin/sh\n",
		withEntries("root:x:0:0", "passwd", "ada:$6$hash:7:7::/home/ada:/bin/sh\n"))
	assert.Equal(t, "root:x:0:\nstaff:x:7:\n", withEntries("root:x:0:\n", "group", "staff:secret:7:ada,bo\n"))
	assert.Empty(t, withEntries("root:x:0:\n", "group", "getent: no such database\n"))
}

func TestFileThatListsTheUserIsReadAsItIs(t *testing.T) {
	data, err := os.ReadFile("/etc/passwd")
	require.NoError(t, err)
	require.Contains(t, string(data), ":0:")
	assert.Empty(t, completed("passwd", []int{0}))
}

func TestOutermostSessionServesTheTree(t *testing.T) {
	outer := jobtest.MustPrepare(t, jobtest.Request(t, plan.Default, new(Settings)), nil)
	inner := jobtest.MustPrepare(t, jobtest.Request(t, plan.Default, new(Settings)), outer)
	require.NotNil(t, seccomp.HooksOf(outer.Session).Substitute)
	assert.Empty(t, seccomp.HooksOf(outer.Session).Substitute("/etc/shadow"))
	assert.Nil(t, seccomp.HooksOf(inner.Session).Substitute)
}
