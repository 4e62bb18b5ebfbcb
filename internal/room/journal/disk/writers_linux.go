package disk

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/lib/lease"
	"github.com/contain/contain/internal/linux/procfs"
)

// Writing tells whether any process has the file open for writing.
func (f File) Writing() Writing {
	switch isWriting, isKnown := lease.HasWriter(int(f)); {
	case !isKnown:
		return WritingUnknown
	case isWriting:
		return IsWriting
	}
	return NotWriting
}

// Writers searches /proc for the files that are open for writing, and returns a writer of each by inode number. It
// misses the processes that the user may not inspect.
func Writers() map[uint64]Process {
	writers := map[uint64]Process{}
	pids, _ := procfs.Processes()
	for _, pid := range pids {
		if inodes := procfs.WrittenBy(pid); inodes != nil {
			writer := Process{pid, procfs.Status(pid).Get("Name")}
			for _, inode := range inodes {
				writers[inode] = writer
			}
		}
	}
	return writers
}

// OwnWriter returns this process or a descendant of it that has an inode open for writing, or zero. It tries the likely
// process first, which spares a search.
func OwnWriter(inode uint64, likely int) (pid int) {
	isWriter := func(pid int) bool { return descendsFromSelf(pid) && slices.Contains(procfs.WrittenBy(pid), inode) }
	if likely != 0 && isWriter(likely) {
		return likely
	}
	pids, _ := procfs.Processes()
	if i := slices.IndexFunc(pids, isWriter); i >= 0 {
		return pids[i]
	}
	return 0
}

func descendsFromSelf(pid int) bool {
	for pid > 1 && pid != os.Getpid() {
		pid = procfs.Status(pid).Int("PPid")
	}
	return pid == os.Getpid()
}

// HidesMappedWrites reports whether a write through a mapping can leave the file's times as they are, as on tmpfs.
func (f File) HidesMappedWrites() bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(int(f), &fs) == nil && fs.Type == unix.TMPFS_MAGIC
}
