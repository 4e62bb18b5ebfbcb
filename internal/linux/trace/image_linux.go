package trace

import (
	"cmp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// image is a process that is stopped at its exec. Its memory is new and no other
// thread has survived, so what is read from it cannot change.
type image struct {
	pid     int
	gone    bool
	signals []unix.Signal // that arrived while it was made to run, and are still owed to it
}

// runExec lets an exec go ahead, respelled if with is not nil, and returns the new image or nil.
// The error is ESRCH if the caller no longer waits. After any other, it still does.
func (t *Tracer) runExec(c *trap.Call, with *Respelling) (_ *image, err error) {
	tid, result := c.Thread(), make(chan *image, 1)
	t.do(func() {
		if err = t.attach(c); err != nil {
			return
		}
		if with != nil {
			err = t.beginDetour(c, *with)
		} else {
			if !c.Listener.Continue(c.ID) {
				err = unix.ESRCH
			}
			// This stops it on its way out of a failed exec. One that succeeds stops first.
			_ = ptrace(unix.PTRACE_INTERRUPT, tid, 0)
		}
		if err == nil {
			v := t.visit(tid)
			v.endExec(nil) // an earlier one, which failed and has yet to stop
			v.exec = result
		}
	})
	if err != nil {
		return nil, err
	}
	return <-result, nil
}

// attach traces a caller until its next stop, unless it is followed anyway. The error is ESRCH if it no longer waits.
func (t *Tracer) attach(c *trap.Call) error {
	tid := c.Thread()
	// Once the caller is gone, its id may be another thread's.
	if !c.Waiting() {
		return unix.ESRCH
	}
	refusal := t.seize(tid, execOptions)
	if refusal == nil {
		t.visit(tid).leave()
		return nil
	}
	switch status, err := procfs.Read(tid, "status"); {
	case procfs.Fields(status).Int("TracerPid") == t.thread:
		return nil
	case !c.Waiting():
		return unix.ESRCH
	default:
		return cmp.Or(err, refusal)
	}
}

// handleExec holds a new image for whoever waits for it. An exec resets every handler, so none is followed further.
func (t *Tracer) handleExec(pid int) {
	former, err := unix.PtraceGetEventMsg(pid)
	if err != nil {
		return // it has been killed
	}
	var held *image
	v := t.visits[int(former)]
	if v != nil && v.detour != nil {
		t.endDetourAtExec(v.detour, pid)
	}
	if v != nil && v.exec != nil {
		held = &image{pid: pid}
		v.endExec(held)
	}
	if held == nil {
		_ = ptrace(unix.PTRACE_DETACH, pid, 0)
	}
	t.forget(int(former))
	t.forgetProcess(pid)
	if held != nil {
		t.images[pid] = held
	}
}

// release lets an image run, with the signals that it is owed.
func (t *Tracer) release(i *image) {
	var last unix.Signal // the detach delivers one, and the others are sent again
	for _, sig := range i.signals {
		if last != 0 {
			_ = unix.Kill(i.pid, last)
		}
		last = sig
	}
	t.detach(i.pid, last)
}

func (t *Tracer) kill(i *image) {
	if !i.gone {
		_ = unix.Kill(i.pid, unix.SIGKILL) // its pid cannot be reused while we trace it
	}
	t.forget(i.pid)
}

// program returns what the image is about to run.
func (i *image) program() (file resolve.Stat, argv []string, err error) {
	var st unix.Stat_t
	if err := procfs.StatExecutable(i.pid, &st); err != nil {
		return file, nil, err
	}
	line, err := procfs.Read(i.pid, "cmdline")
	argv = strings.Split(strings.TrimSuffix(line, "\x00"), "\x00")
	return resolve.StatOf(&st), argv, err
}

// findsScript reports whether the path that an interpreter was given still
// names the script that was checked. Another thread could have changed directory.
func (i *image) findsScript(e *event.Event, view resolve.View) bool {
	if !e.Image.Script {
		return true
	}
	view.TID = i.pid
	script, err := view.Find(e.Object.Requested)
	if err != nil {
		return false
	}
	defer script.Close()
	return script.Exists() && script.Stat().ID == e.Object.Stat().ID
}
