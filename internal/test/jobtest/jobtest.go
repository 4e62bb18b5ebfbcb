// Package jobtest prepares jobs for the unit tests of rooms. It starts no process.
package jobtest

import (
	"testing"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// Linux is a host with every ability.
var Linux = plan.Host{OS: "linux", Landlock: 9}

// Rooms implements job.Rooms for the settings of some rooms.
type Rooms []job.Settings

func (r Rooms) List() []job.Settings { return r }
func (r Rooms) Blank() job.Rooms     { return nil }

// Request returns a dry run in a new directory, which is also its home and its place for temporary files.
func Request(t *testing.T, mode plan.Mode, rooms ...job.Settings) *job.Request {
	dir := job.Text(resolve.Canonical(t.TempDir()))
	return &job.Request{
		Dir: dir, Home: dir, TempBase: dir, Mode: mode, Hardlinks: policy.DenyLinks, DryRun: true, Rooms: Rooms(rooms),
	}
}

// Grant adds specs to a request, as the user would type them.
func Grant(req *job.Request, specs ...string) *job.Request {
	req.Facets = append(req.Facets, job.FacetsOf(grant.MustParse(specs...), policy.RoleTyped, policy.OriginGrant, false))
	return req
}

// Prepare is job.Prepare on Linux, inside a parent if that is not nil. The job is closed with the test.
func Prepare(t *testing.T, req *job.Request, parent *job.Job) (*job.Job, error) {
	return PrepareIn(t, req, job.Site{Host: Linux, Find: resolve.Find, Parent: parent})
}

// PrepareIn is Prepare in any site.
func PrepareIn(t *testing.T, req *job.Request, site job.Site) (*job.Job, error) {
	j, err := job.Prepare(req, site)
	if err == nil {
		t.Cleanup(j.Close)
	}
	return j, err
}
