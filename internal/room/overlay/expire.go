package overlay

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/lib/atomicfile"
)

const (
	day = 24 * time.Hour
	// maxIdle is how long an unused entry stays in a private /tmp or /var/tmp.
	maxIdle = 10 * day
	// sweptSuffix names the empty file beside a store whose time is that of the last search for unused entries.
	sweptSuffix = ".swept"
)

// expire removes the unused entries at the top of a store. It searches at most once a day, since an old tree has to be
// walked as far as its first fresh file. What cannot be removed is tried again the next day.
func expire(store string, now time.Time) {
	if st, err := resolve.Lstat(store + sweptSuffix); err == nil && now.Sub(time.Unix(0, st.Modified)).Abs() < day {
		return
	}
	for _, name := range namesIn(store) {
		if !isUsedSince(store+"/"+name, now.Add(-maxIdle)) {
			_ = scratch.RemoveTree(store, name)
		}
	}
	_ = atomicfile.ReplacePath(store+sweptSuffix, 0o600, atomicfile.Bytes(nil))
}

// isUsedSince goes by change times, since a file that was just moved or unpacked has an old modification time.
// A directory's access time does not count, since the search itself sets that.
func isUsedSince(canonical string, since time.Time) bool {
	for _, st := range tree(canonical) {
		wasRead := st.Mode&unix.S_IFMT != unix.S_IFDIR && st.Atim.Nano() >= since.UnixNano()
		// Removing a mount point would unmount it in a session that is still running.
		if wasRead || st.Ctim.Nano() >= since.UnixNano() || isMountPoint(st) {
			return true
		}
	}
	return false
}
