package disk

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
)

// Writing asks for a read lease, which the kernel grants exactly if no process has the file open for writing.
// Only the file's owner may ask, and a network filesystem refuses for reasons of its own.
func (f File) Writing() Writing {
	_, err := unix.FcntlInt(uintptr(f), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(uintptr(f), unix.F_SETLEASE, unix.F_UNLCK)
		return NotWriting
	}
	var fs unix.Statfs_t
	if !errors.Is(err, unix.EAGAIN) || unix.Fstatfs(int(f), &fs) != nil {
		return WritingUnknown
	}
	switch uint32(fs.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		return WritingUnknown
	}
	return IsWriting
}

// Writers searches /proc for the files that are open for writing, and returns a writer of each by inode number. It
// misses the processes that the user may not inspect.
func Writers() map[uint64]Process {
	writers := map[uint64]Process{}
	pids, _ := procfs.Processes()
	for _, pid := range pids {
		if inodes := writtenBy(pid); inodes != nil {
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
	isWriter := func(pid int) bool { return descendsFromSelf(pid) && slices.Contains(writtenBy(pid), inode) }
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

func writtenBy(pid int) (inodes []uint64) {
	dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		// The mode of the symlink shows the descriptor's access.
		if info, err := entry.Info(); err != nil || info.Mode()&0o200 == 0 {
			continue
		}
		fd, _ := strconv.Atoi(entry.Name())
		if st := procfs.DescribeDescriptor(pid, fd); st.Mode&unix.S_IFMT == unix.S_IFREG {
			inodes = append(inodes, st.Ino)
		}
	}
	maps, _ := procfs.Read(pid, "maps")
	for line := range strings.Lines(maps) {
		const rights, inode = 1, 4
		if fields := strings.Fields(line); len(fields) > inode && fields[rights] == "rw-s" {
			number, _ := strconv.ParseUint(fields[inode], 10, 64)
			inodes = append(inodes, number)
		}
	}
	return inodes
}

// HidesMappedWrites reports whether a write through a mapping can leave the file's times as they are, as on tmpfs.
func (f File) HidesMappedWrites() bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(int(f), &fs) == nil && fs.Type == unix.TMPFS_MAGIC
}
