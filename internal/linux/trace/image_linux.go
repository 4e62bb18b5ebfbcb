package trace

import (
	"cmp"
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/linux/waitid"
)

// Image is a process that is stopped at its exec. Its memory is new and no other
// thread has survived, so what is read from it cannot change.
type Image struct {
	PID     int
	gone    bool
	signals []unix.Signal // arrived during RunToSyscallStop, and are delivered at the release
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
	switch status, err := procfs.Read(tid, "status"); {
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
		return // it has been killed
	}
	var held *Image
	v := t.pending[int(former)]
	if v != nil && v.respelled != nil {
		t.endRespelledAtExec(v.respelled, pid)
	}
	if v != nil && v.exec != nil {
		held = &Image{PID: pid}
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

// release lets an image run, and delivers the signals that were deferred.
func (t *Tracer) release(i *Image) {
	var last unix.Signal // the detach delivers one, and the others are sent again
	for _, sig := range i.signals {
		if last != 0 {
			_ = unix.Kill(i.PID, last)
		}
		last = sig
	}
	t.detach(i.PID, last)
}

func (t *Tracer) kill(i *Image) {
	if !i.gone {
		_ = unix.Kill(i.PID, unix.SIGKILL) // its pid cannot be reused while we trace it
	}
	t.forget(i.PID)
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

// RunToSyscallStop runs the image to the next entry to or exit from a system call.
// Signals that arrive meanwhile are delivered when the image is released.
func (i *Image) RunToSyscallStop() error {
	for !i.gone {
		if err := ptrace(unix.PTRACE_SYSCALL, i.PID, 0); err != nil {
			return err
		}
		switch status := i.wait(); unix.Signal(status) {
		case unix.Signal(syscallStop):
			return nil
		case unix.SIGSEGV, unix.SIGBUS, unix.SIGILL:
			return errors.New("it cannot be made to make a system call") // resuming would only fault again
		}
	}
	return unix.ESRCH
}

// The status of a stop is a signal number, or syscallStop, or has a ptrace event in its second byte.
const (
	maxSignal   = 64
	syscallStop = int32(unix.SIGTRAP | 0x80)
)

// wait returns the status of the next stop, or zero if the image is gone.
func (i *Image) wait() int32 {
	info, err := waitid.Wait(unix.P_PID, i.PID, unix.WEXITED|unix.WALL)
	if err != nil || info.Code != waitid.Trapped {
		i.gone = true
		return 0
	}
	if info.Status <= maxSignal {
		i.signals = append(i.signals, unix.Signal(info.Status))
	}
	return info.Status
}
