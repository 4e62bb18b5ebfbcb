package view

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/test/jobtest"
	"github.com/contain/contain/session"
)

// mapping is a room that says that a session has a private directory.
type mapping struct {
	job.Base
	dir    string
	isLive bool
}

func (m mapping) Open(*job.Job) (job.Room, error) { return m, nil }
func (m mapping) Mappings() []policy.Mapping      { return []policy.Mapping{{Dir: m.dir}} }
func (mapping) Locate(canonical, _ string) string { return canonical }
func (mapping) Name(canonical string) string      { return canonical }
func (mapping) Above(string) string               { return "" }

func (m mapping) Attach(s *session.Session) error {
	s.Policy.Mapper, s.IsLive = m, m.isLive
	return nil
}

// unbuilt returns the room of a job that was prepared without the room, so that nothing is mounted.
func unbuilt(t *testing.T, req *job.Request) *room {
	return &room{Base: job.Base{Job: jobtest.MustPrepare(t, req, nil)}, settings: new(Settings)}
}

func TestGrantThatGetsNoViewHasThePlanWithoutOne(t *testing.T) {
	top := jobtest.Tree(t, "token")
	for _, c := range []struct {
		cause, spec string
		settings    Settings
		private     *mapping
	}{
		{cause: "turned off", spec: "exec:full", settings: Settings{IsOff: true}},
		{cause: "/dev/pts", spec: "fs:ro:/dev"},
		{cause: "resolver", spec: "fs:rw:/etc"},
		{cause: "private directory", spec: "fs:ro:" + top + "/token", private: &mapping{dir: top}},
		{cause: "private directory", spec: "exec:full", private: &mapping{dir: top, isLive: true}},
	} {
		prepare := func(rooms ...job.Settings) *job.Job {
			if c.private != nil {
				rooms = append(rooms, c.private)
			}
			req := jobtest.Grant(jobtest.Request(t, plan.Fast, rooms...), c.spec)
			req.NarrowChildren = c.private != nil
			return jobtest.MustPrepare(t, req, nil)
		}
		j := prepare(&c.settings)
		require.Len(t, jobtest.Described(j), 1)
		assert.Regexp(t, "^"+NoViewSetting+".*"+c.cause, jobtest.Described(j)[0])
		assert.Equal(t, prepare().Plan, j.Plan, c.cause)

		child := jobtest.MustPrepare(t, jobtest.Request(t, plan.Default, new(Settings)), j)
		assert.Equal(t, jobtest.Described(j), jobtest.Described(child))
	}
}

func TestProgramsThatHaveAllThatIsMountedAreNoObstacle(t *testing.T) {
	top := jobtest.Tree(t, "token")
	req := jobtest.Grant(jobtest.Request(t, plan.Fast, mapping{dir: top}), "fs:ro:"+top+"/token")
	req.NarrowChildren = true
	req.Children = []job.Facets{job.FacetsOf(grant.MustParse("fs:ro:"+top+"/token"), policy.RoleTyped, "", false)}
	assert.Empty(t, unbuilt(t, req).obstacle())
}

func TestOnlyFastTriesAView(t *testing.T) {
	for _, mode := range []plan.Mode{plan.Default, plan.Fast, plan.KernelOnly, plan.Learn} {
		j := &job.Job{Request: jobtest.Request(t, mode)}
		opened, err := new(Settings).Open(j)
		require.NoError(t, err)
		assert.Equal(t, mode == plan.Fast, opened != nil, mode)
		assert.Equal(t, mode == plan.Fast, j.Hooks.Mount != nil, mode)
	}
}

func TestViewNeedsTrapsOnlyForAnInheritedDirectory(t *testing.T) {
	req := jobtest.Grant(jobtest.Request(t, plan.Fast, jobtest.Mounted{}), "net:connect:host.test")
	r := unbuilt(t, req)
	assert.Zero(t, r.Needs(true))
	assert.Empty(t, jobtest.TrappedReads(r.Job), "the skeleton serves the resolver's files")

	dir, err := os.Open(t.TempDir())
	require.NoError(t, err)
	defer dir.Close()
	req.Descriptors = []int{int(dir.Fd())}
	assert.Equal(t, plan.SeesStats, r.Needs(true))
	assert.Zero(t, r.Needs(false))
}
