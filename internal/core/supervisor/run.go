// Package supervisor runs one command from start to end: it has the session
// made, relays the terminal and signals, and sees that nothing is left.
package supervisor

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/lib/option"
)

// grace is how long a session has between SIGTERM and SIGKILL.
const grace = 2 * time.Second

// Client is whoever the command is run for. Its functions must be set, but for those that say otherwise.
type Client struct {
	Streams [3]int
	// HandOver are the streams and descriptors that this process lets go of once the command has them.
	HandOver []int
	// Record may be called from several goroutines at once.
	Record  func(esauth.Record)
	Warn    func(option.Message)
	Started func(pid int)
	// Signals are sent on to the command.
	Signals <-chan syscall.Signal
	// Stop ends the session as a timeout does.
	Stop <-chan struct{}

	// The rest may be nil. Opened is given the means to change the grant, before the command starts.
	Opened func(change func(job.Change) (esauth.Change, error))
	// Ask is needed if the request asks.
	Ask      func(context.Context, esauth.Record) bool
	IsProbe  func(esauth.Record) bool
	Prompter terminal.Interceptor
}

// host is what makes and ends a session: this process, or the supervisor that it runs under.
type host interface {
	Plan() *plan.Plan
	Preview() job.Preview
	Change(job.Change) (esauth.Change, error)
	start(*terminal.Relay) (process, error)
	// whileIdle runs something that stops this process, at a moment when all its threads can stop.
	whileIdle(stop func())
	// Terminate sends SIGTERM to every process of the session.
	Terminate()
	// Finish kills what is left, removes what was made and writes the end record.
	Finish(*job.Result)
}

// process is the running command.
type process interface {
	ID() int
	// Next waits until the command stops or ends.
	Next() (stopped bool, code int, sig syscall.Signal)
	Signal(syscall.Signal) error
	SignalGroup(syscall.Signal) error
	// Kill ends the command even if it cannot be waited for.
	Kill()
}

// DryRun makes a session and ends it with nothing run.
func DryRun(req *job.Request, client Client) (job.Preview, error) {
	req.DryRun = true
	h, err := openHost(req, client)
	if err != nil {
		return job.Preview{}, err
	}
	defer h.Finish(new(job.Result))
	return h.Preview(), nil
}

// Run runs a command. It takes over this process's signals and children for good, so the
// process should exist for nothing else.
func Run(req *job.Request, client Client) (result job.Result, err error) {
	// The command is tied to the thread that starts it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Installing a handler takes a round trip to another thread, so do that while the session is made.
	signals := make(chan os.Signal, 2*len(forwarded))
	var catching sync.WaitGroup
	catching.Go(func() {
		catch(signals, forwarded)
		startDrainTimeoutAtEnd(req.Timeout, client.Stop)
	})

	for _, fd := range req.Descriptors {
		unix.CloseOnExec(fd) // only the command is to have it
	}
	h, err := openHost(req, client)
	if err != nil {
		return job.Result{}, err
	}
	relay, err := attachRelay(client.Streams, h.Plan(), req.Rooms)
	if err != nil {
		h.Finish(job.NotStarted(err))
		return job.Result{}, err
	}
	defer relay.Close()

	catching.Wait() // before the command starts, or a signal could end us with no clean-up
	if relay.Controlling >= 0 {
		catch(signals, faults)
	}
	if client.Opened != nil {
		client.Opened(h.Change)
	}
	relay.Begin(client.Prompter)
	p, err := h.start(relay)
	relay.Started()
	if err != nil {
		h.Finish(job.NotStarted(err))
		return job.Result{}, err
	}
	handOver(client.HandOver)
	client.Started(p.ID())
	w := watch{host: h, process: p, relay: relay, client: client, signals: signals}
	result = w.untilExit(req.Timeout)
	h.Finish(&result)
	return result, nil
}

// attachRelay gives the command a pty if the plan grants one, and otherwise pipes in place of the user's terminal.
func attachRelay(streams [3]int, p *plan.Plan, rooms job.Rooms) (*terminal.Relay, error) {
	if !p.Terminal {
		return terminal.Attach(streams, nil)
	}
	if rooms != nil {
		for _, room := range rooms.List() {
			if maker, ok := room.(terminal.PTYMaker); ok {
				return terminal.Attach(streams, maker)
			}
		}
	}
	return nil, errors.New("nothing can give this command a terminal")
}

// handOver puts an empty pipe in place of streams, so that the other end sees
// the command close them. A terminal is kept, since it is being relayed.
func handOver(streams []int) {
	var empty [2]int
	if unix.Pipe(empty[:]) != nil {
		return
	}
	defer unix.Close(empty[0])
	defer unix.Close(empty[1])
	for _, fd := range streams {
		if !term.IsTerminal(fd) {
			_ = unix.Dup2(empty[0], fd)
		}
	}
}

// startDrainTimeoutAtEnd keeps a stalled terminal from outlasting a request to end, even a request
// that comes before the command has started or after it has exited.
func startDrainTimeoutAtEnd(timeout time.Duration, stop <-chan struct{}) {
	ending := make(chan os.Signal, 1)
	catch(ending, []os.Signal{syscall.SIGTERM, syscall.SIGHUP})
	go func() {
		select {
		case <-ending:
		case <-stop:
		case <-after(timeout):
		}
		terminal.StartDrainTimeout()
	}()
}

// after is time.After, but never for a timeout of zero.
func after(timeout time.Duration) <-chan time.Time {
	if timeout <= 0 {
		return nil
	}
	return time.After(timeout)
}

// forwarded are the signals that reach the command. The command has a terminal session
// of its own, so signals from the user's terminal come to us alone.
var forwarded = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
	syscall.SIGALRM, syscall.SIGABRT, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGPIPE,
}

// faults are caught too while the terminal is raw: sent by kill, they would end us and leave the terminal raw.
var faults = []os.Signal{unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSYS}

func catch(signals chan<- os.Signal, kinds []os.Signal) {
	for _, sig := range kinds {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
}
