package journal

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/test/jobtest"
)

// begin starts the journal of a real run. Each directory in top is granted with the role that it is named for.
func begin(t *testing.T, top string, limit int64, descriptors ...int) *job.Job {
	settings := &Settings{Wanted: &job.Typed, Dir: job.Text(t.TempDir()), Caches: job.Text(top + "/user/caches")}
	settings.Limit = limit
	req := jobtest.Request(t, plan.Default, settings)
	req.DryRun, req.Argv, req.Descriptors = false, job.Texts{"/bin/sh"}, descriptors
	for dir, role := range map[string]policy.Role{
		"user": policy.RoleUser, "repository": policy.RoleRepository, "tool": policy.RoleTool,
		"tool/typed": policy.RoleTyped, "user/temporary": policy.RoleTemporary,
	} {
		require.NoError(t, os.MkdirAll(top+"/"+dir, 0o755))
		jobtest.GrantAs(req, role, "fs:rw:"+top+"/"+dir)
	}
	j := jobtest.MustPrepare(t, req, nil)
	require.NoError(t, j.Begin())
	return j
}

func overwrite(t *testing.T, j *job.Job, name string) unix.Errno {
	write := func() error { return os.WriteFile(name, []byte("new"), 0o644) }
	return jobtest.Perform(j, esauth.Write, &event.Event{Object: jobtest.Find(t, name)}, write)
}

// modified ends a job, and returns how many files its journal counts as modified.
func modified(j *job.Job) int {
	var result job.Result
	j.Stop()
	j.End(esauth.NewAuthorizer(""), &result)
	return result.Changes.Modified
}

func TestOnlyTheUsersWorkIsSaved(t *testing.T) {
	for name, want := range map[string]int{
		"user/a": 1, "repository/a": 1, "tool/typed/a": 1, "tool/a": 0, "user/temporary/a": 0, "user/caches/a": 0,
	} {
		top := jobtest.Tree(t, name)
		j := begin(t, top, 0)
		require.Zero(t, overwrite(t, j, top+"/"+name))
		assert.Equal(t, want, modified(j), name)
	}
}

func TestChildSessionsChangesGoIntoTheOutermostJournal(t *testing.T) {
	top := jobtest.Tree(t, "user/a")
	j := begin(t, top, 0)
	req := jobtest.Grant(jobtest.Request(t, plan.Default, &Settings{Wanted: &job.Typed}), "fs:rw:"+top+"/user")
	child := jobtest.MustPrepare(t, req, j)
	assert.Contains(t, jobtest.Warnings(child), "this session keeps no journal")
	assert.True(t, child.Plan.Performs.Changes)
	require.Zero(t, overwrite(t, child, top+"/user/a"))
	assert.Equal(t, 1, modified(j))
}

func TestInheritedFileIsSavedAtTheStart(t *testing.T) {
	top := jobtest.Tree(t, "user/a")
	file, err := os.OpenFile(top+"/user/a", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	j := begin(t, top, 0, int(file.Fd()))
	_, err = file.WriteString("new")
	require.NoError(t, err)
	assert.Equal(t, 1, modified(j))
}

func TestChangeThatCannotBeSavedIsDenied(t *testing.T) {
	top := jobtest.Tree(t, "user/a")
	j := begin(t, top, 1)
	assert.Equal(t, unix.EDQUOT, overwrite(t, j, top+"/user/a"))
	assert.Zero(t, modified(j))
	assert.Equal(t, unix.EIO, overwrite(t, j, top+"/user/a"), "the journal is sealed")
}

func TestOnlyAProfileSettlesForNoJournal(t *testing.T) {
	_, err := jobtest.Prepare(t, jobtest.Request(t, plan.KernelOnly, &Settings{Wanted: &job.Typed}), nil)
	require.ErrorContains(t, err, "there can be no journal: with --kernel-only")
	_, err = jobtest.PrepareIn(t, jobtest.Request(t, plan.Default, &Settings{Wanted: &job.Typed}), jobtest.OnMac)
	require.ErrorContains(t, err, "needs Endpoint Security")
	j := jobtest.MustPrepare(t, jobtest.Request(t, plan.KernelOnly, &Settings{Wanted: new(job.Source)}), nil)
	assert.Contains(t, jobtest.Warnings(j), "its changes cannot be undone")
}
