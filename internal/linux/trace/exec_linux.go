package trace

import (
	"cmp"
	"slices"
	"strings"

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
			if !i.IsGone {
				_ = unix.Kill(i.PID, unix.SIGKILL) // its pid cannot be reused while we trace it
			}
			t.forget(i.PID)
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

// Image is a process that is stopped at its exec. Its memory is new and no other
// thread has survived, so what is read from it cannot change.
type Image struct {
	PID int
	// A Step that runs the image sets IsGone if it has reaped the process, and lists in Deferred the signals that
	// arrived meanwhile.
	IsGone   bool
	Deferred []unix.Signal
}

// runExec lets an exec go ahead, respelled if with is not nil, and returns the new image or nil.
// The error is ESRCH if the caller no longer waits. After any other error, the caller still waits.
func (t *Tracer) runExec(c *trap.Call, with *Respelling) (_ *Image, err error) {
	tid, result := c.Thread(), make(chan *Image, 1)
	t.do(func() {
		if err = t.attach(c); err != nil {
			return
		}
		if with != nil {
			err = t.beginRespelled(c, *with)
		} else {
			if !c.Listener.Continue(c.ID) {
				err = unix.ESRCH
			}
			// This stops the thread as it returns from a failed exec. An exec that succeeds stops first.
			_ = ptrace(unix.PTRACE_INTERRUPT, tid, 0)
		}
		if err == nil {
			v := t.nextStop(tid)
			v.endExec(nil) // an earlier exec, which failed and has yet to stop
			v.exec = result
		}
	})
	if err != nil {
		return nil, err
	}
	return <-result, nil
}

// attach traces a caller until its next stop, unless the caller is followed anyway.
// The error is ESRCH if the caller no longer waits.
func (t *Tracer) attach(c *trap.Call) error {
	tid := c.Thread()
	// Once the caller is gone, its id may be another thread's.
	if !c.Waiting() {
		return unix.ESRCH
	}
	refusal := t.seize(tid, execOptions)
	if refusal == nil {
		t.nextStop(tid).leave()
		return nil
	}
	status, err := procfs.Read(tid, "status")
	switch {
	case procfs.Fields(status).Int("TracerPid") == t.thread:
		return nil
	case !c.Waiting():
		return unix.ESRCH
	default:
		return cmp.Or(err, refusal)
	}
}

// handleExec keeps a new image stopped for whoever waits for it. An exec resets every signal handler, so the
// process is followed no further.
func (t *Tracer) handleExec(pid int) {
	former, err := unix.PtraceGetEventMsg(pid)
	if err != nil {
		return // the process has been killed
	}
	var held *Image
	v := t.pending[int(former)]
	if v != nil && v.respelled != nil {
		exchangeMask(pid, v.respelled.mask) // the new image gets the signal mask that the caller had
		t.spares.add(v.respelled.buffer)
	}
	if v != nil && v.exec != nil {
		held = &Image{PID: pid}
		v.endExec(held)
	} else {
		_ = ptrace(unix.PTRACE_DETACH, pid, 0)
	}
	t.forget(int(former))
	t.forgetProcess(pid)
	if held != nil {
		t.images[pid] = held
	}
}

// release lets an image run, and delivers the signals that were deferred.
func (t *Tracer) release(i *Image) {
	var last unix.Signal // the detach delivers one, and the others are sent again
	for _, sig := range i.Deferred {
		if last != 0 {
			_ = unix.Kill(i.PID, last)
		}
		last = sig
	}
	t.detach(i.PID, last)
}

// program returns what the image is about to run.
func (i *Image) program() (file resolve.Stat, argv []string, err error) {
	var st unix.Stat_t
	if err := procfs.StatExecutable(i.PID, &st); err != nil {
		return file, nil, err
	}
	line, err := procfs.Read(i.PID, "cmdline")
	argv = strings.Split(strings.TrimSuffix(line, "\x00"), "\x00")
	return resolve.StatOf(&st), argv, err
}

// findsScript reports whether the path that an interpreter was given still
// names the script that was checked. Another thread could have changed directory.
func (i *Image) findsScript(e *event.Event, view resolve.View) bool {
	if !e.Image.Script {
		return true
	}
	view.TID = i.PID
	script, err := view.Find(e.Object.Requested)
	if err != nil {
		return false
	}
	defer script.Close()
	return script.Exists() && script.Stat().ID == e.Object.Stat().ID
}
