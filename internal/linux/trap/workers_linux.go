package trap

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// stallLimit is how long one call may delay the others before a new worker
	// takes over. A dead mount or a FIFO can block a call for ever.
	stallLimit = 5 * time.Millisecond
	// backlogEvery is how many changes of caller go by between looks for a queue.
	backlogEvery = 16
	// maxReceivers bounds the workers that wait for calls at one time.
	maxReceivers = 8
)

func receivers() int { return min(maxReceivers, runtime.NumCPU()) }

// keepProcessorIdle raises GOMAXPROCS above the goroutines that can block at once: the
// receivers, an exec and the watch. If none is idle, Go's monitor polls every 20 µs to take
// them back, which costs more than the calls do. It runs late, so short commands skip it.
var keepProcessorIdle = sync.OnceFunc(func() { runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), receivers()+3)) })

// pool keeps one worker receiving, and more only while several threads are
// calling: the kernel wakes every waiting worker for each call.
type pool struct {
	server *Server

	mu      sync.Mutex
	workers map[*worker]uint64 // to its progress at the last look
	timer   *time.Timer
	// watching is false while idle, so that an idle supervisor never wakes.
	watching atomic.Bool
	// surplus is how many workers are to leave, whichever finish a call first.
	surplus atomic.Int32
}

type worker struct {
	progress atomic.Uint64 // odd while a call is being handled
	caller   atomic.Uint32 // the thread that it served last
	changes  atomic.Uint32 // of caller, since the last look
	relieved atomic.Bool
}

func (p *pool) start(s *Server) {
	p.server, p.workers = s, map[*worker]uint64{}
	p.watching.Store(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(stallLimit, p.watch)
	p.add()
}

// add starts a worker. Precondition: mu is locked.
func (p *pool) add() {
	w := new(worker)
	p.workers[w] = 0
	go p.work(w)
}

func (p *pool) work(w *worker) {
	c := &Call{Server: p.server, worker: w}
	for !w.relieved.Load() && p.server.Listener.Receive(&c.Notification) {
		w.progress.Add(1)
		if !p.watching.Load() && p.watching.CompareAndSwap(false, true) {
			p.timer.Reset(stallLimit)
		}
		isNewCaller := w.caller.Swap(c.TID) != c.TID
		if isNewCaller && w.changes.Add(1)%backlogEvery == 0 && p.server.Listener.HasBacklog() {
			p.grow()
		}
		c.handle()
		w.progress.Add(1)
		if p.surplus.Load() > 0 {
			p.shrink(w)
		}
	}
}

func (p *pool) grow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.surplus.Store(0)
	if len(p.workers) < receivers() {
		p.add()
	}
}

func (p *pool) shrink(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.surplus.Load() > 0 && len(p.workers) > 1 && w.relieved.CompareAndSwap(false, true) {
		p.surplus.Add(-1)
		delete(p.workers, w)
	}
}

// relieve replaces a worker, which leaves when it has finished its call.
func (p *pool) relieve(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replace(w)
}

// replace is relieve for a caller that has locked mu.
func (p *pool) replace(w *worker) {
	if w.relieved.CompareAndSwap(false, true) {
		delete(p.workers, w)
		p.add()
	}
}

// watch replaces each worker that is on the same call as at the last look, and
// keeps no more of them than there have been callers since.
func (p *pool) watch() {
	keepProcessorIdle()
	// Cleared first: a call that arrives during the look then restarts the timer.
	p.watching.Store(false)
	p.mu.Lock()
	defer p.mu.Unlock()
	var stuck []*worker
	callers, changes := map[uint32]bool{}, 0
	for w, before := range p.workers {
		now := w.progress.Load()
		if now != before {
			callers[w.caller.Load()] = true
		} else if now%2 == 1 {
			stuck = append(stuck, w)
		}
		changes += int(w.changes.Swap(0))
		p.workers[w] = now
	}
	for _, w := range stuck {
		p.replace(w)
	}
	if changes < backlogEvery {
		p.surplus.Store(int32(len(p.workers) - max(1, len(callers))))
	}
	if len(callers) > 0 && p.watching.CompareAndSwap(false, true) {
		p.timer.Reset(stallLimit)
	}
}
