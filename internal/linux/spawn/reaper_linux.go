package spawn

import (
	"time"

	"golang.org/x/sys/unix"
)

// AdoptOrphans makes this process the parent of its descendants' orphans. Under
// Yama, only an ancestor may read a process's memory.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// ReapOrphans reaps children as they die, until none is left.
func ReapOrphans() {
	for {
		// Only look at first: a wait also reports the stops of processes that other
		// threads trace, and those are theirs to collect.
		info, err := Wait(unix.P_ALL, 0, unix.WEXITED|unix.WNOWAIT)
		switch {
		case err != nil:
			return
		case info.Code == ChildTrapped:
			time.Sleep(10 * time.Millisecond)
		default:
			_, _ = Wait(unix.P_PID, int(info.PID), unix.WEXITED|unix.WNOHANG)
		}
	}
}

// ReapDead reaps the children that have died, and reports whether any still live.
func ReapDead() (living bool) {
	for {
		info, err := Wait(unix.P_ALL, 0, unix.WEXITED|unix.WNOHANG)
		if err != nil || info.PID == 0 {
			return err == nil
		}
	}
}
