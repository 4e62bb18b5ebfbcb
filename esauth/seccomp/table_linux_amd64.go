package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
)

const auditArch = unix.AUDIT_ARCH_X86_64

// addLegacy adds the calls that newer architectures do without.
func (t table) addLegacy() {
	path, noFollow := byPath(0), byPath(0).with(resolve.NoFollow)

	t.trapOpen(unix.SYS_OPEN, "open", path)
	t.trap(unix.SYS_CREAT, "creat", func(c *call) error {
		return c.open(path, unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, uint32(c.Args[1]))
	})
	t.trapStat(unix.SYS_STAT, "stat", path, statInto(1))
	t.trapStat(unix.SYS_LSTAT, "lstat", noFollow, statInto(1))
	t.trap(unix.SYS_ACCESS, "access", checkAccess(path, 1))
	t.trap(unix.SYS_READLINK, "readlink", readlink(path))

	t.trap(unix.SYS_MKDIR, "mkdir", mkdir(path))
	t.trap(unix.SYS_MKNOD, "mknod", mknod(path))
	t.trap(unix.SYS_SYMLINK, "symlink", symlink(byPath(1)))
	t.trap(unix.SYS_UNLINK, "unlink", unlink(path, func(*call) int { return 0 }))
	t.trap(unix.SYS_RMDIR, "rmdir", unlink(path, func(*call) int { return unix.AT_REMOVEDIR }))
	t.trap(unix.SYS_RENAME, "rename", rename(path, byPath(1), absent))
	t.trap(unix.SYS_LINK, "link", link(path, byPath(1)))

	t.trap(unix.SYS_CHMOD, "chmod", chmod(path, 1))
	t.trap(unix.SYS_CHOWN, "chown", chown(path, 1))
	t.trap(unix.SYS_LCHOWN, "lchown", chown(noFollow, 1))
	t.trap(unix.SYS_UTIME, "utime", setTimes(path, 1, seconds))
	t.trap(unix.SYS_UTIMES, "utimes", setTimes(path, 1, microseconds))
	t.trap(unix.SYS_FUTIMESAT, "futimesat", setTimes(at(0, 1), 2, microseconds))

	t.trap(unix.SYS_USELIB, "uselib", refuse)
	t.trap(unix.SYS_USTAT, "ustat", refuse)
	t.trap(unix.SYS_IOPL, "iopl", refuse)
	t.trap(unix.SYS_IOPERM, "ioperm", refuse)
}

func seconds(c *call, arg int) ([]unix.Timespec, error) {
	var times unix.Utimbuf
	err := c.Read(arg, filter.Bytes(&times))
	return []unix.Timespec{{Sec: times.Actime}, {Sec: times.Modtime}}, err
}

func microseconds(c *call, arg int) ([]unix.Timespec, error) {
	times, err := nanoseconds(c, arg) // the same layout
	for i := range times {
		if err == nil && (times[i].Nsec < 0 || times[i].Nsec >= 1e6) {
			err = unix.EINVAL
		}
		times[i].Nsec *= 1000
	}
	return times, err
}

// untrappedLegacy are older forms of untrapped calls, and calls on the caller's own registers.
var untrappedLegacy = []int{
	unix.SYS_POLL, unix.SYS_SELECT, unix.SYS_EPOLL_CREATE, unix.SYS_EPOLL_WAIT, unix.SYS_PIPE, unix.SYS_DUP2,
	unix.SYS_GETDENTS, unix.SYS_INOTIFY_INIT, unix.SYS_SIGNALFD, unix.SYS_EVENTFD, unix.SYS_PAUSE, unix.SYS_ALARM,
	unix.SYS_FORK, unix.SYS_VFORK, unix.SYS_GETPGRP, unix.SYS_TIME, unix.SYS_SYSFS, unix.SYS_ARCH_PRCTL,
	unix.SYS_MODIFY_LDT, unix.SYS_SET_THREAD_AREA, unix.SYS_GET_THREAD_AREA, unix.SYS_URETPROBE, unix.SYS_UPROBE,
}
