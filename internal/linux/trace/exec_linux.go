package trace

import (
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// Exec is what must happen between an exec and the new image's first instruction.
type Exec struct {
	*trap.Call
	// Verify checks that the image and its arguments are those that were judged.
	Verify bool
	// NarrowTo is the session that the image moves to, if not nil.
	NarrowTo *session.Session
	// Started is told of an image that is about to run.
	Started func(pid int)
}

// Run puts the exec to the authorizer, and lets it go ahead under ptrace.
func (x Exec) Run() error {
	var refusal *event.Event
	var victim esauth.Caller
	_ = x.Authorize(esauth.Execute, func() trap.Reply {
		x.StepAside()
		// A tracee obeys only the thread that seized it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		t, err := seize(x.Call)
		switch {
		case err == restartAlways || err == unix.ESRCH:
			return trap.Reply{Outcome: esauth.NoOutcome, Errno: trap.Failure(err).Errno}
		case err != nil:
			refusal = refused(x.Event, "the exec cannot be verified while the process is being traced")
			return trap.Reply{Outcome: esauth.NoOutcome, Sent: true}
		case !x.Listener.Continue(x.ID) || !t.awaitExec():
			t.release()
			return trap.Reply{Outcome: esauth.Passed, Sent: true} // and the kernel refused it
		}
		refusal = x.inspect(t)
		if refusal != nil {
			victim = trap.Stopped{Process: trap.Describe(t.pid), By: "ptrace"}
			t.kill()
			return trap.Reply{Outcome: esauth.NoOutcome, Sent: true}
		}
		x.Started(t.pid)
		t.release()
		return trap.Reply{Outcome: esauth.Allowed, Sent: true}
	})
	if victim != nil {
		x.Authorizer.Authorize(x.Session, esauth.Execute, refusal, victim)
	} else if refusal != nil {
		// The call still waits. It must fail even if this denial is not enforced, as while learning.
		x.Event = *refusal
		return x.Authorize(esauth.Execute, func() trap.Reply { return trap.Failure(unix.EACCES) })
	}
	return nil
}

func refused(e event.Event, reason string) *event.Event {
	e.Refusal = reason
	return &e
}

// inspect returns nil if the stopped process may run, and otherwise the exec that it really made.
func (x Exec) inspect(t *tracee) *event.Event {
	e := &x.Event
	if x.Verify {
		st, argv, err := t.image()
		if err != nil {
			return refused(*e, "the new image cannot be read, so it cannot be verified")
		}
		if st.ID != e.Image.Program.Stat().ID || !slices.Equal(argv, e.Image.Argv) || !t.findsScript(e) {
			program := resolve.Known(procfs.Executable(t.pid), st)
			actual := event.Event{Call: e.Call, Object: program, Argv: argv, Image: &exec.Image{Program: program}}
			return refused(actual, "the program or its arguments changed after they were checked")
		}
	}
	if x.NarrowTo != nil {
		if err := t.narrow(x.NarrowTo, x.Labels.Of(x.NarrowTo)); err != nil {
			return refused(*e, "the program cannot be narrowed: "+err.Error())
		}
	}
	return nil
}
