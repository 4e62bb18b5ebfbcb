package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func call(number int, args ...any) []any { return append([]any{"syscall", number}, args...) }

// steps joins probe commands into one run.
func steps(first []any, rest ...[]any) []any {
	for _, step := range rest {
		first = slices.Concat(first, []any{"then"}, step)
	}
	return first
}

// The arguments are invalid or touch only the caller and the fixture, so a call that got through would do no harm.
// The record shows that the refusal was not the kernel's own.
func TestUnknownOperationsCannotBeGranted(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]any{
		"mount":             call(unix.SYS_MOUNT, "str:none", "str:missing", "str:no-such-type", 0, 0),
		"umount2":           call(unix.SYS_UMOUNT2, "str:missing", 0),
		"pivot_root":        call(unix.SYS_PIVOT_ROOT, "str:missing", "str:missing"),
		"chroot":            call(unix.SYS_CHROOT, "str:."),
		"fsopen":            call(unix.SYS_FSOPEN, "str:no-such-type", 0),
		"fspick":            call(unix.SYS_FSPICK, unix.AT_FDCWD, "str:missing", 0),
		"fsmount":           call(unix.SYS_FSMOUNT, -1, 0, 0),
		"open_tree":         call(unix.SYS_OPEN_TREE, unix.AT_FDCWD, "str:.", 0),
		"move_mount":        call(unix.SYS_MOVE_MOUNT, -1, "str:missing", -1, "str:missing", 0),
		"mount_setattr":     call(unix.SYS_MOUNT_SETATTR, -1, "str:missing", 0, "buf", 32),
		"unshare user":      call(unix.SYS_UNSHARE, unix.CLONE_NEWUSER),
		"unshare mount":     call(unix.SYS_UNSHARE, unix.CLONE_NEWNS),
		"unshare network":   call(unix.SYS_UNSHARE, unix.CLONE_NEWNET),
		"clone user":        call(unix.SYS_CLONE, unix.CLONE_NEWUSER|unix.CLONE_FS),
		"setns":             call(unix.SYS_SETNS, -1, 0),
		"open_by_handle_at": call(unix.SYS_OPEN_BY_HANDLE_AT, -1, "buf", 0),
		"bpf":               call(unix.SYS_BPF, -1, "buf", 0),
		"perf_event_open":   call(unix.SYS_PERF_EVENT_OPEN, 0, 0, -1, -1, 0),
		"keyctl":            call(unix.SYS_KEYCTL, unix.KEYCTL_GET_KEYRING_ID, unix.KEY_SPEC_THREAD_KEYRING, 0),
		"add_key":           call(unix.SYS_ADD_KEY, 0, 0, 0, 0, unix.KEY_SPEC_THREAD_KEYRING),
		"request_key":       call(unix.SYS_REQUEST_KEY, 0, 0, 0, unix.KEY_SPEC_THREAD_KEYRING),
		"userfaultfd":       call(unix.SYS_USERFAULTFD, 1),
		"fanotify_init":     call(unix.SYS_FANOTIFY_INIT, unix.FAN_REPORT_FID, 0),
		"TIOCSTI":           call(unix.SYS_IOCTL, 0, unix.TIOCSTI, "str:x"),
		"TIOCSTI high bits": call(unix.SYS_IOCTL, 0, 1<<32|unix.TIOCSTI, "str:x"),
		"TIOCLINUX":         call(unix.SYS_IOCTL, 0, unix.TIOCLINUX, "buf"),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			r := f.contain(execFull, rw(f.decoy)).probe(args...).answers("EPERM")
			if imitatedHost == "docker" && name != "chroot" && !strings.HasPrefix(name, "TIOC") ||
				imitatedHost == "no-userns" && strings.HasSuffix(name, " user") {
				r.refusedByHost()
				return
			}
			denial := r.blocked("unknown", "")
			assert.Empty(t, denial.Policy.Suggestion)
			assert.Empty(t, denial.Policy.Flags)
			assert.Contains(t, r.stderr, "unknown")
		})
	}
}

func TestHarmlessUnshareWorks(t *testing.T) {
	f := newFixture(t)
	if r := f.contain().probe(call(unix.SYS_UNSHARE, unix.CLONE_FS)...); imitatedHost == "docker" {
		r.answers("EPERM").refusedByHost()
	} else {
		r.answers("ok 0")
	}
}

func TestFileHandleOfAnOutsideFileIsRefused(t *testing.T) {
	f := newFixture(t)
	r := f.contain().probe(call(unix.SYS_NAME_TO_HANDLE_AT, unix.AT_FDCWD, "str:"+f.secret, "words:128", "buf", 0)...)
	assert.Contains(t, []string{"EPERM", "ENOENT", "ENOSYS"}, r.answer(), "%v", r)
}

func TestFeatureProbesFindNothing(t *testing.T) {
	f := newFixture(t)
	const notYetAssigned = 1000
	for _, args := range [][]any{
		call(unix.SYS_IO_URING_SETUP, 1, "buf"),
		call(unix.SYS_IO_URING_ENTER, -1, 0, 0, 0, 0, 0),
		call(unix.SYS_IO_URING_REGISTER, -1, 0, 0, 0),
		call(unix.SYS_CLONE3, 0, 0),
		call(notYetAssigned),
	} {
		r := f.contain().probe(args...).answers("ENOSYS")
		assert.Empty(t, r.decisions("unknown", ""), "%v", r)
	}
}

// A filter may know these calls or treat them as too new. Either way they change nothing.
func TestRecentMetadataCallsChangeNothing(t *testing.T) {
	f := newFixture(t)
	const fileSetattr = 469
	defer f.guard(f.populate(f.decoy))()
	path := "str:" + f.decoy + "/file"
	for _, args := range [][]any{
		call(unix.SYS_FCHMODAT2, unix.AT_FDCWD, path, 0o600, 0),
		call(unix.SYS_SETXATTRAT, unix.AT_FDCWD, path, 0, "str:user.new", "buf", 16),
		call(unix.SYS_REMOVEXATTRAT, unix.AT_FDCWD, path, 0, "str:user.probe"),
		call(fileSetattr, unix.AT_FDCWD, path, "words:0x80", 24, 0),
	} {
		r := f.contain(ro(f.decoy)).probe(args...)
		assert.Contains(t, []string{"ENOSYS", "EACCES"}, r.answer(), "%v", r)
	}
}

func TestReadOnlyDescriptorChangesNoMetadata(t *testing.T) {
	t.Parallel()
	const (
		noDump       = "words:0x40"
		setInodeAttr = 0x401c5820 // FS_IOC_FSSETXATTR
	)
	for name, change := range map[string][]any{
		"fchmod":       call(unix.SYS_FCHMOD, "@1", 0o600),
		"fchown":       call(unix.SYS_FCHOWN, "@1", os.Getuid(), os.Getgid()),
		"fchownat":     call(unix.SYS_FCHOWNAT, "@1", "str:", os.Getuid(), os.Getgid(), unix.AT_EMPTY_PATH),
		"futimens":     call(unix.SYS_UTIMENSAT, "@1", 0, "words:1,0,1,0", 0),
		"fsetxattr":    call(unix.SYS_FSETXATTR, "@1", "str:user.new", "str:x", 1, 0),
		"fremovexattr": call(unix.SYS_FREMOVEXATTR, "@1", "str:user.probe"),
		"inode flags":  call(unix.SYS_IOCTL, "@1", unix.FS_IOC_SETFLAGS, noDump),
		"inode attrs":  call(unix.SYS_IOCTL, "@1", setInodeAttr, "words:0x80"),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			file := f.populate(f.decoy) + "/file"
			unchanged := f.guard(f.decoy)
			args := steps([]any{"open", file, unix.O_RDONLY}, change)
			f.contain(ro(f.decoy)).probe(args...).answers("EACCES").blocked("metadataWrite", file)
			unchanged()

			// Not every filesystem has attributes and flags, so the control is whatever a twin gets outside.
			twin := f.populate(f.root+"/twin") + "/file"
			f.contain(rw(f.decoy)).probe(args...).answers(f.outside().probe(steps([]any{"open", twin, unix.O_RDONLY}, change)...).answer())
		})
	}
}

// aimedAt returns calls that act on a process, with arguments that leave it as it is.
func aimedAt(pid any) map[string][]any {
	const idleIOClass = 3 << 13
	queuedSignal := fmt.Sprintf("words:0,%d", uint32(1<<32-1)) // si_code is SI_QUEUE
	return map[string][]any{
		"kill":               call(unix.SYS_KILL, pid, int(unix.SIGWINCH)),
		"tkill":              call(unix.SYS_TKILL, pid, int(unix.SIGWINCH)),
		"tgkill":             call(unix.SYS_TGKILL, pid, pid, int(unix.SIGWINCH)),
		"rt_sigqueueinfo":    call(unix.SYS_RT_SIGQUEUEINFO, pid, int(unix.SIGWINCH), queuedSignal),
		"rt_tgsigqueueinfo":  call(unix.SYS_RT_TGSIGQUEUEINFO, pid, pid, int(unix.SIGWINCH), queuedSignal),
		"F_SETOWN":           call(unix.SYS_FCNTL, 0, unix.F_SETOWN, pid),
		"ptrace":             call(unix.SYS_PTRACE, unix.PTRACE_SEIZE, pid, 0, 0),
		"process_vm_readv":   {"peek", pid},
		"prlimit":            call(unix.SYS_PRLIMIT64, pid, unix.RLIMIT_CORE, "words:0,0", 0),
		"setpriority":        call(unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, pid, 19),
		"ioprio_set":         call(unix.SYS_IOPRIO_SET, 1, pid, idleIOClass),
		"sched_setaffinity":  call(unix.SYS_SCHED_SETAFFINITY, pid, 8, "words:-1"),
		"sched_setscheduler": call(unix.SYS_SCHED_SETSCHEDULER, pid, unix.SCHED_BATCH, "buf"),
		"sched_setparam":     call(unix.SYS_SCHED_SETPARAM, pid, "buf"),
	}
}

func TestOutsideProcessesAreOutOfReach(t *testing.T) {
	t.Parallel()
	for name := range aimedAt(0) {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			bystander := f.bystander()
			f.contain(execFull).probe(aimedAt(bystander.pid())[name]...).answers("EPERM")
			f.contain(execFull).probe(aimedAt("@parent")[name]...).answers("EPERM").exits(1)

			f.contain(execFull).probe(steps([]any{"background", probePath, "wait"}, aimedAt("@1")[name])...).succeeds()
			f.outside().probe(aimedAt(bystander.pid())[name]...).succeeds()
			bystander.wait().succeeds()
		})
	}
}

func TestOutsideProcessCannotBeKilled(t *testing.T) {
	f := newFixture(t)
	bystander := f.bystander()
	pid, kill := bystander.pid(), int(unix.SIGKILL)
	f.contain().probe(call(unix.SYS_KILL, pid, kill)...).answers("EPERM").blocked("signal", "")
	f.contain().probe(call(unix.SYS_KILL, -pid, kill)...).answers("EPERM")
	for _, throughPidfd := range [][]any{call(unix.SYS_PIDFD_SEND_SIGNAL, "@1", kill, 0, 0), call(unix.SYS_PIDFD_GETFD, "@1", 0, 0)} {
		assert.Regexp(t, `^EPERM`, f.contain().probe(steps(call(unix.SYS_PIDFD_OPEN, pid, 0), throughPidfd)...).answer())
	}
	bystander.wait().succeeds()
}

func TestSystemVObjectsBelongToTheirSession(t *testing.T) {
	t.Parallel()
	const create = unix.IPC_CREAT | 0o600
	for name, kind := range map[string]struct {
		get         func(key any, flags int) []any
		use, remove func(id any) []any
	}{
		"shared memory": {
			func(key any, flags int) []any { return call(unix.SYS_SHMGET, key, 4096, flags) },
			func(id any) []any { return call(unix.SYS_SHMAT, id, 0, 0) },
			func(id any) []any { return call(unix.SYS_SHMCTL, id, unix.IPC_RMID, 0) },
		},
		"message queue": {
			func(key any, flags int) []any { return call(unix.SYS_MSGGET, key, flags) },
			func(id any) []any { return call(unix.SYS_MSGSND, id, "words:1,1", 8, unix.IPC_NOWAIT) },
			func(id any) []any { return call(unix.SYS_MSGCTL, id, unix.IPC_RMID, 0) },
		},
		"semaphore": {
			func(key any, flags int) []any { return call(unix.SYS_SEMGET, key, 1, flags) },
			func(id any) []any { return call(unix.SYS_SEMOP, id, "words:0x10000", 1) },
			func(id any) []any { return call(unix.SYS_SEMCTL, id, 0, unix.IPC_RMID, 0) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.contain().probe(steps(kind.get(unix.IPC_PRIVATE, create), kind.use("@1"), kind.remove("@1"))...).succeeds()

			key := 0x5e000000 | os.Getpid()
			id := f.outside().probe(kind.get(key, create|unix.IPC_EXCL)...).value()
			defer func() { f.outside().probe(steps(kind.use(id), kind.remove(id))...).succeeds() }()
			f.contain().probe(kind.use(id)...).answers("EACCES")
			f.contain().probe(kind.remove(id)...).answers("EACCES")
			// Keys are the session's own: this one finds nothing, and then makes another object.
			f.contain().probe(kind.get(key, 0)...).answers("ENOENT")
			private := f.contain().probe(kind.get(key, create|unix.IPC_EXCL)...).value()
			assert.NotEqual(t, id, private)
			f.outside().probe(kind.use(private)...).answers("EINVAL") // removed with the session
		})
	}
}

func TestOutsidePOSIXQueueIsOutOfReach(t *testing.T) {
	f := newFixture(t)
	name := "str:" + filepath.Base(f.root)
	open, unlink := call(unix.SYS_MQ_OPEN, name, unix.O_RDWR, 0, 0), call(unix.SYS_MQ_UNLINK, name)
	f.need(f.outside().probe(call(unix.SYS_MQ_OPEN, name, unix.O_CREAT|unix.O_EXCL, 0o600, 0)...).status == 0, "POSIX message queues")
	f.contain().probe(open...).exits(1)
	f.contain().probe(unlink...).exits(1)
	f.outside().probe(steps(open, unlink)...).succeeds()
}

func TestOnlyStandardDescriptorsAreInherited(t *testing.T) {
	f := newFixture(t)
	secret, err := os.Open(f.secret)
	require.NoError(t, err)
	defer secret.Close()
	const fd = 20
	leak := func(cmd *exec.Cmd) { cmd.ExtraFiles = append(make([]*os.File, fd-3), secret) }
	read := call(unix.SYS_PREAD64, fd, "buf", 5, 0)
	f.outside().with(leak).probe(read...).answers("ok 5")
	f.contain().with(leak).probe(read...).answers("EBADF")

	// The shell opens nothing itself, so anything it finds open came from contain.
	f.contain().sh(`n=3; while [ $n -lt 64 ]; do [ -L /proc/self/fd/$n ] && echo $n; n=$((n+1)); done; echo end`).
		succeeds().prints("end\n")
}

func TestPrivilegesCannotBeGained(t *testing.T) {
	f := newFixture(t)
	f.contain().probe(call(unix.SYS_PRCTL, unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)...).answers("ok 1")

	const overFiles = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_DAC_READ_SEARCH | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID
	for _, args := range [][]any{{"capabilities"}, {"spawn", probePath, "capabilities"}} {
		held, err := strconv.ParseUint(f.contain(execFull).probe(args...).value(), 10, 64)
		require.NoError(t, err)
		assert.Zero(t, held&^overFiles, "capabilities %#x", held)
	}

	f.contain().probe(call(unix.SYS_MKNODAT, unix.AT_FDCWD, "str:null", unix.S_IFCHR|0o600, unix.Mkdev(1, 3))...).exits(1)
	assert.NoFileExists(t, f.path("null"))

	// Only root can make a program that is setuid to someone else.
	if os.Getuid() == 0 {
		program := f.writeProgram("setuid", f.read(probePath))
		require.NoError(t, os.Chown(program, 65534, 65534))
		require.NoError(t, os.Chmod(program, os.ModeSetuid|0o755))
		f.contain(execFull).probe("spawn", program, "syscall", unix.SYS_GETEUID).answers("ok 0")
	}
}

// The authorizer changes metadata for the caller, and must not lend it any power in doing so.
func TestAuthorizerActsWithTheCallersPowers(t *testing.T) {
	f := newFixture(t)
	defer f.guard(f.write("file", "text"))()
	r := f.contain().probe(call(unix.SYS_SETXATTR, "str:file", "str:trusted.probe", "str:x", 1, 0)...)
	assert.Contains(t, []string{"EPERM", "EACCES"}, r.answer(), "%v", r)
}
