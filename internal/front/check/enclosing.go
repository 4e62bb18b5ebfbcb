package check

import (
	"os"
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/room/guard"
)

// EvaluateWithin is evaluateRequest for a caller that may itself be in a session. The guards are those of its start record.
func EvaluateWithin(guards []esauth.Guard, req *job.Request, p *plan.Plan, op esauth.Operation, targets []string) ([]esauth.Record, error) {
	records, err := evaluateRequest(req, p, op, targets)
	if err != nil {
		return nil, err
	}
	// Each session is asked alone, since its exceptions lift only its own guards.
	for len(guards) > 0 {
		owner, outer := guards[0].Session, *req
		outer.Guards = nil
		for ; len(guards) > 0 && guards[0].Session == owner; guards = guards[1:] {
			g := guards[0]
			rule := job.Guard{Kind: guard.Kind(g.Kind), Pattern: job.Text(g.Pattern), Origin: job.Text(g.Origin)}
			rule.IsReserved = g.Origin == guard.OriginReserved // a record has only the label
			outer.Guards = append(outer.Guards, rule)
		}
		if owner == "" {
			continue
		}
		refusal, err := askGuards(&outer, p, op, targets)
		if err != nil {
			return nil, err
		}
		for i := range records {
			if refusal != nil && records[i].Policy.Decision == esauth.Allow {
				records[i].Policy = esauth.Policy{Decision: esauth.Deny, DeniedBy: owner, Guard: refusal.Guard, Reason: "in an enclosing session, " + refusal.Reason}
			}
		}
	}
	return records, nil
}

var changes = []esauth.Operation{esauth.Write, esauth.MetadataWrite, esauth.Create, esauth.Delete, esauth.Rename, esauth.Link}

// askGuards returns the refusal of one of a request's guards, or nil.
func askGuards(req *job.Request, p *plan.Plan, op esauth.Operation, targets []string) (*esauth.Policy, error) {
	answers, err := evaluateRequest(req, p, op, targets)
	switch {
	case err != nil:
		return nil, err
	case answers[0].Policy.Guard != esauth.Guard{} && !isOwn(answers[0]):
		return &answers[0].Policy, nil
	case slices.Contains(changes, op):
		// From in here a hidden file seems absent, and so free to be made.
		return askGuards(req, p, esauth.Read, targets[:1])
	}
	return nil, nil
}

// isOwn reports whether a file that seems hidden can be seen, as it can if the enclosing session made it.
func isOwn(answer esauth.Record) bool {
	if !slices.Contains([]guard.Kind{guard.Hide, guard.HideDotenv}, guard.Kind(answer.Policy.Guard.Kind)) {
		return false
	}
	_, err := os.Stat(answer.Observation.Resource.CanonicalPath.Value)
	return err == nil
}
