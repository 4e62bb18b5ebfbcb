package overlay

import (
	"iter"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/overlay/held"
)

// namesIn lists a directory in order, following no symlink. A directory that cannot be read is empty.
func namesIn(canonical string) []string {
	names, _ := held.List(canonical)
	return names
}

// tree yields a path, if it exists, and then all that is beneath it. It lists no directory behind a symlink.
func tree(canonical string) iter.Seq2[string, *unix.Stat_t] {
	return func(yield func(string, *unix.Stat_t) bool) { walk(canonical, yield) }
}

func walk(name string, yield func(string, *unix.Stat_t) bool) (goesOn bool) {
	var st unix.Stat_t
	if unix.Lstat(name, &st) != nil {
		return true
	} else if !yield(name, &st) {
		return false
	}
	stops := func(entry string) bool { return !walk(name+"/"+entry, yield) }
	return st.Mode&unix.S_IFMT != unix.S_IFDIR || !slices.ContainsFunc(namesIn(name), stops)
}

// isMountPoint recognizes the empty entries on which the mount view shows granted paths, by their unusual modes.
func isMountPoint(st *unix.Stat_t) bool {
	return st.Mode&(unix.S_ISVTX|0o222) == unix.S_ISVTX
}

func isWithinAny(canonical string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return resolve.Within(canonical, dir) })
}
