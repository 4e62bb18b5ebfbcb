package spawn

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/waitid"
)

// AdoptOrphans makes this process the parent of its descendants' orphans. Under
// Yama, only an ancestor may read a process's memory.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// ReapDead reaps the children that have died, and reports whether any still live.
func ReapDead() (living bool) {
	for {
		info, err := waitid.Wait(unix.P_ALL, 0, unix.WEXITED|unix.WNOHANG)
		if err != nil || info.PID == 0 {
			return err == nil
		}
	}
}
