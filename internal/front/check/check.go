// Package check says what would come of an operation that nobody has tried.
package check

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/inquiry"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

// evaluateRequest returns a decision record for the request's session, and another for
// that of its programs if they are narrowed.
func evaluateRequest(req *job.Request, p *plan.Plan, op esauth.Operation, targets []string) ([]esauth.Record, error) {
	req.TempDir, req.DryRun = false, true
	j, err := job.Prepare(req, job.Setting{Plan: p, Find: findAsIfMade(req)})
	if err != nil {
		return nil, err
	}
	defer j.Close()

	posed, err := inquiry.Pose(op, targets, inquiry.Place{
		Search: req.Search(resolve.Find),
		LookUp: func(path string, namesEntry bool) (*resolve.Object, error) {
			return lookUp(j.Session.Policy, path, namesEntry)
		},
		Flags: func(fd int) int {
			flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
			return flags
		},
	})
	if err != nil {
		return nil, err
	}
	defer posed.Close()
	q := question{posed, req, p}
	var records []esauth.Record
	for s := j.Session; s != nil; s = s.Children {
		r, err := q.answer(s)
		if err != nil {
			return nil, err
		}
		r.Children = s.IsChildren()
		records = append(records, r)
	}
	return records, nil
}

// findAsIfMade finds an empty directory for each facet that is not optional and whose path does not exist. A run would make it first.
func findAsIfMade(req *job.Request) resolve.Finder {
	return func(name string) (*resolve.Object, error) {
		o, err := resolve.Find(name)
		isGranted := func(f job.Facets) bool {
			return !f.Optional && (slices.Contains(f.Specs, policy.ReadAccess.Spec(name)) || slices.Contains(f.Specs, policy.WriteAccess.Spec(name)))
		}
		if err != nil || o.Missing != unix.ENOENT || !slices.ContainsFunc(slices.Concat(req.Facets, req.Children), isGranted) {
			return o, err
		}
		o.Close()
		return resolve.Known(o.Path, resolve.Stat{Mode: unix.S_IFDIR | 0o700}), nil
	}
}

// isUnmade reports whether an object lies in a granted directory that does not exist yet, and so can have no rule in the kernel.
func isUnmade(p *policy.Policy, o *resolve.Object) bool {
	if o == nil {
		return false
	}
	root := p.Reach(o.Path).Root
	return root != nil && root.Anchor != nil && root.Anchor.Stat().ID == resolve.ID{}
}

func (q *question) evaluate(s *session.Session, e event.Event) esauth.Record {
	return esauth.NewAuthorizer(string(q.req.Home)).Evaluate(s, q.Op, &e)
}

// answer joins what policy says to what would happen.
func (q *question) answer(s *session.Session) (r esauth.Record, err error) {
	p, e := q.plan, q.asSeenIn(s)
	r = q.evaluate(s, e)
	op, isAllowed := r.Observation.Operation, r.Policy.Decision == esauth.Allow
	happens := isAllowed || s.Learning
	kernelDecides := !p.Asks(op)
	if isAllowed {
		kernelDecides = !isUnmade(s.Policy, e.Object) && !isUnmade(s.Policy, e.Second)
	}
	if kernelDecides && !s.Learning {
		happens, err = q.getsThrough(s, op, &e, isAllowed)
	}
	switch {
	case happens && !isAllowed:
		r.Policy = esauth.Policy{Decision: esauth.NotGoverned, Reason: fmt.Sprintf("nobody holds it in %s mode", p.Mode)}
	case !happens && isAllowed:
		r.Policy = esauth.Policy{Decision: esauth.Deny, DeniedBy: s.ID, Reason: fmt.Sprintf("the kernel refuses it in %s mode, whatever the grant", p.Mode)}
	}
	if row := p.Row(op); row.Holder == plan.Nobody && row.Limit != "" {
		r.Policy.Reason += " (" + row.Limit + ")"
	}
	return r, err
}

// question is the event that the operation would be, and the run that it is asked of.
type question struct {
	*inquiry.Posed
	req  *job.Request
	plan *plan.Plan
}
