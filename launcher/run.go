package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/supervisor"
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
		c.warnf("the command had pipes in place of the terminal; if it needs one, add %s", optionPTY)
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
