package launcher

import (
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/check"
)

// DryRun runs nothing, and returns the start record of each session that Run would make: the command's session, and
// then the session of its programs if Children is set.
func (c *Cmd) DryRun() ([]esauth.Record, error) {
	_, _, starts, err := c.dryRun()
	if err == nil {
		starts[0].Settings = append(starts[0].Settings, c.lastNotes()...)
	}
	return starts, err
}

// Check says what would be decided if the command tried an operation, in the Cmd's mode. Check runs nothing.
// The target is a path, two paths for a rename or link, a command line for Execute, or HOST:PORT. If Children is set,
// a second record answers for the programs that the command starts.
func (c *Cmd) Check(op esauth.Operation, target ...string) ([]esauth.Record, error) {
	// Only a dry run knows what an enclosing session leaves of the grant, and how that is enforced.
	req, preview, starts, err := c.dryRun()
	if err != nil {
		return nil, err
	}
	req.Facets = append(preview.Facets, c.unmadeIn(c.Profiles)...)
	if req.NarrowChildren {
		req.Children = append(preview.Children, c.unmadeIn(c.Children.Profiles)...)
	}
	roomsOf(req).Relay.Secrets = nil // The hosts of the secrets are among the facets.
	return check.EvaluateWithin(starts[0].Guards, req, &preview.Plan, op, target)
}

// unmadeIn returns the facets of the directories that a run would make first.
func (c *Cmd) unmadeIn(profiles []Profile) (facets []job.Facets) {
	for _, p := range profiles {
		for _, facet := range p.Grant.Facets() {
			if slices.Contains(c.unmade, facet.Path()) {
				facets = append(facets, job.FacetsOf(grant.New(facet), p.role(), p.origin(p.Name), false))
			}
		}
	}
	return facets
}

func (c *Cmd) dryRun() (req *job.Request, p job.Preview, starts []esauth.Record, err error) {
	keepStart := func(r esauth.Record) {
		if r.Type == esauth.StartRecord {
			starts = append(starts, r)
		}
	}
	if req, err = c.request(true); err == nil {
		p, err = supervisor.DryRun(req, supervisor.Client{Streams: [3]int{-1, -1, -1}, Warn: c.warn, Record: keepStart})
	}
	if err != nil {
		return nil, p, nil, c.startError(err)
	}
	return req, p, starts, nil
}
