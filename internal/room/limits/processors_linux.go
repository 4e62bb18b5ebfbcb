package limits

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
)

const (
	tick = 10 * time.Millisecond // the unit of times in /proc
	// slack is how much processor time a session may run ahead of its limit, or save up.
	slack = 100 * time.Millisecond
)

// throttle is a session's account of processor time.
type throttle struct {
	sampledAt time.Time
	ticks     int64
	debt      time.Duration
	paused    []*process
}

// chooseProcessors picks enough processors for a limit from among, or from this process's affinity if among is nil. The
// choice is random, which spreads several sessions over the machine.
func chooseProcessors(among []int, limit float64) []int {
	var own unix.CPUSet
	if among = slices.Clone(among); among == nil && unix.SchedGetaffinity(0, &own) == nil {
		for i := 0; len(among) < own.Count(); i++ {
			if own.IsSet(i) {
				among = append(among, i)
			}
		}
	}
	rand.Shuffle(len(among), func(i, j int) { among[i], among[j] = among[j], among[i] })
	return among[:min(len(among), int(math.Ceil(limit)))]
}

// enforceProcessors sets the affinity of a session that is over its limit again,
// since a program can undo that. For a fraction of a processor it pauses the session too.
func (w *watch) enforceProcessors(members []*process, processors []int) {
	if w.CPUs == 0 {
		return
	}
	var ticks int64
	for _, p := range members {
		ticks += p.ticks
	}
	if !w.sampledAt.IsZero() {
		used := time.Duration(max(0, ticks-w.ticks)) * tick
		w.debt += used - time.Duration(w.CPUs*float64(time.Since(w.sampledAt)))
	}
	w.sampledAt, w.ticks, w.debt = time.Now(), ticks, min(max(w.debt, -slack), 10*slack)
	switch {
	case w.debt <= 0:
		for _, p := range w.paused {
			p.signal(unix.SIGCONT)
		}
		w.paused = nil
	case w.debt > slack/2:
		w.restrain(members, processors)
	}
}

func (w *watch) restrain(members []*process, processors []int) {
	allowed := spawn.SetOf(processors)
	for _, p := range members {
		for _, tid := range procfs.Threads(p.pid) {
			var own unix.CPUSet
			if unix.SchedGetaffinity(tid, &own) == nil && !isSubset(own, processors) {
				_ = unix.SchedSetaffinity(tid, allowed)
			}
		}
		// With whole processors, the debt grows this large only if the session keeps resetting its affinity.
		if w.mayPause && p.isRunning && (w.CPUs < float64(len(processors)) || w.debt > 5*slack) {
			p.signal(unix.SIGSTOP)
			w.paused = append(w.paused, p)
		}
	}
}

func isSubset(set unix.CPUSet, of []int) bool {
	for _, i := range of {
		set.Clear(i)
	}
	return set.Count() == 0
}
