package overlay

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/internal/test/jobtest"
)

func TestPathsThatACommandLineNames(t *testing.T) {
	for line, want := range map[string]string{
		"/tmp/tool -o /tmp/a/ --out=/tmp/b ../c": "/tmp/a /tmp/b /tmp/c",
		"cc -c /tmp/a -o/tmp/b":                  "/tmp/a",
		"sh -ec /tmp/script /tmp/a":              "/tmp/a",
		"/bin/bash -c -- /tmp/script":            "",
		"env A=/tmp/a sh -c /tmp/script":         "/tmp/p/A=/tmp/a /tmp/p/sh",
	} {
		assert.Equal(t, want, strings.Join(pathsNamed(strings.Fields(line), "/tmp/p"), " "), line)
	}
}

func TestUnusedEntriesExpire(t *testing.T) {
	top := jobtest.Tree(t, "store/old store/stale/a/b store/used/a/b store/used/c elsewhere/file")
	store, later := top+"/store", time.Now().Add(maxIdle+day)
	require.NoError(t, os.Symlink(top+"/elsewhere", store+"/link"))
	for _, name := range []string{store + "/used/a/b", top + "/elsewhere/file"} {
		require.NoError(t, os.Chtimes(name, later, time.Time{}))
	}
	require.NoError(t, os.Chtimes(store+"/old", time.Unix(1, 0), time.Unix(1, 0)))

	expire(store, time.Now())
	assert.Len(t, namesIn(store), 4, "a file that has just come has old times too")
	expire(store, later)
	assert.Equal(t, []string{"used"}, namesIn(store))
	assert.FileExists(t, store+"/used/c")
	assert.FileExists(t, top+"/elsewhere/file")
}
