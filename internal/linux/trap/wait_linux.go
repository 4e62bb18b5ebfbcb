package trap

import (
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
)

// Once a call is received, no signal ends it. So where the supervisor waits in a
// caller's place, it has to look for the caller's signals itself.

const (
	// soonestLook is how soon a signal interrupts a wait, unless many calls are waiting.
	soonestLook = 20 * time.Millisecond
	// lookSpacing keeps the looks of all the waits together to a few percent of a processor.
	lookSpacing = time.Millisecond
)

// ErrSlow ends a wait that has reached the supervisor's own limit.
var ErrSlow = errors.New("no answer yet")

// Wait is a call that blocks outside, as the supervisor waits for it. It holds no thread.
// Its methods return nil, or why the caller would have stopped waiting.
type Wait struct {
	*Call
	// Deadline is the caller's own timeout, if not zero, and Expired its error.
	Deadline time.Time
	Expired  error
	// IgnoresSignals leaves signals pending until the call ends.
	IgnoresSignals bool

	sawShared bool // at the last look, a signal was pending for the whole process
	recalled  atomic.Bool
}

// Until waits for a channel to be closed, or for the limit if that is not zero.
func (w *Wait) Until(ready <-chan struct{}, limit time.Duration) error {
	defer w.begin()()
	for start := time.Now(); ; {
		pause := w.lookInterval()
		if limit != 0 {
			pause = min(pause, limit-time.Since(start))
		}
		if pause <= 0 {
			return ErrSlow
		}
		if isReady, err := w.sleep(ready, pause); isReady || err != nil {
			return err
		}
	}
}

// Writable is Until for a descriptor.
func (w *Wait) Writable(fd int, limit time.Duration) error {
	ready, cancel, err := w.poller.watch(fd)
	if err != nil {
		return err
	}
	defer cancel()
	return w.Until(ready, limit)
}

// Poll waits for something that the kernel does not announce.
func (w *Wait) Poll(hasHappened func() bool) error {
	if hasHappened() {
		return nil
	}
	defer w.begin()()
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, w.lookInterval()) {
		if _, err := w.sleep(nil, pause); err != nil || hasHappened() {
			return err
		}
	}
}

// Recall has a thread's wait end and its call repeated. A ptrace stop must be pending for it.
func (s *Server) Recall(tid int) {
	if w, ok := s.waits.Get(tid); ok {
		w.recalled.Store(true)
	}
}

func (w *Wait) begin() (end func()) {
	w.StepAside()
	w.waits.Set(w.Thread(), w)
	w.waiting.Add(1)
	return func() {
		w.waits.Delete(w.Thread())
		w.waiting.Add(-1)
	}
}

func (w *Wait) lookInterval() time.Duration {
	return max(soonestLook, time.Duration(w.waiting.Load())*lookSpacing)
}

func (w *Wait) sleep(ready <-chan struct{}, pause time.Duration) (isReady bool, err error) {
	if !w.Deadline.IsZero() {
		pause = min(pause, time.Until(w.Deadline))
	}
	err = w.offThread(func() {
		select {
		case <-ready:
			isReady = true
		case <-time.After(pause):
		}
	})
	if isReady || err != nil {
		return isReady, err
	}
	return false, w.interruption()
}

func (w *Wait) interruption() error {
	switch {
	case !w.Waiting():
		return unix.ESRCH
	case !w.Deadline.IsZero() && !time.Now().Before(w.Deadline):
		return w.Expired
	case w.IgnoresSignals:
		return nil
	case w.recalled.Load():
		return RestartAlways
	}
	// A signal sent to the whole process counts only if it is still pending at a second
	// look. Any other thread that could take it would have by then.
	status, sawBefore := procfs.Status(w.Thread()), w.sawShared
	heeded := ^(status.Bits("SigBlk", 16) | status.IgnoredSignals())
	w.sawShared = status.Bits("ShdPnd", 16)&heeded != 0
	switch isOwn := status.Bits("SigPnd", 16)&heeded != 0; {
	case !isOwn && (!w.sawShared || !sawBefore):
		return nil
	case w.Deadline.IsZero() && (isOwn || status.Int("Threads") == 1 || status.Int("Tgid") == w.Thread()):
		return RestartCall // the kernel restarts it or not, as the handler asks
	}
	return unix.EINTR
}
