package supervisor

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/terminal"
)

// watch relays signals and stops between a command's start and its end.
type watch struct {
	host    host
	process process
	relay   *terminal.Relay
	client  Client
	signals <-chan os.Signal

	suspending bool // we were asked to stop, and have passed that on
	gotSIGINT  bool
	// hasContinued says that the command was continued before our own SIGCONT arrived.
	// Passed on late, that signal could undo the next Ctrl-Z.
	hasContinued bool
}

func (w *watch) untilExit(timeout time.Duration) job.Result {
	stops, ends := make(chan syscall.Signal), make(chan job.Result)
	go func() {
		for {
			stopped, code, sig := w.process.Next()
			if !stopped {
				ends <- job.Result{Code: code, Signal: sig}
				return
			}
			stops <- sig
		}
	}()

	expiry := after(timeout)
	var killTime <-chan time.Time
	stop, hangup, timedOut := w.client.Stop, w.relay.Hangup, false
	for {
		select {
		case result := <-ends:
			result.TimedOut, result.Stopped = timedOut, killTime != nil && !timedOut
			w.noteInterrupt(result)
			return result
		case sig := <-stops:
			w.mirrorStop(sig)
		case sig := <-w.signals:
			w.forward(sig.(syscall.Signal))
		case sig := <-w.client.Signals:
			_ = w.process.Signal(sig)
		case <-hangup:
			hangup = nil
			_ = w.process.SignalGroup(syscall.SIGHUP)
		case <-expiry:
			timedOut, stop, killTime = true, nil, time.After(grace)
			w.host.Terminate()
		case <-stop:
			expiry, stop, killTime = nil, nil, time.After(grace)
			w.host.Terminate()
		case <-killTime:
			w.process.Kill()
		}
	}
}

func (w *watch) noteInterrupt(result job.Result) {
	interrupt.wasTyped = w.relay.Keyboard.SawInterruptKey()
	interrupt.killedCommand = result.Signal == syscall.SIGINT && !result.TimedOut && (w.gotSIGINT || interrupt.wasTyped)
	if !w.gotSIGINT && !interrupt.wasTyped {
		interrupt.tooLate = w.signals
	}
}

func (w *watch) forward(sig syscall.Signal) {
	switch sig {
	case syscall.SIGPIPE:
		// Our own write failed, and the writer has seen the error.
	case syscall.SIGCONT:
		w.suspending = false
		w.relay.Keyboard.Resume()
		if !w.hasContinued {
			_ = w.process.SignalGroup(sig)
		}
		w.hasContinued = false
	case syscall.SIGWINCH:
		w.relay.Keyboard.Resize()
		if w.relay.Controlling < 0 {
			_ = w.process.SignalGroup(sig)
		}
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTSTP:
		// A terminal sends these to a whole job.
		w.gotSIGINT = w.gotSIGINT || sig == syscall.SIGINT
		w.suspending = w.suspending || sig == syscall.SIGTSTP
		_ = w.process.SignalGroup(sig)
	default:
		_ = w.process.Signal(sig)
	}
}

// mirrorStop stops this process when the command has, so that the shell takes
// over. Other stops are left alone: nobody would know to continue us.
func (w *watch) mirrorStop(sig syscall.Signal) {
	isJobControl := w.relay.Controlling >= 0 || w.relay.HasTerminal && sig != syscall.SIGSTOP
	if !isJobControl && !w.suspending {
		return
	}
	wasRaw := w.relay.Pause()
	w.host.whileIdle(func() { suspend(wasRaw && !w.suspending) })
	w.hasContinued = false
	w.forward(syscall.SIGCONT)
	w.hasContinued = true
}

// A shell stops its loop or script at Ctrl-C only if the program dies of the signal.
// An exit status of 130 tells the shell that the program dealt with the signal.

// interrupt is what is left of a Ctrl-C when Run returns.
var interrupt struct {
	// killedCommand says that the command died of SIGINT.
	killedCommand bool
	// wasTyped says that the interrupt came as a key. The terminal was raw, and so signalled nobody.
	wasTyped bool
	// tooLate may hold a SIGINT that came when the command had ended.
	tooLate <-chan os.Signal
}

// PassOnInterrupt ends this process by SIGINT if a Ctrl-C is left from Run.
func PassOnInterrupt() {
	isDue := interrupt.killedCommand
	for range len(interrupt.tooLate) {
		isDue = isDue || <-interrupt.tooLate == syscall.SIGINT
	}
	// The first process of a container cannot be killed by its own signal.
	if !isDue || signal.Ignored(syscall.SIGINT) || os.Getpid() == 1 {
		return
	}
	signal.Reset(syscall.SIGINT)
	if interrupt.wasTyped {
		_ = syscall.Kill(0, syscall.SIGINT)
	}
	_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
	time.Sleep(time.Second) // another thread may be the one to take it
}
