package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/sessions"
	"github.com/contain/contain/internal/lib/option"
)

// run is what a Cmd gathers as it runs.
type run struct {
	started bool
	remote  atomic.Pointer[remote] // callbacks may use it while Start runs

	apply  atomic.Pointer[applier] // changes the grant of the running session
	isLive bool                    // This process must serve the channel between the session and its user.
	server *sessions.Server        // nil unless isLive

	// These are the ends of the Cmd's pipes. childEnds are closed once the supervisor has them, and parentEnds once the
	// supervisor has ended.
	childEnds, parentEnds []io.Closer

	session     string        // the id, from the first start record
	hasSession  chan struct{} // closed once session is set
	ending      esauth.Ending
	journalRoot string // the project's root, if the session has a journal
	heldRoot    string // the project's root, if the session is an outermost one

	// A callback that holds delivering may take mu, by calling Records or Warnings. Nothing takes them the other way.
	delivering sync.Mutex // makes the callbacks one at a time
	mu         sync.Mutex // guards records and warnings
	records    []esauth.Record
	warnings   []string
}

var errStarted = errors.New("launcher: the command has already been started")

// RunInPlace is Run for a program that exists to run this one command, as contain does. It saves a process, since the
// calling process becomes the supervisor: that process forwards its signals, reaps every child, and lends its own
// standard streams in place of Stdin, Stdout and Stderr. It should exit afterwards, since the signals stay caught.
func (c *Cmd) RunInPlace() error {
	req, err := c.begin()
	if err != nil {
		return err
	}
	for _, fd := range req.Descriptors {
		if int(c.ExtraFiles[fd-firstExtra].Fd()) != fd {
			err := fmt.Errorf("ExtraFiles[%d] must be descriptor %d already, for RunInPlace", fd-firstExtra, fd)
			return c.startError(err)
		}
	}
	client := supervisor.Client{
		Streams: [3]int{0, 1, 2}, HandOver: c.HandOver,
		Record: c.record, Warn: c.warn, Started: func(int) {}, Stop: c.context().Done(),
		Opened: func(apply applier) { c.apply.Store(&apply) }, Ask: c.ask, IsProbe: c.isProbe,
	}
	if c.server != nil && c.Ask > 0 && c.OnAsk == nil {
		client.Prompter = c.server.Interceptor()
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

func (c *Cmd) begin() (*job.Request, error) {
	if c.started {
		return nil, errStarted
	}
	c.started, c.hasSession = true, make(chan struct{})
	if err := c.context().Err(); err != nil {
		return nil, err
	}
	req, err := c.request(false)
	if err != nil {
		return nil, c.startError(err)
	}
	if c.isLive {
		c.server = &sessions.Server{Change: c.change, Warn: c.warn}
	}
	return req, nil
}

func (c *Cmd) conclude(result job.Result) error {
	c.pruneJournals()
	c.labelHeld()
	if result.Terminal == job.TriedTerminal || result.Terminal == job.AskedForTerminal && result.Code != 0 {
		c.warnf("the command had pipes in place of the terminal; if it needs one, add %s", optionPTY)
	}
	// Only the outermost supervisor knows of limits.
	result.Limit, result.Usage = cmp.Or(c.ending.Limit, result.Limit), cmp.Or(c.ending.Usage, result.Usage)
	c.ProcessState = &ProcessState{pid: c.PID(), code: result.Code, signal: result.Signal, ending: result.Ending()}
	exit := &ExitError{Status: result.Status(), Signal: result.Signal}
	exit.ExitDetail = &ExitDetail{ProcessState: c.ProcessState}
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

// Records returns the records so far, unless OnRecord is set. After Wait they are complete.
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

func (c *Cmd) record(r esauth.Record) {
	c.annotate(&r)
	if r.Type == esauth.StartRecord && c.session == "" {
		c.session = r.Session
		close(c.hasSession)
	} else if r.Type == esauth.EndRecord && r.Session == c.session {
		c.ending = r.Ending
	}
	if c.server != nil {
		c.server.Add(r)
	}
	switch {
	case c.Detail == DetailDenials && r.Observation.Routine:
	case c.Detail == DetailNone && r.Type == esauth.DecisionRecord:
	default:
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

func (c *Cmd) warn(m option.Message) { deliver(c, c.wording(m), c.OnWarning, &c.warnings) }

func (c *Cmd) warnf(format string, args ...any) { c.warn(option.Sprintf(format, args...)) }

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
