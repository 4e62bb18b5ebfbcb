package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/trap"
)

type table struct {
	trap.Table
	source *Source
	*plan.Plan
}

// handler deals with a call. If it returns an error, it has not answered, and the call fails with that error.
type handler func(*call) error

// Trap sends a call to a handler: always, or in the cases given. It must precede Filter.
func (s *Source) Trap(number int, name string, handle func(*trap.Call) error, cases ...filter.Case) {
	s.server.Table.Trap(number, name, func(c *trap.Call) error {
		if s.tracer.IsRespelled(c) {
			return c.Reply(trap.PassOn)
		}
		s.tracer.Reclaim(c)
		s.server.TryDeferred()
		return handle(c)
	}, cases...)
}

func (t table) trap(number int, name string, h handler, cases ...filter.Case) {
	t.source.Trap(number, name, func(c *trap.Call) error {
		return h(&call{Call: c, source: t.source, sandbox: SandboxOf(c.Session)})
	}, cases...)
}

// trapIf traps a call if the plan asks for that, and otherwise lets it pass.
func (t table) trapIf(isTrapped bool, number int, name string, h handler) {
	t.Table[number] = trap.Entry{}
	if isTrapped {
		t.trap(number, name, h)
	}
}

func refuse(c *call) error { return c.Refuse() }

func (t table) trapOpen(number int, name string, p place) {
	flagsArg := p.path + 1
	t.trap(number, name, openFile(p, flagsArg))
	changes := trap.If(filter.HasAny(flagsArg, uint32(operation.Changing)))
	if !t.Traps.Reads {
		t.Table[number].Rule = filter.Rule{changes}
	} else if t.Traps.PassesDirectories {
		t.Table[number].Rule = filter.Rule{changes, trap.If(filter.Masked(flagsArg, unix.O_DIRECTORY, 0))}
	}
	t.source.reads[number] = untrappedRead{name, p, flagsArg}
}

func (t table) trapStat(number int, name string, p place, perform inspection) {
	mayFollow := p.lookup&resolve.NoFollow == 0
	t.trapIf(t.Traps.Stat || t.Traps.FollowingStat && mayFollow, number, name, metadata(p, perform))
	if t.Traps.FollowingStat && p.flags != absent {
		follows := filter.Masked(p.flags, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH, 0)
		t.Table[number].Rule = filter.Rule{trap.If(follows)}
	}
	t.source.reads[number] = untrappedRead{name, p, absent}
}

func (t table) addFiles() {
	path, noFollow, fd := byPath(0), byPath(0).with(resolve.NoFollow), byDescriptor()

	t.trapOpen(unix.SYS_OPENAT, "openat", at(0, 1))
	if t.Traps.OpenHow {
		t.trap(unix.SYS_OPENAT2, "openat2", openWithHow)
	}
	t.trap(unix.SYS_CHDIR, "chdir", inspect(path, esauth.Open, nil, nil))
	t.trap(unix.SYS_TRUNCATE, "truncate", truncate)
	t.trap(unix.SYS_EXECVE, "execve", execute(path))
	t.trap(unix.SYS_EXECVEAT, "execveat", execute(at(0, 1).withFlags(4)))

	t.trapStat(unix.SYS_NEWFSTATAT, "newfstatat", at(0, 1).withFlags(3), statInto(2))
	t.trapStat(unix.SYS_STATX, "statx", at(0, 1).withFlags(2), statx)
	t.trap(unix.SYS_STATFS, "statfs", statfs(path))
	t.trap(unix.SYS_FACCESSAT, "faccessat", checkAccess(at(0, 1), 2))
	t.trap(unix.SYS_FACCESSAT2, "faccessat2", checkAccess(at(0, 1).withFlags(3), 2))
	t.trap(unix.SYS_READLINKAT, "readlinkat", readlink(at(0, 1)))
	t.trap(unix.SYS_GETXATTR, "getxattr", attributes(path, getAttribute))
	t.trap(unix.SYS_LGETXATTR, "lgetxattr", attributes(noFollow, getAttribute))
	t.trap(unix.SYS_LISTXATTR, "listxattr", attributes(path, listAttributes))
	t.trap(unix.SYS_LLISTXATTR, "llistxattr", attributes(noFollow, listAttributes))
	t.trap(unix.SYS_INOTIFY_ADD_WATCH, "inotify_add_watch", watch)

	t.trap(unix.SYS_MKDIRAT, "mkdirat", mkdir(at(0, 1)))
	t.trap(unix.SYS_MKNODAT, "mknodat", mknod(at(0, 1)))
	t.trap(unix.SYS_SYMLINKAT, "symlinkat", symlink(at(1, 2)))
	t.trap(unix.SYS_UNLINKAT, "unlinkat", unlink(at(0, 1), func(c *call) int { return c.Int(2) }))
	t.trap(unix.SYS_RENAMEAT, "renameat", rename(at(0, 1), at(2, 3), absent))
	t.trap(unix.SYS_RENAMEAT2, "renameat2", rename(at(0, 1), at(2, 3), 4))
	t.trap(unix.SYS_LINKAT, "linkat", link(at(0, 1).withFlags(4), at(2, 3)))

	t.trap(unix.SYS_FCHMOD, "fchmod", chmod(fd, 1))
	t.trap(unix.SYS_FCHMODAT, "fchmodat", chmod(at(0, 1), 2))
	t.trap(unix.SYS_FCHMODAT2, "fchmodat2", chmod(at(0, 1).withFlags(3), 2))
	t.trap(unix.SYS_FCHOWN, "fchown", chown(fd, 1))
	t.trap(unix.SYS_FCHOWNAT, "fchownat", chown(at(0, 1).withFlags(4), 2))
	t.trap(unix.SYS_UTIMENSAT, "utimensat", setTimes(at(0, 1).withFlags(3), 2, nanoseconds))
	t.trap(unix.SYS_SETXATTR, "setxattr", setAttribute(path))
	t.trap(unix.SYS_LSETXATTR, "lsetxattr", setAttribute(noFollow))
	t.trap(unix.SYS_FSETXATTR, "fsetxattr", setAttribute(fd))
	t.trap(unix.SYS_REMOVEXATTR, "removexattr", removeAttribute(path))
	t.trap(unix.SYS_LREMOVEXATTR, "lremovexattr", removeAttribute(noFollow))
	t.trap(unix.SYS_FREMOVEXATTR, "fremovexattr", removeAttribute(fd))
	t.trap(unix.SYS_IOCTL, "ioctl", ioctl, t.ioctlRule()...)
}

func (t table) addRefusals() {
	const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
		unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET
	t.trap(unix.SYS_CLONE, "clone", clone(namespaces), trap.If(filter.HasAny(0, namespaces)),
		trap.If(filter.Masked(0, unix.CLONE_FS|unix.CLONE_THREAD, unix.CLONE_FS)))
	t.trap(unix.SYS_UNSHARE, "unshare", refuse, trap.If(filter.HasAny(0, namespaces|unix.CLONE_NEWTIME)))

	for _, call := range refusedCalls {
		t.trap(call.number, call.name, refuse)
	}
}

var refusedCalls = [...]struct {
	number int
	name   string
}{
	// These change what paths mean, or reach files with no path.
	{unix.SYS_MOUNT, "mount"}, {unix.SYS_UMOUNT2, "umount2"}, {unix.SYS_PIVOT_ROOT, "pivot_root"},
	{unix.SYS_CHROOT, "chroot"}, {unix.SYS_OPEN_TREE, "open_tree"}, {unix.SYS_OPEN_TREE_ATTR, "open_tree_attr"},
	{unix.SYS_MOVE_MOUNT, "move_mount"}, {unix.SYS_FSOPEN, "fsopen"}, {unix.SYS_FSCONFIG, "fsconfig"},
	{unix.SYS_FSMOUNT, "fsmount"}, {unix.SYS_FSPICK, "fspick"}, {unix.SYS_MOUNT_SETATTR, "mount_setattr"},
	{unix.SYS_SETNS, "setns"}, {unix.SYS_NAME_TO_HANDLE_AT, "name_to_handle_at"},
	{unix.SYS_OPEN_BY_HANDLE_AT, "open_by_handle_at"}, {unix.SYS_FANOTIFY_INIT, "fanotify_init"},
	{unix.SYS_FANOTIFY_MARK, "fanotify_mark"}, {unix.SYS_QUOTACTL, "quotactl"}, {unix.SYS_QUOTACTL_FD, "quotactl_fd"},
	{unix.SYS_ACCT, "acct"}, {unix.SYS_SWAPON, "swapon"}, {unix.SYS_SWAPOFF, "swapoff"},
	// These reach what the user's other processes keep in the kernel.
	{unix.SYS_ADD_KEY, "add_key"}, {unix.SYS_REQUEST_KEY, "request_key"}, {unix.SYS_KEYCTL, "keyctl"},
	{unix.SYS_MQ_OPEN, "mq_open"}, {unix.SYS_MQ_UNLINK, "mq_unlink"}, {unix.SYS_SYSLOG, "syslog"},
	// These program the kernel, or can stall it in the middle of a call.
	{unix.SYS_BPF, "bpf"}, {unix.SYS_PERF_EVENT_OPEN, "perf_event_open"}, {unix.SYS_USERFAULTFD, "userfaultfd"},
	{unix.SYS_INIT_MODULE, "init_module"}, {unix.SYS_FINIT_MODULE, "finit_module"},
	{unix.SYS_DELETE_MODULE, "delete_module"}, {unix.SYS_KEXEC_LOAD, "kexec_load"},
	{unix.SYS_KEXEC_FILE_LOAD, "kexec_file_load"}, {unix.SYS_REBOOT, "reboot"}, {unix.SYS_VHANGUP, "vhangup"},
}
