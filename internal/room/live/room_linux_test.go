package live

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/test/jobtest"
)

var wanted = &Settings{Wanted: &job.Typed}

// running prepares a job, and opens its sessions as a supervisor would. The job has no guards.
func running(t *testing.T, req *job.Request, parent *job.Job) *job.Job {
	j := jobtest.MustPrepare(t, req, parent)
	j.Authorizer = esauth.NewAuthorizer("")
	j.Hooks.Restrict = func(_, _ []string, _ []job.Rule) (func(), error) { return func() {}, nil }
	for s := j.Session; s != nil; s = s.Children {
		require.NoError(t, s.Open())
	}
	return j
}

func widen(j *job.Job, specs ...string) error {
	_, err := j.Widen(job.Change{Specs: specs})
	return err
}

func TestAdditionCanBeTakenBack(t *testing.T) {
	top := jobtest.Tree(t, "start/ a/ b/")
	j := running(t, jobtest.Grant(jobtest.Request(t, plan.Default, wanted), "fs:rw:"+top+"/start"), nil)
	p := j.Session.Policy
	var wasOpen []bool // as each change's guards were applied, and then as it was followed
	note := func() { wasOpen = append(wasOpen, p.CanWrite(top+"/a")) }
	j.Hooks.Restrict = func(_, _ []string, _ []job.Rule) (func(), error) { return note, nil }
	j.Hooks.Follow = append(j.Hooks.Follow, note)

	done, err := j.Widen(job.Change{Specs: job.Texts{"fs:rw:" + top + "/a"}, Lifted: job.Texts{"key"}})
	require.NoError(t, err)
	want := esauth.Change{Action: esauth.Added, Specs: []string{"fs:rw:" + top + "/a"}, Unguard: []string{"key"}}
	assert.Equal(t, want, done)
	require.Error(t, widen(j, "fs:rw:"+top+"/b", "pty:on"))
	assert.False(t, p.CanWrite(top+"/b"), "a change is made whole or not at all")

	_, err = j.Widen(job.Change{Revokes: true, Specs: job.Texts{"fs:rw:" + top + "/start"}})
	require.ErrorContains(t, err, "what was granted at the start cannot be taken back")
	_, err = j.Widen(job.Change{Revokes: true, Specs: job.Texts{"fs:rw:" + top}, Lifted: job.Texts{"other"}})
	require.ErrorContains(t, err, "not among the exceptions")
	done, err = j.Widen(job.Change{Revokes: true, Specs: job.Texts{"fs:rw:" + top}, Lifted: job.Texts{"key"}})
	require.NoError(t, err)
	want.Action = esauth.Revoked
	assert.Equal(t, want, done)
	assert.Equal(t, []bool{false, true, false, false}, wasOpen)
	assert.True(t, p.CanWrite(top+"/start"))

	j.Stop()
	assert.ErrorIs(t, widen(j, "fs:rw:"+top+"/a"), os.ErrProcessDone)
}

func TestWhatCannotBeAdded(t *testing.T) {
	top := jobtest.Tree(t, "start/ other/ own/journals/")
	require.NoError(t, os.Symlink(top+"/other", top+"/start/link"))
	inMode := func(mode plan.Mode) *job.Job {
		req := jobtest.Grant(jobtest.Request(t, mode, wanted), "fs:rw:"+top+"/start")
		req.Reserved, req.Unreadable = job.Texts{top + "/own"}, job.Texts{top + "/own/journals"}
		return running(t, req, nil)
	}
	j := inMode(plan.Default)
	for spec, cause := range map[string]string{
		"fs:ro:" + top + "/start/link": "the command can change the symlink",
		"fs:ro:" + top + "/absent":     "does not exist",
		"fs:rw:" + top + "/own":        "contain's own settings",
		"fs:ro:" + top:                 "contain's own settings",
		"fs:ro:/dev":                   "the terminals and processes",
		"pty:on":                       "streams were chosen",
	} {
		assert.ErrorContains(t, widen(j, spec), cause)
	}
	assert.ErrorContains(t, widen(inMode(plan.Fast), "fs:ro:"+top+"/other"), "with no mount view the kernel alone")
	assert.ErrorContains(t, widen(inMode(plan.Fast), "net:connect:host.test"), "names resolve only if")
	assert.ErrorContains(t, widen(inMode(plan.KernelOnly), "fs:ro:"+top+"/other"), "cannot change: with --kernel-only")
	assert.ErrorContains(t, widen(inMode(plan.Learn), "fs:ro:"+top+"/other"), "nothing is enforced while learning")
}

func TestChildSessionGetsOnlyThePartThatItAskedFor(t *testing.T) {
	top := jobtest.Tree(t, "a/ b/")
	parent := running(t, jobtest.Request(t, plan.Default, wanted), nil)
	child := running(t, jobtest.Grant(jobtest.Request(t, plan.Default, wanted), "fs:ro:"+top+"/a"), parent)
	assert.Contains(t, jobtest.Warnings(child), "a child session is not live")
	assert.False(t, child.Session.IsLive)
	require.ErrorContains(t, widen(child, "fs:ro:"+top), "cannot change")

	done, err := parent.Widen(job.Change{Specs: job.Texts{"fs:rw:" + top}})
	require.NoError(t, err)
	assert.Equal(t, []esauth.ChildChange{{Session: child.ID, HasChanged: true}}, done.Children)
	p := child.Session.Policy
	assert.NotNil(t, p.Reach(top+"/a").Root)
	assert.False(t, p.CanWrite(top+"/a"))
	assert.Nil(t, p.Reach(top+"/b").Root)
}

func TestCommandsProgramsFollowOnlyIfAskedTo(t *testing.T) {
	top := jobtest.Tree(t, "")
	for _, follows := range []bool{false, true} {
		settings := &Settings{Wanted: &job.Typed, Ask: time.Minute, ChildrenFollow: follows}
		req := jobtest.Request(t, plan.Default, settings)
		req.NarrowChildren = true
		j := running(t, req, nil)
		require.NoError(t, widen(j, "fs:rw:"+top))
		programs := j.Session.Children
		assert.Equal(t, follows, programs.Policy.CanWrite(top))
		assert.Equal(t, follows, esauth.HooksOf(programs).Ask != nil)
		assert.NotNil(t, esauth.HooksOf(j.Session).Ask)
	}
}

func TestNothingIsAskedOfAFixedGrant(t *testing.T) {
	j := running(t, jobtest.Request(t, plan.KernelOnly, &Settings{Ask: time.Minute}), nil)
	assert.False(t, j.Session.Asks)
	assert.Contains(t, jobtest.Warnings(j), "nothing will be asked")
}

func TestOnlyMountsNeedMoreTraps(t *testing.T) {
	for name, c := range map[string]struct {
		settings    *Settings
		hasChildren bool
		mounted     string
	}{
		"plain":               {new(Settings), false, ""},
		"children":            {new(Settings), true, ""},
		"live":                {wanted, false, "f"},
		"live, with children": {wanted, true, "fd"},
		"questions":           {&Settings{Ask: time.Minute}, false, "fdsl"},
	} {
		trapped := func(rooms ...job.Settings) string {
			req := jobtest.Request(t, plan.Fast, rooms...)
			req.NarrowChildren = c.hasChildren
			return jobtest.TrappedReads(jobtest.MustPrepare(t, req, nil))
		}
		assert.Equal(t, c.mounted, trapped(c.settings, jobtest.Mounted{}), name)
		assert.Empty(t, trapped(c.settings), name)
	}
}
