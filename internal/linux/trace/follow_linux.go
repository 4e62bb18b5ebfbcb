package trace

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

const (
	// cloneTime is long enough for a thread that was being made during a look at a process to appear.
	cloneTime = 10 * time.Millisecond
	// longestHandover bounds a debugger's wait for a thread that cannot stop, such as the parent in a vfork.
	longestHandover = 10 * time.Second
)

// SetHandler handles rt_sigaction. A process that installs a handler without SA_RESTART is
// followed, with its threads and forks, until it execs.
func (t *Tracer) SetHandler(c *trap.Call) error {
	if t.isFollowed(c.Thread()) {
		return c.Reply(trap.PassOn)
	}
	var action sigaction
	err := c.Read(1, filter.Bytes(&action))
	if err == nil && action.handler > ignoreHandler && action.flags&restartFlag == 0 {
		t.follow(c)
	}
	return c.Reply(trap.PassOn)
}

func (t *Tracer) isFollowed(tid int) bool {
	_, isFollowed := t.followed.Load(tid)
	return isFollowed
}

// follow seizes each thread of the caller's process that no debugger traces.
func (t *Tracer) follow(c *trap.Call) {
	tid := c.Thread()
	if t.isLent(tid) {
		return
	}
	t.do(func() {
		if c.Waiting() && t.followThreads(tid) > 1 {
			// A thread that was already in clone when it was seized creates an untraced thread.
			process := procfs.Leader(tid)
			followAgain := func() {
				if t.isFollowed(process) {
					t.followThreads(process)
				}
			}
			time.AfterFunc(cloneTime, func() { t.do(followAgain) })
		}
	})
}

// followThreads seizes the threads of a process, including any that appear meanwhile, and returns their number.
func (t *Tracer) followThreads(member int) int {
	seen := map[int]bool{}
	for {
		before := len(seen)
		for _, tid := range procfs.Threads(member) {
			if !seen[tid] {
				seen[tid] = true
				t.followThread(tid)
			}
		}
		if len(seen) == before || len(seen) == 1 {
			return len(seen)
		}
	}
}

func (t *Tracer) followThread(tid int) {
	if t.isFollowed(tid) || t.isLent(tid) || t.server.SessionOf(tid) == nil {
		return
	}
	if t.seize(tid, followOptions) == nil {
		t.followed.Store(tid, true)
		t.lent.Delete(tid)
	} else if other := tracerOf(tid); other != t.thread {
		t.lent.Set(tid, other)
	} else if v := t.pending[tid]; v != nil && v.detached != nil {
		t.lent.Set(tid, 0) // the thread is about to be let go after an exec that failed
	}
}

func (t *Tracer) isLent(tid int) bool {
	debugger, ok := t.lent.Get(tid)
	return ok && procfs.Exists(debugger)
}

// Lend lets go of a thread that a debugger is about to attach to, since it can have only one tracer.
func (t *Tracer) Lend(c *trap.Call, tid int) {
	if detached := t.letGo(tid, c.Thread()); detached != nil {
		t.server.Recall(tid)
		wait := trap.Wait{Call: c, IgnoresSignals: true}
		_ = wait.Until(detached, longestHandover) // if the thread is still ours, the kernel refuses the debugger
	}
}

// LendCaller is Lend for PTRACE_TRACEME. It reports whether the caller was traced.
// A traced caller has to stop before it can be detached, so its call must be answered with RestartAlways.
func (t *Tracer) LendCaller(c *trap.Call, parent int) (mustRepeat bool) {
	return t.letGo(c.Thread(), parent) != nil
}

// letGo has a thread detached at its next stop. The channel is nil if this tracer does not trace the thread.
func (t *Tracer) letGo(tid, debugger int) (detached <-chan struct{}) {
	t.do(func() {
		t.lent.Set(tid, debugger)
		if ptrace(unix.PTRACE_INTERRUPT, tid, 0) == nil {
			v := t.nextStop(tid)
			v.leave()
			detached = v.detached
		}
	})
	return detached
}

// NoteDetach says that a debugger is letting a thread go.
func (t *Tracer) NoteDetach(tid int) { t.lent.Set(tid, 0) }

// Reclaim follows a caller whose debugger has gone, if it has handlers. The handlers' flags cannot be read.
func (t *Tracer) Reclaim(c *trap.Call) {
	debugger, ok := t.lent.Get(c.Thread())
	if !ok || procfs.Exists(debugger) {
		return
	}
	t.lent.Delete(c.Thread())
	if procfs.Status(c.Thread()).Bits("SigCgt", 16) != 0 {
		t.follow(c)
	}
}
