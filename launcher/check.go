package launcher

import (
	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/convenience/check"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/wire"
)

// Check says what would be decided if the command tried an operation, in its mode.
// It runs nothing. The target is a path, two for a rename or link, a
// command line for Execute, or HOST:PORT. If Children is set, a second record
// answers for the programs that the command starts.
func (c *Cmd) Check(op esauth.Operation, target ...string) ([]esauth.Record, error) {
	// Only a dry run knows what an enclosing session leaves of the grant, and how that is enforced.
	req, p, starts, err := c.dryRun()
	if err != nil {
		return nil, err
	}
	if p.Mode == "" {
		return nil, wire.ErrOtherRelease
	}
	req.Facets = effective(starts[0])
	if req.NarrowChildren {
		req.Children = effective(starts[1])
	}
	return check.Evaluate(req, p, op, target)
}

func effective(start esauth.Record) (facets []job.Facets) {
	for _, g := range start.Grant {
		facets = append(facets, job.Facets{Specs: []string{g.Spec}, Origin: job.Text(g.Origin), Optional: true})
	}
	return facets
}
