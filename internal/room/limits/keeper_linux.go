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

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/session"
)

// maxInterval bounds the time between samples when taking one is slow.
const maxInterval = 10 * samplingInterval

// keeper enforces the limits of one tree of sessions.
type keeper struct {
	group group
	// sessionOf returns nil for a process outside the tree. The first call of add sets it.
	sessionOf func(pid int) *session.Session

	mu      sync.Mutex // comes before the locks that sessionOf takes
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

// add must be called for each session, before the session has a process.
// It returns the processors that the session's command is to be tied to, if any.
func (k *keeper) add(s *session.Session, sampled Limits, mayPause bool) (processors []int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	sandbox := seccomp.SandboxOf(s)
	if k.sessionOf == nil {
		k.sessionOf = sandbox.Source().SessionOf
	}
	own := session.State[state](s)
	own.memory, own.processes = k.group.counts()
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
		k.watches, k.timer = map[*session.Session]*watch{}, time.AfterFunc(samplingInterval, k.sample)
	}
	k.watches[s] = &watch{session: s, Limits: sampled, sharedMemory: sandbox.SharedMemoryPath(), mayPause: mayPause}
	k.timer.Reset(samplingInterval)
	return processors
}

// end adds what is known of a session's limits to its result.
func (k *keeper) end(s *session.Session, result *job.Result) {
	k.mu.Lock()
	defer k.mu.Unlock()
	own, peak := session.State[state](s), int64(0)
	if w := k.watches[s]; w != nil {
		peak = w.peak
		delete(k.watches, s)
	}
	if s.Parent == nil {
		peak = max(peak, k.group.peak())
	}
	if result.Usage != nil {
		result.Usage.PeakMemory = max(result.Usage.PeakMemory, peak)
	}
	// The kernel does not say whose process it was, so a child session that has succeeded is taken to be innocent.
	memory, processes := k.group.counts()
	switch result.Limit = own.reached; {
	case result.Limit != "" || s.Parent != nil && result.Status() == 0:
	case memory > own.memory:
		result.Limit = MemoryLimit
	case processes > own.processes:
		result.Limit = ProcessesLimit
	}
}

// noteExec makes the programs that the command starts the first to go when the group runs out of memory.
func (k *keeper) noteExec(pid int) {
	if k.sessionOf(procfs.Status(pid).Int("PPid")) == nil {
		return
	}
	// A score that the caller was given is never lowered.
	const score = 1000 / handicap
	dir := "/proc/" + strconv.Itoa(pid)
	if inherited, err := strconv.Atoi(read(dir, "oom_score_adj")); err == nil && inherited < score {
		_ = write(dir, "oom_score_adj", score)
	}
}

func (k *keeper) sample() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.watches) == 0 {
		return
	}
	began := time.Now()
	now := takeCensus(k.candidates(), k.sessionOf, k.last)
	for _, w := range k.watches {
		members := now.within(w.session)
		w.enforceProcesses(members)
		w.enforceMemory(members)
		w.enforceProcessors(members, session.State[state](w.session).processors)
	}
	k.last = now
	if len(now) == 0 {
		k.newest = "" // the command may have its pid, and not yet its label
	}
	k.timer.Reset(min(max(samplingInterval, 4*time.Since(began)), maxInterval))
}

// candidates spares listing the machine's processes while it has started none.
func (k *keeper) candidates() []int {
	load := read("/proc", "loadavg")
	newest := load[strings.LastIndexByte(load, ' ')+1:]
	if newest != "" && newest == k.newest && time.Since(k.listedAt) < maxInterval {
		return slices.Collect(maps.Keys(k.last))
	}
	pids, _ := procfs.Processes()
	k.newest, k.listedAt = newest, time.Now()
	return pids
}

// kill ends a process, and notes the limit in each session from the process's own up to the watched session.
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

// enforceProcesses kills the newest processes that have added to the count, and a parent that keeps starting more.
func (w *watch) enforceProcesses(members []*process) {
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
