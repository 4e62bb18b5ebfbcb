package procfs

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// root is /proc, kept open because most mediated calls look something up in it.
var root = sync.OnceValue(func() int {
	fd, _ := unix.Open("/proc", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return fd
})

// Check confirms that /proc numbers processes as this process does.
func Check() error {
	self, err := Readlink(root(), "self")
	if err != nil {
		return fmt.Errorf("/proc is not mounted: %w", err)
	}
	if self != strconv.Itoa(os.Getpid()) {
		return errors.New("/proc belongs to another pid namespace; mount a fresh one")
	}
	ownDescriptors() // opened now, before descriptors can run out
	return nil
}

func descriptorName(buf []byte, tid, fd int) []byte {
	buf = strconv.AppendInt(buf, int64(tid), 10)
	if fd == unix.AT_FDCWD {
		return append(buf, "/cwd"...)
	}
	return strconv.AppendInt(append(buf, "/fd/"...), int64(fd), 10)
}

// OpenDescriptor returns an O_PATH handle on what a thread's descriptor refers
// to. AT_FDCWD stands for its working directory.
func OpenDescriptor(tid, fd int) (int, error) {
	handle, err := unix.Openat(root(), string(descriptorName(nil, tid, fd)), unix.O_PATH|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return handle, err
}

// DescriptorPath returns the kernel's name for a thread's descriptor.
func DescriptorPath(tid, fd int) (string, error) {
	var buf [48]byte
	return readlink(root(), append(descriptorName(buf[:0], tid, fd), 0))
}

func HasDescriptor(tid, fd int) bool {
	var st unix.Stat_t
	return unix.Fstatat(root(), string(descriptorName(nil, tid, fd)), &st, unix.AT_SYMLINK_NOFOLLOW) == nil
}

// DescribeDescriptor returns the type and numbers of what a thread's descriptor refers to, or zeros.
// It sends no request to a FUSE or network filesystem, so it cannot hang.
func DescribeDescriptor(tid, fd int) (st unix.Statx_t) {
	name := string(descriptorName(nil, tid, fd))
	_ = unix.Statx(root(), name, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &st)
	return st
}

// IsStreamSocket reports whether a thread's descriptor is a socket that keeps no bounds between messages.
// It needs no copy of the descriptor.
func IsStreamSocket(tid, fd int) bool {
	if DescribeDescriptor(tid, fd).Mode&unix.S_IFMT != unix.S_IFSOCK {
		return false
	}
	var protocol [32]byte
	_, _ = unix.Getxattr("/proc/"+string(descriptorName(nil, tid, fd)), "system.sockprotoname", protocol[:])
	streams := []string{"TCP", "TCPv6", "MPTCP", "MPTCPv6", "UNIX-STREAM"}
	return slices.Contains(streams, unix.ByteSliceToString(protocol[:]))
}

// OwnDescriptor names one of this process's descriptors.
func OwnDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// ownDescriptors is kept open, which shortens the lookup in each open that is made for a caller.
var ownDescriptors = sync.OnceValue(func() int {
	fd, _ := unix.Openat(root(), "self/fd", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return fd
})

// Reopen opens what one of this process's descriptors refers to.
func Reopen(fd, flags int) (int, error) {
	return unix.Openat(ownDescriptors(), strconv.Itoa(fd), flags, 0)
}

// OpenText returns a descriptor of a file that contains a text, and that cannot be written through it.
func OpenText(text string) (int, error) {
	memory, err := unix.MemfdCreate("contain", unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(memory)
	if _, err := unix.Write(memory, []byte(text)); err != nil {
		return -1, err
	}
	return Reopen(memory, unix.O_RDONLY|unix.O_CLOEXEC)
}

// OwnDescriptorPath returns the kernel's name for one of this process's descriptors.
func OwnDescriptorPath(fd int) (string, error) {
	return Readlink(root(), "self/fd/"+strconv.Itoa(fd))
}

// Readlink reads a symlink relative to dirfd; an empty name means dirfd itself.
func Readlink(dirfd int, name string) (string, error) {
	return readlink(dirfd, append([]byte(name), 0))
}

func DescriptorInfo(tid, fd int) (Fields, error) {
	text, err := Read(tid, "fdinfo/"+strconv.Itoa(fd))
	return Fields(text), err
}

// SocketInode reads the name that the kernel gives a socket's descriptor.
func SocketInode(name string) (inode uint64, isSocket bool) {
	number, isSocket := strings.CutPrefix(name, "socket:[")
	inode, err := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
	return inode, isSocket && err == nil
}

// CopyDescriptor takes a descriptor from a thread's process. Docker's seccomp profile refuses the call.
func CopyDescriptor(tid, fd int) (int, error) {
	const pidfdThread = unix.O_EXCL
	pidfd, err := unix.PidfdOpen(tid, pidfdThread)
	if err == unix.EINVAL {
		// Before Linux 6.9 only a process has a pidfd.
		var status string
		if status, err = Read(tid, "status"); err == nil {
			pidfd, err = unix.PidfdOpen(Fields(status).Int("Tgid"), 0)
		}
	}
	if err != nil {
		return -1, err
	}
	defer unix.Close(pidfd)
	return unix.PidfdGetfd(pidfd, fd, 0)
}

// CanCopyDescriptors reports whether pidfd_getfd is allowed here.
func CanCopyDescriptors() bool {
	pidfd, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return false
	}
	defer unix.Close(pidfd)
	_, err = unix.PidfdGetfd(pidfd, -1, 0)
	return errors.Is(err, unix.EBADF)
}

func Dup(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3) }

// WrittenBy returns the inodes of the regular files that a process has open, or has mapped, for writing.
func WrittenBy(pid int) (inodes []uint64) {
	dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		// The mode of the symlink shows the descriptor's access.
		if info, err := entry.Info(); err != nil || info.Mode()&0o200 == 0 {
			continue
		}
		fd, _ := strconv.Atoi(entry.Name())
		if st := DescribeDescriptor(pid, fd); st.Mode&unix.S_IFMT == unix.S_IFREG {
			inodes = append(inodes, st.Ino)
		}
	}
	maps, _ := Read(pid, "maps")
	for line := range strings.Lines(maps) {
		const rights, inode = 1, 4
		if fields := strings.Fields(line); len(fields) > inode && fields[rights] == "rw-s" {
			number, _ := strconv.ParseUint(fields[inode], 10, 64)
			inodes = append(inodes, number)
		}
	}
	return inodes
}
