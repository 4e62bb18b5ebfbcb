package trace

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// Step changes a new image, which is stopped before its first instruction. It runs on the tracer's thread.
// If it fails, the image is killed, and the error's text is recorded as the reason.
type Step func(*Image) error

// Exec is what must happen between an exec and the new image's first instruction.
type Exec struct {
	*trap.Call
	Tracer *Tracer
	// Verify checks that the image and its arguments are what the authorizer judged.
	Verify bool
	// Prepare, if not nil, runs once the image has been verified.
	Prepare Step
	// Respell, if not nil, is how the kernel is to find the program. Allow can then still refuse the exec.
	Respell *Respelling
	Allow   func() trap.Reply
	// Started is told of an image that is about to run.
	Started func(pid int)
}

// Run puts the exec to the authorizer, and lets it go ahead under ptrace.
func (x Exec) Run() error {
	var refusal *event.Event
	var victim esauth.Caller
	_ = x.Authorize(esauth.Execute, func() trap.Reply {
		if x.Respell != nil {
			if r := x.AsCaller(x.Allow); r.Errno != 0 {
				return r
			}
		}
		x.StepAside()
		image, err := x.Tracer.runExec(x.Call, x.Respell)
		switch {
		case err == unix.ESRCH:
			return trap.Reply{Outcome: esauth.NoOutcome, Errno: unix.ESRCH}
		case descriptors.NoteError(err):
			return trap.Failure(err)
		case err != nil:
			refusal = refused(x.Event, "the exec cannot be verified while the process is being traced")
			return trap.Reply{Outcome: esauth.NoOutcome, Sent: true}
		case image == nil:
			return trap.Reply{Outcome: esauth.Passed, Sent: true} // the kernel refused the exec
		}
		refusal, victim = x.conclude(image)
		if refusal != nil {
			return trap.Reply{Outcome: esauth.NoOutcome, Sent: true}
		}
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

// conclude lets an image run, or kills it and returns the exec that it really made.
func (x Exec) conclude(i *Image) (refusal *event.Event, victim esauth.Caller) {
	refusal = x.verify(i) // not on the tracer's thread, since an unresponsive mount can block the check
	t := x.Tracer
	t.do(func() {
		if t.images[i.PID] != i {
			refusal = nil // the image was killed meanwhile, and never ran
			return
		}
		if refusal == nil && x.Prepare != nil {
			if err := x.Prepare(i); err != nil {
				refusal = refused(x.Event, err.Error())
			}
		}
		if refusal != nil {
			victim = trap.Stopped{Process: trap.Describe(i.PID), By: "ptrace"}
			t.kill(i)
			return
		}
		x.Started(i.PID)
		t.release(i)
	})
	return refusal, victim
}

func (x Exec) verify(i *Image) (refusal *event.Event) {
	e := &x.Event
	if !x.Verify {
		return nil
	}
	st, argv, err := i.program()
	if descriptors.NoteError(err) {
		return refused(*e, "the supervisor has no descriptor left with which to verify the new image")
	} else if err != nil {
		return refused(*e, "the new image cannot be read, so it cannot be verified")
	}
	if st.ID != e.Image.Program.Stat().ID || !slices.Equal(argv, e.Image.Argv) || !i.findsScript(e, x.View()) {
		program := resolve.Known(procfs.Executable(i.PID), st)
		actual := event.Event{Call: e.Call, Object: program, Argv: argv, Image: &exec.Image{Program: program}}
		return refused(actual, "the program or its arguments changed after they were checked")
	}
	return nil
}
