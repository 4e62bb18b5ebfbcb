package launcher

import (
	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/convenience/check"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/supervisor"
)

// Check says what policy would decide if the command tried an operation. It runs
// nothing and enforces nothing. The target is a path, two for a rename or link, a
// command line for Execute, or HOST:PORT. If Children is set, a second record
// answers for the programs that the command starts.
func (c *Cmd) Check(op esauth.Operation, target ...string) ([]esauth.Record, error) {
	req, err := c.request()
	if err != nil {
		return nil, err
	}
	// Only a dry run knows what an enclosing session leaves of the grant.
	starts, err := c.DryRun()
	if err != nil {
		return nil, err
	}
	req.Mode, req.Facets = plan.Mode(starts[0].Mode), effective(starts[0])
	if req.NarrowChildren {
		req.Children = effective(starts[1])
	}
	return check.Evaluate(req, supervisor.Probe(), op, target)
}

func effective(start esauth.Record) (facets []job.Facets) {
	for _, g := range start.Grant {
		facets = append(facets, job.Facets{Specs: []string{g.Spec}, Origin: job.Text(g.Origin), Optional: true})
	}
	return facets
}
