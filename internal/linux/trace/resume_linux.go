package trace

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// The kernel drops a signal that a process ignores, unless the process is traced. Then the signal wakes it, which
// cuts a write short or ends a wait with EINTR. So the thread is made to do the rest of such a call, in one or more
// parts, before it sees the result. The thread blocks no signal meanwhile: any other stop ends the call with what
// has been done so far.

// resumption is a call that an ignored signal has interrupted.
type resumption struct {
	tid      int
	original trap.Syscall
	saved    Registers // as they were when the call returned
	done     uint64    // bytes or messages

	current   part
	isEntered bool
}

// resumptions are the calls that are being resumed, by thread.
type resumptions struct {
	active map[int]*resumption
	// ended holds the registers with which a thread left its last part. A signal that finds it still
	// there, such as the SIGPIPE of a part that failed, must not start the call again.
	ended   map[int]Registers
	returns returns
}

func newResumptions() resumptions {
	return resumptions{active: map[int]*resumption{}, ended: map[int]Registers{}, returns: returns{}}
}

func (s *resumptions) forget(tid int) {
	delete(s.active, tid)
	delete(s.ended, tid)
	s.returns.forget(tid)
}

// begin handles a thread that has stopped for a signal. It reports whether it has dropped the signal and let the
// thread run.
func (s *resumptions) begin(tid int, sig unix.Signal) bool {
	r := &resumption{tid: tid}
	if r.saved.Load(tid) != nil {
		return false
	}
	ended, hasEnded := s.ended[tid]
	delete(s.ended, tid)
	switch result := int64(r.saved.Result()); {
	case hasEnded && ended == r.saved:
		return false
	case result > 0:
		r.done = uint64(result)
	case unix.Errno(-result) != unix.EINTR:
		return false
	}
	var isReturning, isLeft bool
	r.original, isReturning = s.returns.callOf(tid, &r.saved)
	if !isReturning {
		return false
	}
	r.current, isLeft = nextPart(tid, r.original, r.done)
	if !isLeft || !isIgnored(tid, sig) {
		return false
	}
	s.active[tid] = r
	r.saved.runCall(tid, r.saved.PC(), r.current.Syscall)
	return true
}

// interrupt handles any stop of a thread, except at the entry to or the exit from a part. It reports whether it has
// dropped a signal and let the thread run. Otherwise it has ended any call that was being resumed.
// sig is zero unless the stop is for a signal that may be dropped.
func (s *resumptions) interrupt(tid int, sig unix.Signal) bool {
	r := s.active[tid]
	switch {
	case r == nil:
		return sig != 0 && s.begin(tid, sig)
	case sig != 0 && isIgnored(tid, sig):
		proceed(unix.PTRACE_SYSCALL, tid, 0) // its registers are set for the next part
		return true
	}
	s.end(r, -int64(unix.EINTR))
	return false
}

// isRestart reports whether an errno is one by which the kernel marks a call that is to be repeated.
func isRestart(errno unix.Errno) bool {
	return errno >= trap.RestartCall && errno <= trap.RestartUnlessHandled
}

func isIgnored(tid int, sig unix.Signal) bool {
	return procfs.Status(tid).IgnoredSignals()&(1<<(sig-1)) != 0
}

// end gives the thread its registers back. The call returns what it has transferred, or else the result given.
func (s *resumptions) end(r *resumption, result int64) {
	if r.done > 0 {
		result = int64(r.done)
	}
	r.saved.replaceResult(uint64(result))
	_ = r.saved.Store(r.tid) // fails only if the thread has been killed
	delete(s.active, r.tid)
	s.returns.note(r.tid, r.saved, r.original)
}

// advance takes a stop at the entry to a part or the exit from it, and lets the thread run.
func (s *resumptions) advance(r *resumption) {
	r.isEntered = !r.isEntered
	if r.isEntered {
		proceed(unix.PTRACE_SYSCALL, r.tid, 0)
		return
	}
	var now Registers
	_ = now.Load(r.tid)
	result := int64(now.Result())
	errno := unix.Errno(-result)
	isLeft := errno == unix.EINTR || isRestart(errno)
	if result > 0 {
		isLeft = r.count(uint64(result))
	}
	if isLeft {
		r.saved.runCall(r.tid, r.saved.PC(), r.current.Syscall)
		return
	}
	s.end(r, result)
	s.ended[r.tid] = r.saved
	proceed(unix.PTRACE_CONT, r.tid, 0)
}

// count adds what a part has transferred, and moves on to the next part if there is one.
func (r *resumption) count(amount uint64) (isLeft bool) {
	memory, at := filter.Memory(r.tid), r.current.lengthAt
	if at == 0 {
		r.done += amount
	} else {
		var length uint32
		if memory.Read(at, filter.Bytes(&length)) != nil {
			return false
		}
		length += uint32(amount)
		if memory.Write(at, filter.Bytes(&length)) != nil {
			return false
		}
	}
	r.current, isLeft = nextPart(r.tid, r.original, r.done)
	return isLeft
}

// longestYield bounds the wait for a thread that has been woken to get a processor.
const longestYield = 50 * time.Millisecond

// proceed lets a stopped thread run. A signal that was sent to its process meanwhile has woken another thread. If this
// thread took the signal first, the other would return from its call early, with no stop at which to resume that call.
func proceed(request, tid int, deliver unix.Signal) {
	for start := time.Now(); hasSharedSignal(tid) && isSiblingWoken(tid) && time.Since(start) < longestYield; {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 20_000}, nil)
	}
	_ = ptrace(request, tid, uintptr(deliver)) // fails only if the thread has been killed
}

// isSiblingWoken reports whether another thread may be on its way to an ignored signal that tid could take.
func isSiblingWoken(tid int) bool {
	own := procfs.Status(tid)
	contested := own.Bits("ShdPnd", 16) & own.IgnoredSignals() &^ own.Bits("SigBlk", 16)
	return contested != 0 && own.Int("Threads") > 1 && slices.ContainsFunc(procfs.Threads(tid), func(other int) bool {
		status := procfs.Status(other)
		return strings.HasPrefix(status.Get("State"), "R") && contested&^status.Bits("SigBlk", 16) != 0
	})
}
