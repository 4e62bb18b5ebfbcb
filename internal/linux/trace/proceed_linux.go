package trace

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
)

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
