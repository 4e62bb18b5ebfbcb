package trap

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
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

// Wait is a call that blocks outside, as the supervisor waits for it. A Wait occupies no thread.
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

// A trapped call waits to be received, and a signal can end that wait. So even stat can be interrupted, which no
// program expects. Package trace repeats such a call; MustRestart tells it from a call that was interrupted as it would
// be outside.

// The kernel's own results for a call that is to be repeated. They work only for a
// thread with a signal or a stop pending: any other thread would get the number as its errno.
const (
	// RestartCall is ERESTARTSYS, which a handler without SA_RESTART turns into EINTR.
	RestartCall unix.Errno = 512
	// RestartAlways is ERESTARTNOINTR.
	RestartAlways unix.Errno = 513
	// RestartUnlessHandled is ERESTARTNOHAND, which any handler turns into EINTR.
	RestartUnlessHandled unix.Errno = 514
)

// Syscall is a system call as it is in a thread's registers.
type Syscall struct {
	Number int
	Args   [6]uint64
}

// MayBlock says that this call can wait outside too, so that a signal may rightly end it.
func (c *Call) MayBlock() { c.blocking.Set(c.Thread(), Syscall{int(c.Number), c.Args}) }

// MustRestart reports whether a signal can have interrupted a call only because it is trapped.
func (s *Server) MustRestart(tid int, call Syscall, sig unix.Signal) bool {
	if call.Number < 0 || call.Number >= len(s.Table) || s.Table[call.Number].Rule.Decide(call.Args) != filter.Notify {
		return false
	}
	if call.Number == unix.SYS_IOCTL && sig == unix.SIGTTOU {
		return false // a background job's own call raised it, and would each time
	}
	last, mayBlock := s.blocking.Get(tid)
	return !mayBlock || last != call
}

// poller watches any number of callers' sockets with no thread. Go's own poller takes only descriptors that do not
// block. No other lock is taken under mu.
type poller struct {
	mu    sync.Mutex
	epoll int
	ready map[int32]chan struct{} // by the number of the watch; nil until the first
	next  int32
}

// watch returns a channel that is closed once a descriptor can be written or has failed.
func (p *poller) watch(fd int) (ready <-chan struct{}, cancel func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ready == nil {
		if p.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
			return nil, nil, err
		}
		p.ready = map[int32]chan struct{}{}
		go p.run()
	}
	p.next++
	number := p.next
	wanted := unix.EpollEvent{Events: unix.EPOLLOUT | unix.EPOLLONESHOT, Fd: number}
	if err := unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, fd, &wanted); err != nil {
		return nil, nil, err
	}
	p.ready[number] = make(chan struct{})
	return p.ready[number], func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		_ = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_DEL, fd, nil)
		delete(p.ready, number)
	}, nil
}

func (p *poller) run() {
	_ = unix.SetNonblock(p.epoll, true)
	conn, _ := os.NewFile(uintptr(p.epoll), "epoll").SyscallConn() // it fails only for a nil file
	events := make([]unix.EpollEvent, 64)
	_ = conn.Read(func(uintptr) (done bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		for {
			n, _ := unix.EpollWait(p.epoll, events, 0)
			if n <= 0 {
				return false
			}
			for _, e := range events[:n] {
				close(p.ready[e.Fd])
			}
		}
	})
}
