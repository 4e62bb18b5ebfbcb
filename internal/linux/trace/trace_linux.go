// Package trace follows one exec under ptrace, to check the new image before its
// first instruction and to move it to a child session.
package trace

import (
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
)

// tracee is a thread that is traced across one exec.
type tracee struct {
	pid     int // changes if a thread other than the first makes the exec
	stopped bool
	gone    bool
	signals []unix.Signal // that arrived while it was traced, and are still owed to it

	interrupted chan struct{} // closed once a stop is pending for it
}

// unstopped holds, by thread id, the tracees that have yet to make their first stop.
var unstopped sync.Map

// restartAlways is the kernel's ERESTARTNOINTR, which repeats the call. It works only
// for a thread with a stop or signal pending; any other would get 513 as its errno.
const restartAlways unix.Errno = 513

// A stop has a signal for its status, or one of these or an event above them.
const (
	maxSignal   = 64
	syscallStop = int32(unix.SIGTRAP | 0x80)
)

func ptrace(request, pid int, data uintptr) error {
	// Not a raw call: a seize waits for any exec that another thread has begun.
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(pid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// seize attaches to the caller without stopping it. If the supervisor dies, so
// does the caller. The error is ESRCH if it no longer waits, and restartAlways if
// that is how its call must be answered.
func seize(c *trap.Call) (*tracee, error) {
	const options = unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACESYSGOOD
	// Once the caller is gone, its id may be another thread's.
	if !c.Waiting() {
		return nil, unix.ESRCH
	}
	t := &tracee{pid: c.Thread(), interrupted: make(chan struct{})}
	err := ptrace(unix.PTRACE_SEIZE, t.pid, options)
	if err == nil {
		unstopped.Store(t.pid, t)
		return t, nil
	}
	// It may still be traced for an earlier exec that failed. It then stops, is let go, and asks again.
	if earlier, ok := unstopped.Load(t.pid); ok {
		<-earlier.(*tracee).interrupted
		return nil, restartAlways
	}
	if !c.Waiting() {
		return nil, unix.ESRCH
	}
	return nil, err
}

// wait returns the status of the next stop, or zero if the tracee is gone.
func (t *tracee) wait() int32 {
	// An exec can change the tracee's pid, so wait for any child of this thread.
	// WCLONE leaves out its ordinary children, but never a tracee.
	info, err := spawn.Wait(unix.P_ALL, 0, unix.WEXITED|unix.WSTOPPED|unix.WCLONE|unix.WNOTHREAD)
	unstopped.CompareAndDelete(t.pid, t)
	t.stopped = err == nil && info.Code == spawn.ChildTrapped
	if !t.stopped {
		t.gone = true
		return 0
	}
	t.pid = int(info.PID)
	if info.Status <= maxSignal {
		t.signals = append(t.signals, unix.Signal(info.Status))
	}
	return info.Status
}

// awaitExec reports whether the exec succeeded. Either way the tracee is left
// stopped, unless it has died.
func (t *tracee) awaitExec() bool {
	// This stops it on its way out of a failed exec. One that succeeds stops first.
	_ = ptrace(unix.PTRACE_INTERRUPT, t.pid, 0)
	close(t.interrupted)
	return t.wait()>>8 == unix.PTRACE_EVENT_EXEC
}

// release lets the tracee run on, with the signals that it is owed.
func (t *tracee) release() {
	if !t.stopped && !t.gone && t.awaitExec() {
		t.kill() // an exec that nobody checked
	}
	if t.gone {
		return
	}
	var last unix.Signal // the detach delivers one, and the others are sent again
	for _, sig := range t.signals {
		if last != 0 {
			_ = unix.Kill(t.pid, last)
		}
		last = sig
	}
	if ptrace(unix.PTRACE_DETACH, t.pid, uintptr(last)) != nil {
		t.wait() // it was killed meanwhile, and its parent cannot reap it before we have
	}
}

func (t *tracee) kill() {
	if !t.gone {
		_ = unix.Kill(t.pid, unix.SIGKILL) // its pid cannot be reused while we trace it
	}
	for !t.gone {
		t.wait()
	}
}

// image returns what the stopped tracee is about to run. Its memory is new, and
// no other thread has survived the exec, so these cannot change under us.
func (t *tracee) image() (program resolve.Stat, argv []string, err error) {
	var st unix.Stat_t
	if err := procfs.StatExecutable(t.pid, &st); err != nil {
		return program, nil, err
	}
	line, err := procfs.Read(t.pid, "cmdline")
	argv = strings.Split(strings.TrimSuffix(line, "\x00"), "\x00")
	return resolve.StatOf(&st), argv, err
}

// findsScript reports whether the path that an interpreter was given still
// names the script that was checked. Another thread could have changed directory.
func (t *tracee) findsScript(e *event.Event) bool {
	if !e.Image.Script {
		return true
	}
	script, err := resolve.View{TID: t.pid}.Find(e.Object.Requested)
	if err != nil {
		return false
	}
	defer script.Close()
	return script.Exists() && script.Stat().ID == e.Object.Stat().ID
}
