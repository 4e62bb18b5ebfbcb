package resolve

import (
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// VolumeOf describes the filesystem of an existing directory.
func VolumeOf(dir string) (Volume, bool) {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return Volume{}, false
	}
	v := Volume{
		ID:       unix.ByteSliceToString(fs.Mntfromname[:]),
		Type:     unix.ByteSliceToString(fs.Fstypename[:]),
		ReadOnly: fs.Flags&unix.MNT_RDONLY != 0,
	}
	const caseSensitive = 11 // _PC_CASE_SENSITIVE
	if answer, err := unix.Pathconf(dir, caseSensitive); err == nil && answer >= 0 {
		v.CaseSensitive = new(answer != 0)
	}
	return v, true
}

// terminalMajors caches IsTerminal by major number.
var terminalMajors sync.Map

// IsTerminal reports whether a device node is a terminal. XNU hands out major
// numbers at boot, so it goes by what the driver's nodes in /dev are called.
func (s *Stat) IsTerminal() bool {
	if !s.Is(unix.S_IFCHR) {
		return false
	}
	if known, found := terminalMajors.Load(s.Major); found {
		return known.(bool)
	}
	entries, _ := os.ReadDir("/dev")
	for _, entry := range entries {
		if st, err := Lstat("/dev/" + entry.Name()); err == nil && st.Is(unix.S_IFCHR) && st.Major == s.Major {
			is := slices.ContainsFunc([]string{"tty", "pty", "ptmx", "console", "cu."}, func(prefix string) bool {
				return strings.HasPrefix(entry.Name(), prefix)
			})
			terminalMajors.Store(s.Major, is)
			return is
		}
	}
	return true // what cannot be told apart is not granted by path
}

// ServedMounts returns the mounts that a walk should avoid, of which it knows none here.
func ServedMounts(uint64) []string { return nil }

// MadeAt returns when a file was made, or zero if that is not known.
func MadeAt(canonical string) int64 {
	var st unix.Stat_t
	if unix.Stat(canonical, &st) != nil {
		return 0
	}
	return st.Btim.Nano()
}
