// Package check says what would come of an operation that nobody has tried.
package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/session"
)

// Operations are those that can be asked about.
var Operations = []esauth.Operation{
	esauth.Read, esauth.Write, esauth.Create, esauth.Open, esauth.Delete, esauth.Rename, esauth.Execute,
	esauth.MetadataRead, esauth.MetadataWrite, esauth.DirectoryEnumerate, esauth.Link, esauth.Unknown,
	esauth.Connect, esauth.Listen, esauth.PTY, esauth.Signal,
}

// Evaluate returns a decision record for the request's session, and another for
// that of its programs if they are narrowed.
func Evaluate(req *job.Request, p *plan.Plan, op esauth.Operation, targets []string) ([]esauth.Record, error) {
	if !slices.Contains(Operations, op) {
		return nil, fmt.Errorf("there is no operation %q", op)
	}
	req.TempDir = false
	j, err := job.Prepare(req, job.Setting{Plan: p, Find: resolve.Find})
	if err != nil {
		return nil, err
	}
	defer j.Close()

	q := question{req: req, plan: p, policy: j.Session.Policy, op: op, asked: op, event: event.Event{Call: "check"}}
	defer q.close()
	if err := q.pose(targets); err != nil {
		return nil, err
	}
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

func (q *question) evaluate(s *session.Session, e event.Event) esauth.Record {
	return esauth.NewAuthorizer(string(q.req.Home)).Evaluate(s, q.op, &e)
}

// answer joins what policy says to what would happen.
func (q *question) answer(s *session.Session) (r esauth.Record, err error) {
	p, e := q.plan, q.asSeenIn(s)
	r = q.evaluate(s, e)
	op, isAllowed := r.Observation.Operation, r.Policy.Decision == esauth.Allow
	happens := isAllowed || s.Learning
	if !s.Learning && (isAllowed || !p.Asks(op)) {
		happens, err = q.getsThrough(s, op, &e)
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

// question is the event that the operation would be.
type question struct {
	req    *job.Request
	plan   *plan.Plan
	policy *policy.Policy // whose private directories the paths lead through
	op     esauth.Operation
	// asked is the operation as it was given. Binding a socket and writing a new file are judged as a create.
	asked esauth.Operation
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
		flags, _ := unix.FcntlInt(uintptr(e.Object.FD), unix.F_GETFL, 0)
		if mode := flags & unix.O_ACCMODE; (q.op != esauth.Write || mode != unix.O_RDONLY) && (q.op != esauth.Read || mode != unix.O_WRONLY) {
			e.Held = policy.WriteAccess
		}
	}
	e.Own = e.Object.Path == "/dev/tty" || e.Object.Path == "/dev/ptmx"
	return nil
}

func (q *question) find(path string, namesEntry bool) (*resolve.Object, error) {
	if !strings.HasPrefix(path, "/") {
		path = string(q.req.Dir) + "/" + path
	}
	o, err := lookUp(q.policy, path, namesEntry)
	if err != nil {
		return nil, fmt.Errorf("cannot resolve %q: %w", path, err)
	}
	return o, nil
}

func (q *question) poseExec(argv []string) (err error) {
	pin, found := q.req.Search(resolve.Find).Pin(argv[0])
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
