// Package check says what would come of an operation that nobody has tried.
package check

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/room/inquiry"
	"github.com/contain/contain/internal/wiring"
)

// evaluateRequest returns a decision record for the request's session, and another for its programs if narrowed.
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
		posed.Close()
		if err != nil {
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

// findAsIfMade finds an empty directory at the missing path of each required facet, as a run would make one first.
func findAsIfMade(req *job.Request) resolve.Finder {
	all := slices.Concat(req.Facets, req.Children)
	return func(name string) (*resolve.Object, error) {
		o, err := resolve.Find(name)
		read, write := policy.ReadAccess.Spec(name), policy.WriteAccess.Spec(name)
		isGranted := func(f job.Facets) bool {
			return !f.Optional && (slices.Contains(f.Specs, read) || slices.Contains(f.Specs, write))
		}
		if err != nil || o.Missing != unix.ENOENT || !slices.ContainsFunc(all, isGranted) {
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

// question is an operation, and the run that the operation is asked about.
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

// EvaluateWithin is evaluateRequest for a caller that may be in a session. The guards come from the start record.
func EvaluateWithin(
	guards []esauth.Guard, req *job.Request, p *plan.Plan, op esauth.Operation, targets []string,
) ([]esauth.Record, error) {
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
			rule := job.Rule{Kind: g.Kind, Pattern: job.Text(g.Pattern), Origin: job.Text(g.Origin)}
			rule.List = lists[g.Origin]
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
				records[i].Policy = esauth.Policy{Decision: esauth.Deny, DeniedBy: owner, Guard: refusal.Guard}
				records[i].Policy.Reason = "in an enclosing session, " + refusal.Reason
			}
		}
	}
	return records, nil
}

var changes = []esauth.Operation{
	esauth.Write, esauth.MetadataWrite, esauth.Create, esauth.Delete, esauth.Rename, esauth.Link,
}

// askGuards returns the refusal of one of a request's guards, or nil.
func askGuards(req *job.Request, p *plan.Plan, op esauth.Operation, targets []string) (*esauth.Policy, error) {
	answers, err := evaluateRequest(req, p, op, targets)
	switch {
	case err != nil:
		return nil, err
	case answers[0].Policy.Guard != esauth.Guard{} && !isOwn(answers[0]):
		return &answers[0].Policy, nil
	case slices.Contains(changes, op):
		// From inside a session a hidden file seems absent, and so free to be made.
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
