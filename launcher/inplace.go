package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/convenience/check"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/core/wire"
)

// run is what a Cmd gathers as it runs.
type run struct {
	started bool
	remote  atomic.Pointer[remote] // callbacks may use it while Start runs

	user
	pipes
	projectRoot string
	session     string // known once it has a record
	ending      esauth.Ending
	journalKey  string // of the project, if there is a journal

	delivering sync.Mutex // makes the callbacks one at a time
	mu         sync.Mutex
	records    []esauth.Record
	warnings   []string
}

var errStarted = errors.New("launcher: the command has already been started")

// RunInPlace is Run for a program that exists to run this one command, as
// contain does. The calling process is the supervisor, which saves starting
// one: it forwards its signals, reaps every child and lends its own standard
// streams, in place of Stdin, Stdout and Stderr. It should exit afterwards, since
// those signals stay caught.
func (c *Cmd) RunInPlace() error {
	req, err := c.begin()
	if err != nil {
		return err
	}
	for _, fd := range req.Descriptors {
		if int(c.ExtraFiles[fd-firstExtra].Fd()) != fd {
			return c.startError(fmt.Errorf("ExtraFiles[%d] must be descriptor %d already, for RunInPlace", fd-firstExtra, fd))
		}
	}
	client := supervisor.Client{
		Streams: [3]int{0, 1, 2}, HandOver: c.HandOver,
		Record: c.record, Warn: c.warn, Started: func(int) {}, Stop: c.context().Done(),
		Opened: func(apply applier) { c.apply.Store(&apply) }, Ask: c.ask, IsProbe: c.isProbe,
	}
	if c.server != nil && req.Ask > 0 && c.OnAsk == nil {
		client.Prompter = c.server
	}
	result, err := supervisor.Run(req, client)
	c.closeServer()
	if err != nil {
		return c.startError(err)
	}
	return c.conclude(result)
}

// PassOnInterrupt is the last thing for a caller of RunInPlace to do. If Ctrl-C killed the command,
// it ends this process in the same way, so that a shell's loop or script stops too.
func PassOnInterrupt() { supervisor.PassOnInterrupt() }

// DryRun runs nothing, and returns the start record of each session that Run
// would make: the command's, and that of its programs if Children is set.
func (c *Cmd) DryRun() ([]esauth.Record, error) {
	_, _, starts, err := c.dryRun()
	if err == nil {
		starts[0].Settings = append(starts[0].Settings, c.lastNotes()...)
	}
	return starts, err
}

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
	req.Secrets = nil // their hosts are among the facets
	return check.EvaluateWithin(starts[0].Guards, req, p, op, target)
}

func effective(start esauth.Record) (facets []job.Facets) {
	for _, g := range start.Grant {
		facets = append(facets, job.Facets{Specs: []string{g.Spec}, Origin: job.Text(g.Origin), Optional: true})
	}
	return facets
}

func (c *Cmd) dryRun() (req *job.Request, p *plan.Plan, starts []esauth.Record, err error) {
	if req, err = c.request(true); err == nil {
		p, err = supervisor.DryRun(req, supervisor.Client{Streams: [3]int{-1, -1, -1}, Warn: c.warn, Record: func(r esauth.Record) {
			if r.Type == esauth.StartRecord {
				starts = append(starts, r)
			}
		}})
	}
	if err != nil {
		return nil, nil, nil, c.startError(err)
	}
	return req, p, starts, nil
}

func (c *Cmd) begin() (*job.Request, error) {
	if c.started {
		return nil, errStarted
	}
	c.started = true
	if err := c.context().Err(); err != nil {
		return nil, err
	}
	req, err := c.request(false)
	if err != nil {
		return nil, c.startError(err)
	}
	c.openServer(req)
	return req, nil
}

func (c *Cmd) conclude(result job.Result) error {
	c.pruneJournals()
	if result.Terminal == job.TriedTerminal || result.Terminal == job.AskedForTerminal && result.Code != 0 {
		c.warn("the command had pipes in place of the terminal; if it needs one, add --grant pty:on")
	}
	// Only the outermost supervisor knows of limits.
	result.Limit, result.Usage = cmp.Or(c.ending.Limit, result.Limit), cmp.Or(c.ending.Usage, result.Usage)
	c.ProcessState = &ProcessState{pid: c.PID(), result: result}
	exit := &ExitError{Status: result.Status(), Signal: result.Signal, ExitDetail: &ExitDetail{ProcessState: c.ProcessState}}
	if result.TimedOut {
		exit.cause = ErrTimeout
	} else if result.Stopped {
		exit.cause = c.context().Err()
	}
	if exit.Status == 0 && exit.cause == nil {
		return nil
	}
	return exit
}

func (c *Cmd) record(r esauth.Record) {
	c.annotate(&r)
	if r.Type == esauth.StartRecord && c.session == "" {
		c.session = r.Session
	} else if r.Type == esauth.EndRecord && r.Session == c.session {
		c.ending = r.Ending
	}
	if c.server != nil {
		c.server.Add(r)
	}
	isUnwanted := c.Detail == DetailDenials && r.Observation.Routine || c.Detail == DetailNone && r.Type == esauth.DecisionRecord
	if !isUnwanted {
		deliver(c, r, c.OnRecord, &c.records)
	}
}

func (c *Cmd) annotate(r *esauth.Record) {
	if c.sieve != nil {
		c.sieve.Mark(r)
	}
	if c.Annotate != nil {
		c.Annotate(r)
	}
}

func (c *Cmd) warn(warning string) { deliver(c, c.phrase(warning), c.OnWarning, &c.warnings) }

func deliver[T any](c *Cmd, value T, callback func(T), collected *[]T) {
	if callback != nil {
		c.delivering.Lock()
		defer c.delivering.Unlock()
		callback(value)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	*collected = append(*collected, value)
}

// Records returns the records so far, unless OnRecord is set. After Wait they
// are complete.
func (c *Cmd) Records() []esauth.Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.records)
}

// Warnings returns the warnings so far, unless OnWarning is set.
func (c *Cmd) Warnings() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.warnings)
}
