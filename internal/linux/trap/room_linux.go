package trap

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
)

// The kernel finds a number for a new descriptor before it opens anything. The supervisor learns that there
// is none only when it hands the descriptor over, so it looks first if the call would leave a trace.

// crowd is how close to its limit a caller is when its other threads could use up the rest during one call.
const crowd = 64

// NeedRoom returns EMFILE unless the caller can be given some descriptors. It also reports whether it is near its limit.
func (c *Call) NeedRoom(count int) (isCrowded bool, err error) {
	var limit unix.Rlimit
	if err := unix.Prlimit(c.Thread(), unix.RLIMIT_NOFILE, nil, &limit); err != nil {
		return true, nil // handing over will tell
	}
	// Numbers are given out from the lowest, so the search for a free one starts near the top.
	top, free := int(min(limit.Cur, 1<<31-1)), 0
	start := max(0, top-crowd)
	for tried := range top {
		fd := start + tried
		if fd >= top {
			fd = top - 1 - tried
		}
		if procfs.HasDescriptor(c.Thread(), fd) {
			isCrowded = true
		} else if free++; free == count {
			return isCrowded, nil
		}
	}
	return true, unix.EMFILE
}
