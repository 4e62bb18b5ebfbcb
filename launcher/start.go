package launcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/lib/sidecar"
	"github.com/contain/contain/internal/wiring"
)

// remote is a supervisor process, and what it has said so far.
type remote struct {
	process *exec.Cmd
	conn    *wire.Conn

	pid     atomic.Int64
	running chan struct{} // closed once pid is set

	result   *job.Result
	failure  *job.Failure
	finished chan struct{} // closed once the supervisor has nothing more to say

	listening context.Context // ends with the last message from the supervisor
	changes   sidecar.Replies[message]
	questions sync.Map // by number, to the function that withdraws it

	input        io.WriteCloser // if Stdin is not a file
	fed          <-chan error
	expiry       <-chan time.Time
	cancellation chan error

	waited  sync.Once
	outcome error
}

const maxSignal = 64

var errNotStarted = errors.New("launcher: the command has not been started")

// Start starts the command. If it fails, the error is a *StartError or the context's error.
// If it succeeds, Wait must be called.
func (c *Cmd) Start() (err error) {
	if c.started {
		return errStarted
	}
	defer func() {
		closeAll(c.childEnds)
		if err != nil {
			c.remote.Store(nil)
			closeAll(c.parentEnds)
		}
	}()
	req, err := c.begin()
	if err != nil {
		return err
	}
	r, err := c.startSupervisor()
	if err != nil {
		return c.startError(fmt.Errorf("cannot start the supervisor: %w", err))
	}
	listening, stop := context.WithCancel(context.Background())
	r.listening = listening
	c.remote.Store(r)
	c.apply.Store(new(applier(r.change)))
	go c.listen(r, stop)
	if err := r.conn.Send(wire.Message{Version: wire.Version, Request: req}); errors.Is(err, wire.ErrTooLong) {
		r.conn.Close()
		_ = r.wait()
		return c.startError(err)
	}
	// Until there is a process for Cancel to act on, the context ends the session.
	unwatch := context.AfterFunc(c.context(), func() { _ = r.conn.Send(message{Terminate: true}) })
	hasStarted := r.awaitStart()
	unwatch()
	if !hasStarted {
		return c.startError(r.wait())
	}
	c.Process, r.expiry = &Process{Pid: c.PID(), cmd: c}, after(c.Timeout)
	if r.input != nil {
		r.fed = feed(r.input, c.Stdin)
	}
	go func() { r.cancellation <- c.watchContext(r) }()
	return nil
}

func (c *Cmd) startSupervisor() (*remote, error) {
	process, conn, theirs, err := sidecar.Command(supervisorRole)
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	process.Env = append(process.Env, descriptorVariable+"="+strconv.Itoa(firstExtra+len(c.ExtraFiles)))
	process.Stdin, process.Stdout, process.Stderr = c.Stdin, c.Stdout, c.Stderr
	process.ExtraFiles = append(slices.Clone(c.ExtraFiles), theirs)
	process.WaitDelay = c.WaitDelay
	r := &remote{process: process, conn: conn, cancellation: make(chan error, 1)}
	r.running, r.finished = make(chan struct{}), make(chan struct{})
	if _, isFile := c.Stdin.(*os.File); c.Stdin != nil && !isFile {
		process.Stdin = nil
		r.input, err = process.StdinPipe()
	}
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return r, nil
}

// awaitStart waits until the command has started or never will, and reports which.
func (r *remote) awaitStart() bool {
	select {
	case <-r.running:
	case <-r.finished:
	}
	return r.pid.Load() != 0
}

func (c *Cmd) listen(r *remote, stop context.CancelFunc) {
	defer close(r.finished)
	defer c.closeServer()
	defer stop()
	for {
		var m message
		_, err := r.conn.Receive(&m)
		switch {
		case err != nil:
			return
		case m.Record != nil:
			c.record(*m.Record)
		case m.Warning != nil:
			c.warn(*m.Warning)
		case m.Number != 0:
			c.converse(r, m)
		case m.PID != 0:
			r.pid.Store(int64(m.PID))
			close(r.running)
		default:
			r.result, r.failure = m.Result, m.Failure
		}
	}
}

// wait reaps the supervisor, and returns what went wrong apart from the command's own status.
func (r *remote) wait() error {
	<-r.finished
	r.conn.Close()
	err := r.process.Wait()
	switch {
	case r.failure != nil:
		return r.failure
	case r.result == nil:
		return fmt.Errorf("the supervisor ended before the command did: %v", r.process.ProcessState)
	}
	return err
}

// PID returns the command's process id, or 0 before Start.
func (c *Cmd) PID() int {
	if r := c.remote.Load(); r != nil {
		return int(r.pid.Load())
	}
	return 0
}

// Signal sends a signal to the command. Once the session is over, the error is os.ErrProcessDone.
func (c *Cmd) Signal(sig os.Signal) error {
	number, ok := sig.(syscall.Signal)
	if c.remote.Load() != nil && (!ok || number < 0 || number > maxSignal) {
		return fmt.Errorf("launcher: cannot send %v", sig)
	}
	return c.send(message{Signal: number})
}

func (c *Cmd) send(m message) error {
	if r := c.remote.Load(); r == nil {
		return errNotStarted
	} else if r.conn.Send(m) != nil {
		return os.ErrProcessDone
	}
	return nil
}

// init takes over a process that this package started. Setting the role's variable must give no privilege, so a
// setuid program ignores the variable.
func init() {
	role := os.Getenv(wire.RoleVariable)
	if role == "" || os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		return
	}
	var err error
	switch role {
	case wire.GuardianRole:
		supervisor.ServeAsGuardian(os.Args[1:])
	case supervisorRole:
		err = serve()
	default:
		err = wiring.Serve(role)
	}
	if err != nil {
		syscall.Exit(job.StatusFailure)
	}
	// Under -race or -cover, os.Exit would linger or write files.
	syscall.Exit(0)
}
