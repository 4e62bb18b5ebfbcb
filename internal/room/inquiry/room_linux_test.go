package inquiry

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/test/jobtest"
)

// caller is a process that notes the verdict on its call.
type caller struct{ verdict event.Verdict }

func (*caller) Describe() esauth.Process { return esauth.Process{} }

func (c *caller) Answer(v event.Verdict) esauth.Enforcement {
	c.verdict = v
	return esauth.Enforcement{Outcome: esauth.Blocked}
}

// fixture is a session that is granted nothing, and a directory that is hidden from the session.
type fixture struct {
	*job.Job
	t      *testing.T
	hidden string
}

func newFixture(t *testing.T, caution string) fixture {
	cautioner := func(esauth.Record, bool) func(Told) string { return func(Told) string { return caution } }
	return fixtureWith(t, &Settings{Cautioner: cautioner})
}

func fixtureWith(t *testing.T, settings *Settings) fixture {
	req := jobtest.Request(t, plan.Default, settings)
	site := job.Site{Host: jobtest.Linux, Find: resolve.Find, Authorizer: esauth.NewAuthorizer(string(req.Home))}
	j, err := jobtest.PrepareIn(t, req, site)
	require.NoError(t, err)
	j.Authorizer.Begin(j.Session, j.StartRecord(), event.Nothing, nil)
	f := fixture{j, t, resolve.Canonical(t.TempDir())}
	require.NoError(t, os.WriteFile(f.hidden+"/present", nil, 0o600))
	return f
}

func (f fixture) failToRead(name string) {
	o, err := resolve.Find(f.hidden + "/" + name)
	require.NoError(f.t, err)
	defer o.Close()
	var c caller
	f.Authorizer.Authorize(f.Session, esauth.Read, &event.Event{Call: "openat", Object: o}, &c)
	require.NotZero(f.t, c.verdict.Errno)
}

func (f fixture) recent() []Told {
	reply, err := f.AnswererOf(topic)(f.Session, []byte("{}"))
	require.NoError(f.t, err)
	return reply.(*Answer).Recent
}

func TestOnlyALiveSessionLearnsThatAHiddenFileExists(t *testing.T) {
	f := newFixture(t, "")
	f.failToRead("present")
	f.failToRead("absent")
	recent := f.recent()
	require.Len(t, recent, 2)
	for i, path := range []string{f.hidden + "/present", f.hidden + "/absent"} {
		assert.Equal(t, Told{
			Time: recent[i].Time, Verb: "read", Name: path, Reason: esauth.OutsideGrant, IsHidden: true,
			Flags: []string{"--grant", "fs:ro:" + path},
		}, recent[i])
	}
	f.Session.IsLive = true
	f.failToRead("present")
	assert.True(t, f.recent()[1].Exists)
}

func TestHistoryIsBoundedAndHasEachDenialOnce(t *testing.T) {
	f := newFixture(t, "")
	for i := range maxRecent + 1 {
		f.failToRead(strconv.Itoa(i))
		f.failToRead(strconv.Itoa(i))
	}
	recent := f.recent()
	require.Len(t, recent, maxRecent)
	assert.Equal(t, f.hidden+"/1", recent[0].Name)
}

func TestRiskyOrUnjudgedFlagsAreWithheld(t *testing.T) {
	for caution, f := range map[string]fixture{"risky": newFixture(t, "risky"), "": fixtureWith(t, new(Settings))} {
		f.failToRead("present")
		told := f.recent()[0]
		assert.Nil(t, told.Flags)
		assert.Equal(t, caution, told.Caution)
	}
}

func TestQuestionOfAnotherReleaseIsRefused(t *testing.T) {
	f := newFixture(t, "")
	_, err := f.AnswererOf(topic)(f.Session, []byte(`{"Unknown":true}`))
	assert.ErrorIs(t, err, wire.ErrOtherRelease)
}
