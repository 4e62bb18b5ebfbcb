// Package trace is the supervisor's use of ptrace, for four purposes:
//
//   - to check or change a new image after an exec, before its first instruction;
//   - to repeat the trapped calls that a process's signal handlers would make fail with EINTR;
//   - to resume the calls that an ignored signal interrupts only because the process is traced;
//   - to have a thread repeat a call with the real path of a private directory.
package trace

import (
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/linux/waitid"
)

// Tracer is the one thread that traces, since a tracee obeys only the thread that seized
// it. A wait for tracees also reports orphans that have died, so the tracer reaps orphans too.
type Tracer struct {
	server *trap.Server

	start    sync.Once
	thread   int
	requests chan func()

	// followed holds the threads that stay traced until they exec.
	followed sync.Map
	// lent holds the threads that a debugger traces, each with the debugger's thread id, or zero after a detach.
	lent procfs.ByThread[int]
	// repeating holds the respelled call that each thread is about to repeat.
	repeating sync.Map

	// The fields below have no lock, since only the tracer's thread uses them.
	pending     map[int]*pendingStop
	images      map[int]*Image
	restarts    restarts
	resumptions resumptions
	spares      spares
}

// pendingStop is what waits for a tracee's next stop.
type pendingStop struct {
	process int
	// exec is given the new image, or nil if the exec did not succeed.
	exec chan<- *Image
	// detached, if not nil, is closed once the thread is no longer traced.
	detached  chan struct{}
	respelled *respelledCall
}

// SyscallStop is the status of a stop at the entry to or the exit from a system call.
const SyscallStop = unix.SIGTRAP | 0x80

// retry is how soon the tracer's thread is woken again, or helped, if it has not responded.
const retry = time.Millisecond

// New returns a tracer, which takes a thread only once it is needed or started.
func New(server *trap.Server) *Tracer {
	return &Tracer{
		server: server, requests: make(chan func(), 64),
		pending: map[int]*pendingStop{}, images: map[int]*Image{}, resumptions: newResumptions(),
	}
}

// Start has the tracer run from now on.
func (t *Tracer) Start() {
	t.start.Do(func() {
		ready := make(chan struct{})
		go func() {
			runtime.LockOSThread() // for good: its tracees are killed if it ends
			t.thread = unix.Gettid()
			prepareSignals()
			close(ready)
			t.run()
		}()
		<-ready
	})
}

func (t *Tracer) run() {
	for {
		for range len(t.requests) {
			(<-t.requests)()
		}
		switch info, err := waitid.ChildOrSignal(); {
		case err != nil:
			(<-t.requests)() // there is no child
		case info.PID != 0:
			t.handle(info)
		}
	}
}

// do runs a function on the tracer's thread.
func (t *Tracer) do(request func()) {
	t.Start()
	done := make(chan struct{})
	t.requests <- func() {
		request()
		close(done)
	}
	for {
		// A signal that comes just before the wait begins is lost, so it is sent until the request is done.
		_ = unix.Tgkill(os.Getpid(), t.thread, wakeSignal)
		select {
		case <-done:
			return
		case <-time.After(retry):
		}
	}
}

func (t *Tracer) handle(info waitid.Info) {
	tid, event, sig := int(info.PID), int(info.Status>>8), unix.Signal(info.Status&0xff)
	if info.Code != waitid.Trapped {
		t.forgetProcess(tid)
		return
	}
	if event == unix.PTRACE_EVENT_EXEC {
		t.handleExec(tid)
		return
	}
	v := t.pending[tid]
	if v != nil && v.respelled != nil {
		t.advance(v.respelled, event, sig)
		return
	}
	isLeaving := v != nil && v.detached != nil
	if r := t.resumptions.active[tid]; r != nil && event == 0 && sig == SyscallStop {
		if isLeaving {
			_ = ptrace(unix.PTRACE_INTERRUPT, tid, 0) // this stop has consumed the interrupt that was asked for
		}
		t.resumptions.advance(r)
		return
	}
	v.endExec(nil) // an exec that succeeds makes no other stop first
	droppable := sig
	if event != 0 || isLeaving {
		droppable = 0
	}
	if t.resumptions.interrupt(tid, droppable) {
		return
	}

	request, deliver := unix.PTRACE_CONT, unix.Signal(0)
	switch {
	case event == 0:
		request, deliver = t.restarts.atSignal(t.server, tid, sig)
	case event == unix.PTRACE_EVENT_STOP && sig != unix.SIGTRAP:
		request = unix.PTRACE_LISTEN // job control has stopped it, and only SIGCONT may undo that
	}
	if isLeaving && request != unix.PTRACE_SINGLESTEP {
		t.detach(tid, deliver)
		return
	}
	t.followed.Store(tid, true) // a new thread or child is first seen here
	proceed(request, tid, deliver)
}

// detach lets a thread go. That fails only for a thread that has been killed, whose death is then reported.
func (t *Tracer) detach(tid int, deliver unix.Signal) {
	_ = ptrace(unix.PTRACE_DETACH, tid, uintptr(deliver))
	t.forget(tid)
}

// forget drops a thread that is no longer traced.
func (t *Tracer) forget(tid int) {
	if v := t.pending[tid]; v != nil {
		v.endExec(nil)
		if v.detached != nil {
			close(v.detached)
		}
	}
	delete(t.pending, tid)
	delete(t.images, tid)
	t.followed.Delete(tid)
	t.repeating.Delete(tid)
	t.restarts.forget(tid)
	t.resumptions.forget(tid)
}

// forgetProcess is forget after a death or an exec. A thread that gets far into an exec takes
// the id of its process, and nothing more is reported under the id that it had.
func (t *Tracer) forgetProcess(pid int) {
	t.forget(pid)
	for tid, v := range t.pending {
		if v.process == pid {
			t.forget(tid)
		}
	}
}

func (t *Tracer) nextStop(tid int) *pendingStop {
	if t.pending[tid] == nil {
		t.pending[tid] = &pendingStop{process: procfs.Leader(tid)}
	}
	return t.pending[tid]
}

// leave has the thread let go at its next stop.
func (v *pendingStop) leave() {
	if v.detached == nil {
		v.detached = make(chan struct{})
	}
}

func (v *pendingStop) endExec(result *Image) {
	if v != nil && v.exec != nil {
		v.exec <- result
		v.exec = nil
	}
}

// The options of a thread that is traced for one exec, and of a followed thread. Either dies with the supervisor.
const (
	execOptions   = unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACESYSGOOD
	followOptions = execOptions | unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK
)

// seize attaches to a thread without stopping it. The kernel makes that wait for an exec by
// another thread, which in turn waits for its dead siblings to be reaped. So if it takes
// long, another goroutine collects what happens meanwhile.
func (t *Tracer) seize(tid int, options uintptr) error {
	done, collected := make(chan struct{}), make(chan map[int32]waitid.Info)
	helper := time.AfterFunc(retry, func() { collected <- collectUntil(done) })
	err := ptrace(unix.PTRACE_SEIZE, tid, options)
	if !helper.Stop() {
		close(done)
		for _, info := range <-collected {
			t.handle(info)
		}
	}
	return err
}

// collectUntil keeps only the last report for an id. To resume from an earlier report could
// start a new image that has since taken the id, and that nobody has checked.
func collectUntil(done <-chan struct{}) map[int32]waitid.Info {
	reports := map[int32]waitid.Info{}
	for {
		if info, err := waitid.Wait(unix.P_ALL, 0, unix.WEXITED|unix.WNOHANG); err == nil && info.PID != 0 {
			reports[info.PID] = info
			continue
		}
		select {
		case <-done:
			return reports
		case <-time.After(retry):
		}
	}
}

// tracerOf returns the thread that traces another, or zero.
func tracerOf(tid int) int { return max(0, procfs.Status(tid).Int("TracerPid")) }

func ptrace(request, tid int, data uintptr) error {
	// Not a raw call, since it can wait.
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
