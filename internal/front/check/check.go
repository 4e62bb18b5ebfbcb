// Package check says what would come of an operation that nobody has tried.
package check

import (
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/inquiry"
)

// evaluateRequest returns a decision record for the request's session, and another for
// the session of its programs if they are narrowed.
func evaluateRequest(req *job.Request, p *plan.Plan, op esauth.Operation, targets []string) ([]esauth.Record, error) {
	req.TempDir, req.DryRun = false, true
	j, err := job.Prepare(req, job.Site{Host: plan.Host{OS: runtime.GOOS}, FixedPlan: p, Find: findAsIfMade(req)})
	if err != nil {
		return nil, err
	}
	defer j.Close()
	var records []esauth.Record
	for s := j.Session; s != nil; s = s.Children {
		asker := inquiry.Asker{Viewer: viewer{s.Policy}, Session: s, Search: req.Search(resolve.Find), FlagsOf: flagsOf}
		posed, err := inquiry.Pose(op, targets, asker)
		if err != nil {
			return nil, err
		}
		r, err := (&question{posed, op, req, p}).answer()
		if posed.Close(); err != nil {
			return nil, err
		}
		r.Children = s.IsChildren()
		records = append(records, r)
	}
	return records, nil
}

// viewer is this process, as it would see the files in a session of which it is the only member.
type viewer struct{ *policy.Policy }

func (v viewer) OwnsTerminal(o *resolve.Object, _ bool) bool {
	return o.Path == "/dev/tty" || o.Path == "/dev/ptmx"
}

func flagsOf(fd int) operation.OpenFlags {
	flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	return operation.OpenFlags(flags)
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

// isUnmade reports whether a file lies in a granted directory that does not exist yet, and so has no kernel rule.
func (q *question) isUnmade() bool {
	return slices.ContainsFunc([]*resolve.Object{q.Event.Object, q.Event.Second}, func(o *resolve.Object) bool {
		if o == nil {
			return false
		}
		root := q.Session.Policy.Reach(o.Path).Root
		return root != nil && root.Anchor != nil && root.Anchor.Stat().ID == resolve.ID{}
	})
}

// question is an operation, and the run that it is asked of.
type question struct {
	*inquiry.Posed
	// asked is the operation as the user gave it, which may differ from the Kind that it comes to.
	asked esauth.Operation
	req   *job.Request
	plan  *plan.Plan
}

func (q *question) evaluate() esauth.Record {
	return esauth.NewAuthorizer(string(q.req.Home)).Evaluate(q.Session, q.Kind, new(q.Event))
}

// answer joins what policy says to what would happen.
func (q *question) answer() (esauth.Record, error) {
	s, p := q.Session, q.plan
	release, err := q.complete()
	if err != nil {
		return esauth.Record{}, err
	}
	defer release()
	r := q.evaluate()
	op, isAllowed := r.Observation.Operation, r.Policy.Decision == esauth.Allow
	happens := isAllowed || s.Learning
	if !s.Learning && (isAllowed && !q.isUnmade() || !isAllowed && !p.Asks(op)) {
		happens = q.getsThrough(op, isAllowed)
	}
	switch {
	case happens && !isAllowed:
		r.Policy = inquiry.NotGoverned(p.Mode)
	case !happens && isAllowed:
		reason := fmt.Sprintf("the kernel refuses it in %s mode, whatever the grant", p.Mode)
		r.Policy = esauth.Policy{Decision: esauth.Deny, DeniedBy: s.ID, Reason: reason}
	}
	if row := p.Row(op); row.Holder == plan.Nobody && row.Limit != "" {
		r.Policy.Reason += " (" + row.Limit + ")"
	}
	return r, nil
}
