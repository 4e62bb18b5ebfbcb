package check

import (
	"cmp"
	"os"
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/wiring"
)

// EvaluateWithin is evaluateRequest for a caller that may itself be in a session. The guards are those of its start record.
func EvaluateWithin(guards []esauth.Guard, req *job.Request, p *plan.Plan, op esauth.Operation, targets []string) ([]esauth.Record, error) {
	records, err := evaluateRequest(req, p, op, targets)
	if err != nil {
		return nil, err
	}
	// Each session is asked alone, since its exceptions lift only its own guards.
	for len(guards) > 0 {
		owner, outer, rooms := guards[0].Session, *req, *req.Rooms.(*wiring.Settings)
		outer.Rooms, rooms.Guard.Rules = &rooms, nil
		lists := map[string]int{} // a record tells the lists apart only by their origins
		for ; len(guards) > 0 && guards[0].Session == owner; guards = guards[1:] {
			g := guards[0]
			lists[g.Origin] = cmp.Or(lists[g.Origin], len(lists)+1)
			rule := job.Rule{Kind: g.Kind, Pattern: job.Text(g.Pattern), Origin: job.Text(g.Origin), List: lists[g.Origin]}
			rooms.Guard.Rules = append(rooms.Guard.Rules, rule)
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
	if !slices.Contains([]pattern.Kind{pattern.Hide, pattern.HideDotenv}, pattern.Kind(answer.Policy.Guard.Kind)) {
		return false
	}
	_, err := os.Stat(answer.Observation.Resource.CanonicalPath.Value)
	return err == nil
}
