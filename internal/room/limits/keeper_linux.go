package limits

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/session"
)

// maxInterval bounds the time between samples when taking one is slow.
const maxInterval = 10 * SamplingInterval

// Keeper holds the limits of one tree of sessions.
type Keeper struct {
	Group *Group
	// SessionOf returns nil for a process outside the tree.
	SessionOf func(pid int) *session.Session
	connect   sync.Once // sets SessionOf

	mu      sync.Mutex
	watches map[*session.Session]*watch
	timer   *time.Timer
	last    census
	// newest is the machine's latest pid when its processes were listed.
	newest   string
	listedAt time.Time
}

// state is what is kept of every session, under the keeper's lock.
type state struct {
	reached string
	// The group's counts when the session began.
	memory, processes int
	processors        []int
}

// watch is a session with limits that are sampled.
type watch struct {
	session *session.Session
	Limits
	sharedMemory string
	mayPause     bool

	peak      int64
	files     files
	nextSweep time.Time
	strikes   map[int]int // by parent
	struckAt  time.Time
	throttle
}

// Add must be called for each session, before it has a process. It returns the processors that its command is to be tied to, if any.
func (k *Keeper) Add(s *session.Session, sampled Limits, mayPause bool, sharedMemory string) (processors []int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	own := session.State[state](s)
	own.memory, own.processes = k.Group.counts()
	if s.Parent != nil {
		own.processors = session.State[state](s.Parent).processors
	}
	if sampled == (Limits{}) || s.IsChildren() {
		return nil
	}
	if sampled.CPUs != 0 {
		processors = chooseProcessors(own.processors, sampled.CPUs)
		own.processors = processors
	}
	if k.watches == nil {
		k.watches, k.timer = map[*session.Session]*watch{}, time.AfterFunc(SamplingInterval, k.sample)
	}
	k.watches[s] = &watch{session: s, Limits: sampled, sharedMemory: sharedMemory, mayPause: mayPause}
	k.timer.Reset(SamplingInterval)
	return processors
}

// End adds what is known of a session's limits to its result.
func (k *Keeper) End(s *session.Session, result *job.Result) {
	k.mu.Lock()
	defer k.mu.Unlock()
	own, peak := session.State[state](s), int64(0)
	if w := k.watches[s]; w != nil {
		peak = w.peak
		delete(k.watches, s)
	}
	if s.Parent == nil {
		peak = max(peak, k.Group.peak())
	}
	if result.Usage != nil {
		result.Usage.PeakMemory = max(result.Usage.PeakMemory, peak)
	}
	// The kernel does not say whose process it was, so a child session that has succeeded is taken to be innocent.
	memory, processes := k.Group.counts()
	switch result.Limit = own.reached; {
	case result.Limit != "" || s.Parent != nil && result.Status() == 0:
	case memory > own.memory:
		result.Limit = MemoryLimit
	case processes > own.processes:
		result.Limit = ProcessesLimit
	}
}

// NoteExec makes the programs that the command starts the first to go when the group runs out of memory.
func (k *Keeper) NoteExec(pid int) {
	if k.Group == nil || k.SessionOf(procfs.Status(pid).Int("PPid")) == nil {
		return
	}
	// A score that the caller was given is never lowered.
	const score = 1000 / handicap
	dir := "/proc/" + strconv.Itoa(pid)
	if inherited, err := strconv.Atoi(read(dir, "oom_score_adj")); err == nil && inherited < score {
		_ = write(dir, "oom_score_adj", score)
	}
}

func (k *Keeper) sample() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.watches) == 0 {
		return
	}
	began := time.Now()
	now := takeCensus(k.candidates(), k.SessionOf, k.last)
	for _, w := range k.watches {
		members := now.within(w.session)
		w.holdProcesses(members)
		w.holdMemory(members)
		w.holdProcessors(members, session.State[state](w.session).processors)
	}
	if k.last = now; len(now) == 0 {
		k.newest = "" // the command may have its pid, and not yet its label
	}
	k.timer.Reset(min(max(SamplingInterval, 4*time.Since(began)), maxInterval))
}

// candidates spares listing the machine's processes while it has started none.
func (k *Keeper) candidates() []int {
	load := read("/proc", "loadavg")
	newest := load[strings.LastIndexByte(load, ' ')+1:]
	if newest != "" && newest == k.newest && time.Since(k.listedAt) < maxInterval {
		return slices.Collect(maps.Keys(k.last))
	}
	pids, _ := procfs.Processes()
	k.newest, k.listedAt = newest, time.Now()
	return pids
}

// kill ends a process for passing a limit, which its own session and those up to the limit's have then reached.
func (w *watch) kill(p *process, limit string) {
	for s := p.session; s != w.session.Parent; s = s.Parent {
		own := session.State[state](s)
		own.reached = cmp.Or(own.reached, limit)
	}
	p.isDying = true
	p.signal(unix.SIGKILL)
}

// maxStrikes is how many children a process may lose within a second before it is taken for the cause.
const maxStrikes = 3

// holdProcesses ends the newest of those that have added to the count, and one that keeps starting them.
func (w *watch) holdProcesses(members []*process) {
	excess := -w.Processes
	for _, p := range members {
		if !p.isDying || p.isZombie {
			excess += p.threads
		}
	}
	if w.Processes == 0 || excess <= 0 {
		return
	}
	if time.Since(w.struckAt) > time.Second {
		w.strikes, w.struckAt = map[int]int{}, time.Now()
	}
	for _, p := range slices.Backward(members) {
		if excess > 0 && p.hasGrown && !p.isDying {
			w.kill(p, ProcessesLimit)
			w.strikes[p.parent]++
			excess -= p.threads
		}
	}
	for _, p := range members {
		if w.strikes[p.pid] >= maxStrikes && !p.isDying {
			w.kill(p, ProcessesLimit)
		}
	}
}
