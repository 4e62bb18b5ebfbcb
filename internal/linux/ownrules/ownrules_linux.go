// Package ownrules keeps the Landlock rules that programs put on themselves, so that
// those rules also bind the calls that the supervisor makes in their place.
//
// A domain belongs to a thread, but the mark that names it belongs to a process. So a
// thread or child that starts after any thread of its process took on rules is restricted by them too.
package ownrules

import (
	"cmp"
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
)

const (
	maxLayers   = 16     // the kernel's bound
	allThreads  = 1 << 3 // LANDLOCK_RESTRICT_SELF_TSYNC
	rulesetName = "anon_inode:[landlock-ruleset]"
)

// Registry has the domains of one supervisor's processes. The zero value is empty, and costs a call one atomic read.
type Registry struct {
	lastMark atomic.Uint64

	// mu guards the rest. The lock under which spawn.Mark changes a limit is taken after mu.
	mu      sync.Mutex
	marked  map[uint64]*marking
	pruneAt int
	// rulesets is how many descriptors the domains have, counting the descriptors that wait to be collected.
	rulesets int
}

// marking is what a mark stands for.
type marking struct {
	domain *Domain
	// spared are the other threads that process pid had at the time, with the domains that they kept.
	spared map[int]*Domain
	pid    int
}

// Of returns a thread's domain, which is nil if it has no rules of its own.
func (r *Registry) Of(tid int) (*Domain, error) {
	if r.lastMark.Load() == 0 {
		return nil, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.of(tid)
}

// of must be called with mu locked.
func (r *Registry) of(tid int) (*Domain, error) {
	mark, err := spawn.MarkOf(tid)
	if err != nil || mark == 0 {
		return nil, err
	}
	m := r.marked[mark]
	if m == nil {
		return nil, unix.EACCES // a pruning missed this process, so its rules are lost
	}
	if domain, isSpared := m.spared[tid]; isSpared && procfs.Leader(tid) == m.pid {
		return domain, nil
	}
	return m.domain, nil
}

// Add notes a landlock_restrict_self that a thread is about to make. After an error the call must fail.
// isWaiting says whether that thread still waits: once it is gone, its id may be another's.
func (r *Registry) Add(tid, fd, flags int, isWaiting func() bool) error {
	if name, _ := procfs.DescriptorPath(tid, fd); name != rulesetName {
		return nil // the call adds no layer
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.makeRoom(); err != nil {
		return err
	}
	copied, err := procfs.CopyDescriptor(tid, fd)
	if err != nil {
		return err
	}
	ruleset := os.NewFile(uintptr(copied), "ruleset") // closed when no domain has it any more
	outer, err := r.of(tid)
	if err != nil {
		return err
	}
	m := &marking{domain: outer.with(ruleset), spared: map[int]*Domain{}, pid: procfs.Leader(tid)}
	if len(m.domain.layers) > maxLayers {
		return unix.E2BIG
	}
	for _, other := range procfs.Threads(tid) {
		if kept, err := r.of(other); err == nil && other != tid && flags&allThreads == 0 {
			m.spared[other] = kept
		}
	}
	if !isWaiting() {
		return unix.ESRCH
	}
	mark := r.lastMark.Add(1)
	r.marked[mark] = m
	return spawn.Mark(tid, mark)
}

// NoteExec goes before an exec, after which the calling thread has its leader's id.
func (r *Registry) NoteExec(tid int) {
	if r.lastMark.Load() == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	mark, _ := spawn.MarkOf(tid)
	if m := r.marked[mark]; m != nil && procfs.Leader(tid) == m.pid {
		if own, _ := r.of(tid); own != m.spared[m.pid] {
			delete(m.spared, m.pid)
		}
	}
}

// makeRoom counts one more ruleset. It must be called with mu locked.
func (r *Registry) makeRoom() error {
	if r.marked == nil {
		r.marked, r.pruneAt = map[uint64]*marking{}, 32
	}
	if len(r.marked) >= r.pruneAt || !descriptors.Rulesets.TryTake(1) {
		r.prune()
		if err := descriptors.Rulesets.Take(1); err != nil {
			return err
		}
	}
	r.rulesets++
	return nil
}

// prune forgets the marks that no process has. It must be called with mu locked.
func (r *Registry) prune() {
	inUse := map[uint64]bool{}
	// Twice, since a process can hand its mark to a child and end between the listing and the look.
	for range 2 {
		pids, err := procfs.Processes()
		if err != nil {
			return
		}
		for _, pid := range pids {
			if mark, err := spawn.MarkOf(pid); err == nil {
				inUse[mark] = true
			}
		}
	}
	maps.DeleteFunc(r.marked, func(mark uint64, _ *marking) bool { return !inUse[mark] })
	r.pruneAt = 2*len(r.marked) + 32
	left := map[*os.File]bool{}
	for _, m := range r.marked {
		for _, domain := range append(slices.Collect(maps.Values(m.spared)), m.domain) {
			for _, ruleset := range cmp.Or(domain, new(Domain)).layers {
				left[ruleset] = true
			}
		}
	}
	runtime.GC() // closes the other rulesets
	descriptors.Rulesets.Release(r.rulesets - len(left))
	r.rulesets = len(left)
}

// Domain is the layers that a program has taken on, outermost first. It does not change.
type Domain struct{ layers []*os.File }

func (d *Domain) with(ruleset *os.File) *Domain {
	if d == nil {
		return &Domain{[]*os.File{ruleset}}
	}
	return &Domain{append(slices.Clone(d.layers), ruleset)}
}

// Run calls a function on a thread that has taken on the layers. No thread can shed them, so the thread then ends.
func (d *Domain) Run(confined func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end. While this goroutine occupies it, the next try gets another thread.
			defer runtime.UnlockOSThread()
			result <- d.Run(confined)
			return
		}
		err := d.enter()
		if err == nil {
			err = confined()
		}
		result <- err
	}()
	return <-result
}

func (d *Domain) enter() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	defer runtime.KeepAlive(d)
	for _, ruleset := range d.layers {
		if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset.Fd(), 0, 0); errno != 0 {
			return errno
		}
	}
	return nil
}
