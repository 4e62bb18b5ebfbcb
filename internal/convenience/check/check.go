// Package check asks the authorizer about an operation that nobody has tried.
package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// Operations are those that can be asked about.
var Operations = []esauth.Operation{
	esauth.Read, esauth.Write, esauth.Create, esauth.Open, esauth.Delete, esauth.Rename, esauth.Execute,
	esauth.MetadataRead, esauth.MetadataWrite, esauth.DirectoryEnumerate, esauth.Link, esauth.Unknown,
	esauth.Connect, esauth.Listen, esauth.PTY, esauth.Signal,
}

// Evaluate returns a decision record for the request's session, and another for
// that of its programs if they are narrowed.
func Evaluate(req *job.Request, host plan.Host, op esauth.Operation, targets []string) ([]esauth.Record, error) {
	if !slices.Contains(Operations, op) {
		return nil, fmt.Errorf("there is no operation %q", op)
	}
	if req.Mode == plan.KernelOnly {
		req.Hardlinks = policy.AllowLinks
	} else if req.Mode == plan.Fast && req.Hardlinks == policy.DenyLinks {
		req.Hardlinks = policy.ReadLinks // reads are left to the kernel, which does not count names
	}
	req.DryRun, req.TempDir = true, false
	j, err := job.Prepare(req, job.Setting{Host: host, Find: resolve.Find})
	if err != nil {
		return nil, err
	}
	defer j.Close()

	q := question{req: req, op: op, event: event.Event{Call: "check"}}
	defer q.close()
	if err := q.pose(targets); err != nil {
		return nil, err
	}
	authorizer := esauth.NewAuthorizer(string(req.Home))
	var records []esauth.Record
	for s := j.Session; s != nil; s = s.Children {
		if req.Mode != plan.KernelOnly {
			addPrivateDirs(s.Policy)
		}
		r := authorizer.Evaluate(s, q.op, &q.event)
		if r.Children = s.IsChildren(); r.Policy.Decision == esauth.Deny && j.Plan.HeldBy()[r.Observation.Operation] == string(plan.Nobody) {
			r.Policy = esauth.Policy{Decision: esauth.NotGoverned, Reason: fmt.Sprintf("nobody holds it in %s mode", j.Plan.Mode)}
		}
		records = append(records, r)
	}
	return records, nil
}

// question is the event that the operation would be.
type question struct {
	req   *job.Request
	op    esauth.Operation
	event event.Event
}

func (q *question) close() {
	q.event.Object.Close()
	q.event.Second.Close()
	if q.event.Image != nil {
		q.event.Image.Close()
	}
}

func (q *question) pose(targets []string) (err error) {
	e := &q.event
	most := map[esauth.Operation]int{esauth.Rename: 2, esauth.Link: 2, esauth.Execute: len(targets)}[q.op]
	switch {
	case q.op == esauth.PTY:
		e.Own = true
		return nil
	case len(targets) == 0 || targets[0] == "":
		return fmt.Errorf("%s needs a target", q.op)
	case len(targets) > max(1, most):
		return fmt.Errorf("too many targets for %s", q.op)
	}
	target := targets[0]
	switch q.op {
	case esauth.Unknown, esauth.Signal:
		e.Target = target // nothing that exists now is in a session yet to start
		return nil
	case esauth.Execute:
		return q.poseExec(targets)
	case esauth.Connect, esauth.Listen:
		if !strings.HasPrefix(target, "/") && !strings.HasPrefix(target, ".") {
			return q.poseEndpoint(target)
		}
		if q.op == esauth.Listen {
			q.op = esauth.Create
		}
	case esauth.Rename, esauth.Link:
		if e.Second, err = q.find(targets[len(targets)-1], true); err != nil {
			return err
		}
		if len(targets) == 1 {
			e.Second.Missing = syscall.ENOENT // some new name in the same directory
		}
	}
	namesEntry := slices.Contains([]esauth.Operation{esauth.Create, esauth.Delete, esauth.Rename, esauth.Link}, q.op)
	if e.Object, err = q.find(target, namesEntry); err != nil {
		return err
	}
	switch {
	case q.op == esauth.Write && !e.Object.Exists():
		q.op = esauth.Create
	case q.op == esauth.Read && e.Object.IsDir():
		q.op = esauth.DirectoryEnumerate
	}
	if e.Object.ByDescriptor {
		e.Held = policy.WriteAccess
	}
	e.Own = e.Object.Path == "/dev/tty" || e.Object.Path == "/dev/ptmx"
	return nil
}

func (q *question) find(path string, namesEntry bool) (*resolve.Object, error) {
	if !strings.HasPrefix(path, "/") {
		path = string(q.req.Dir) + "/" + path
	}
	o, err := lookUp(path, namesEntry)
	if err != nil {
		return nil, fmt.Errorf("cannot resolve %q: %w", path, err)
	}
	return o, nil
}

func (q *question) poseExec(argv []string) (err error) {
	search := exec.Search{Path: string(q.req.SearchPath), Dir: string(q.req.Dir), Find: resolve.Find}
	pin, found := search.Pin(argv[0])
	if !found {
		return fmt.Errorf("%q is not on PATH", argv[0])
	}
	e := &q.event
	if e.Object, err = q.find(pin.Found, false); err == nil {
		e.Argv, e.Image = argv, exec.Predict(e.Object, argv, resolve.Find)
	}
	return err
}

func (q *question) poseEndpoint(target string) error {
	facets, err := grant.ParseSpec("net:connect:" + target)
	if bad, ok := errors.AsType[*grant.SpecError](err); ok {
		return fmt.Errorf("bad address %q: %s", target, bad.Reason)
	}
	q.event.Endpoint = policy.WithDefaultPort(facets[0]).Endpoint()
	if q.event.Endpoint.Host == "localhost" {
		q.event.Target, q.event.Endpoint.Host = q.event.Endpoint.String(), "127.0.0.1"
	}
	return nil
}
