package kernel

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// The arguments are invalid or touch only the caller and the fixture, so a call that got through would do no harm.
// The record shows that the refusal was not the kernel's own.
func TestUnknownOperationsCannotBeGranted(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]any{
		"mount":             Call(unix.SYS_MOUNT, "str:none", "str:missing", "str:no-such-type", 0, 0),
		"umount2":           Call(unix.SYS_UMOUNT2, "str:missing", 0),
		"pivot_root":        Call(unix.SYS_PIVOT_ROOT, "str:missing", "str:missing"),
		"chroot":            Call(unix.SYS_CHROOT, "str:."),
		"fsopen":            Call(unix.SYS_FSOPEN, "str:no-such-type", 0),
		"fspick":            Call(unix.SYS_FSPICK, unix.AT_FDCWD, "str:missing", 0),
		"fsmount":           Call(unix.SYS_FSMOUNT, -1, 0, 0),
		"open_tree":         Call(unix.SYS_OPEN_TREE, unix.AT_FDCWD, "str:.", 0),
		"move_mount":        Call(unix.SYS_MOVE_MOUNT, -1, "str:missing", -1, "str:missing", 0),
		"mount_setattr":     Call(unix.SYS_MOUNT_SETATTR, -1, "str:missing", 0, "buf", 32),
		"unshare user":      Call(unix.SYS_UNSHARE, unix.CLONE_NEWUSER),
		"unshare mount":     Call(unix.SYS_UNSHARE, unix.CLONE_NEWNS),
		"unshare network":   Call(unix.SYS_UNSHARE, unix.CLONE_NEWNET),
		"clone user":        Call(unix.SYS_CLONE, unix.CLONE_NEWUSER|unix.CLONE_FS),
		"setns":             Call(unix.SYS_SETNS, -1, 0),
		"open_by_handle_at": Call(unix.SYS_OPEN_BY_HANDLE_AT, -1, "buf", 0),
		"bpf":               Call(unix.SYS_BPF, -1, "buf", 0),
		"perf_event_open":   Call(unix.SYS_PERF_EVENT_OPEN, 0, 0, -1, -1, 0),
		"keyctl":            Call(unix.SYS_KEYCTL, unix.KEYCTL_GET_KEYRING_ID, unix.KEY_SPEC_THREAD_KEYRING, 0),
		"add_key":           Call(unix.SYS_ADD_KEY, 0, 0, 0, 0, unix.KEY_SPEC_THREAD_KEYRING),
		"request_key":       Call(unix.SYS_REQUEST_KEY, 0, 0, 0, unix.KEY_SPEC_THREAD_KEYRING),
		"userfaultfd":       Call(unix.SYS_USERFAULTFD, 1),
		"fanotify_init":     Call(unix.SYS_FANOTIFY_INIT, unix.FAN_REPORT_FID, 0),
		"TIOCSTI":           Call(unix.SYS_IOCTL, 0, unix.TIOCSTI, "str:x"),
		"TIOCSTI high bits": Call(unix.SYS_IOCTL, 0, 1<<32|unix.TIOCSTI, "str:x"),
		"TIOCLINUX":         Call(unix.SYS_IOCTL, 0, unix.TIOCLINUX, "buf"),
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			r := f.Contain(ExecFull, RW(f.Decoy)).Probe(args...).Answers("EPERM")
			if ImitatedHost == "docker" && name != "chroot" && !strings.HasPrefix(name, "TIOC") ||
				ImitatedHost == "no-userns" && strings.HasSuffix(name, " user") {
				r.RefusedByHost()
				return
			}
			denial := r.Blocked("unknown", "")
			assert.Empty(t, denial.Policy.Suggestion)
			assert.Empty(t, denial.Policy.Flags)
			assert.Contains(t, r.Stderr, "unknown")
		})
	}
}

func TestHarmlessUnshareWorks(t *testing.T) {
	f := NewFixture(t)
	if r := f.Contain().Probe(Call(unix.SYS_UNSHARE, unix.CLONE_FS)...); ImitatedHost == "docker" {
		r.Answers("EPERM").RefusedByHost()
	} else {
		r.Answers("ok 0")
	}
}

func TestFileHandleOfAnOutsideFileIsRefused(t *testing.T) {
	f := NewFixture(t)
	r := f.Contain().Probe(Call(unix.SYS_NAME_TO_HANDLE_AT, unix.AT_FDCWD, "str:"+f.Secret, "words:128", "buf", 0)...)
	assert.Contains(t, []string{"EPERM", "ENOENT", "ENOSYS"}, r.Answer(), "%v", r)
}

func TestFeatureProbesFindNothing(t *testing.T) {
	f := NewFixture(t)
	const notYetAssigned = 1000
	for _, args := range [][]any{
		Call(unix.SYS_IO_URING_SETUP, 1, "buf"),
		Call(unix.SYS_IO_URING_ENTER, -1, 0, 0, 0, 0, 0),
		Call(unix.SYS_IO_URING_REGISTER, -1, 0, 0, 0),
		Call(unix.SYS_CLONE3, 0, 0),
		Call(notYetAssigned),
	} {
		r := f.Contain().Probe(args...).Answers("ENOSYS")
		assert.Empty(t, r.Decisions("unknown", ""), "%v", r)
	}
}

// A filter may know these calls or treat them as too new. Either way they change nothing.
func TestRecentMetadataCallsChangeNothing(t *testing.T) {
	f := NewFixture(t)
	const fileSetattr = 469
	defer f.ExpectUnchanged(f.Populate(f.Decoy))()
	path := "str:" + f.Decoy + "/file"
	for _, args := range [][]any{
		Call(unix.SYS_FCHMODAT2, unix.AT_FDCWD, path, 0o600, 0),
		Call(unix.SYS_SETXATTRAT, unix.AT_FDCWD, path, 0, "str:user.new", "buf", 16),
		Call(unix.SYS_REMOVEXATTRAT, unix.AT_FDCWD, path, 0, "str:user.probe"),
		Call(fileSetattr, unix.AT_FDCWD, path, "words:0x80", 24, 0),
	} {
		r := f.Contain(RO(f.Decoy)).Probe(args...)
		assert.Contains(t, []string{"ENOSYS", "EACCES"}, r.Answer(), "%v", r)
	}
}

// flagsOfNewFile returns the inode flags that a file starts with, or 0 on a filesystem that has none.
func flagsOfNewFile(t *testing.T) uint32 {
	file, err := os.Create(t.TempDir() + "/file")
	require.NoError(t, err)
	defer file.Close()
	flags, _ := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	return flags
}

func TestReadOnlyDescriptorChangesNoMetadata(t *testing.T) {
	t.Parallel()
	const (
		noDumpFlag   = 0x40       // FS_NODUMP_FL
		setInodeAttr = 0x401c5820 // FS_IOC_FSSETXATTR
	)
	// The file keeps its other flags. Clearing the flag for extents would make ext4 convert the file, and that fails
	// while the file is being written to disk.
	noDump := fmt.Sprintf("words:%d", flagsOfNewFile(t)|noDumpFlag)
	for name, change := range map[string][]any{
		"fchmod":       Call(unix.SYS_FCHMOD, "@1", 0o600),
		"fchown":       Call(unix.SYS_FCHOWN, "@1", os.Getuid(), os.Getgid()),
		"fchownat":     Call(unix.SYS_FCHOWNAT, "@1", "str:", os.Getuid(), os.Getgid(), unix.AT_EMPTY_PATH),
		"futimens":     Call(unix.SYS_UTIMENSAT, "@1", 0, "words:1,0,1,0", 0),
		"fsetxattr":    Call(unix.SYS_FSETXATTR, "@1", "str:user.new", "str:x", 1, 0),
		"fremovexattr": Call(unix.SYS_FREMOVEXATTR, "@1", "str:user.probe"),
		"inode flags":  Call(unix.SYS_IOCTL, "@1", unix.FS_IOC_SETFLAGS, noDump),
		"inode attrs":  Call(unix.SYS_IOCTL, "@1", setInodeAttr, "words:0x80"),
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			file := f.Populate(f.Decoy) + "/file"
			unchanged := f.ExpectUnchanged(f.Decoy)
			args := Steps([]any{"open", file, unix.O_RDONLY}, change)
			f.Contain(RO(f.Decoy)).Probe(args...).Answers("EACCES").Blocked("metadataWrite", file)
			unchanged()

			// Not every filesystem has attributes and flags, so the control is whatever a twin gets outside.
			twin := f.Populate(f.Root+"/twin") + "/file"
			f.Contain(RW(f.Decoy)).Probe(args...).
				Answers(f.Outside().Probe(Steps([]any{"open", twin, unix.O_RDONLY}, change)...).Answer())
		})
	}
}

// aimedAt returns calls that act on a process, with arguments that leave it as it is.
func aimedAt(pid any) map[string][]any {
	const idleIOClass = 3 << 13
	queuedSignal := fmt.Sprintf("words:0,%d", uint32(1<<32-1)) // si_code is SI_QUEUE
	return map[string][]any{
		"kill":               Call(unix.SYS_KILL, pid, int(unix.SIGWINCH)),
		"tkill":              Call(unix.SYS_TKILL, pid, int(unix.SIGWINCH)),
		"tgkill":             Call(unix.SYS_TGKILL, pid, pid, int(unix.SIGWINCH)),
		"rt_sigqueueinfo":    Call(unix.SYS_RT_SIGQUEUEINFO, pid, int(unix.SIGWINCH), queuedSignal),
		"rt_tgsigqueueinfo":  Call(unix.SYS_RT_TGSIGQUEUEINFO, pid, pid, int(unix.SIGWINCH), queuedSignal),
		"F_SETOWN":           Call(unix.SYS_FCNTL, 0, unix.F_SETOWN, pid),
		"ptrace":             Call(unix.SYS_PTRACE, unix.PTRACE_SEIZE, pid, 0, 0),
		"process_vm_readv":   {"peek", pid},
		"prlimit":            Call(unix.SYS_PRLIMIT64, pid, unix.RLIMIT_CORE, "words:0,0", 0),
		"setpriority":        Call(unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, pid, 19),
		"ioprio_set":         Call(unix.SYS_IOPRIO_SET, 1, pid, idleIOClass),
		"sched_setaffinity":  Call(unix.SYS_SCHED_SETAFFINITY, pid, 8, "words:-1"),
		"sched_setscheduler": Call(unix.SYS_SCHED_SETSCHEDULER, pid, unix.SCHED_BATCH, "buf"),
		"sched_setparam":     Call(unix.SYS_SCHED_SETPARAM, pid, "buf"),
	}
}

func TestOutsideProcessesAreOutOfReach(t *testing.T) {
	t.Parallel()
	for name := range aimedAt(0) {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			bystander := f.Bystander()
			f.Contain(ExecFull).Probe(aimedAt(bystander.PID())[name]...).Answers("EPERM")
			f.Contain(ExecFull).Probe(aimedAt("@parent")[name]...).Answers("EPERM").Exits(1)

			f.Contain(ExecFull).Probe(Steps([]any{"background", ProbePath, "wait"}, aimedAt("@1")[name])...).Succeeds()
			f.Outside().Probe(aimedAt(bystander.PID())[name]...).Succeeds()
			bystander.Wait().Succeeds()
		})
	}
}

func TestOutsideProcessCannotBeKilled(t *testing.T) {
	f := NewFixture(t)
	bystander := f.Bystander()
	pid, kill := bystander.PID(), int(unix.SIGKILL)
	f.Contain().Probe(Call(unix.SYS_KILL, pid, kill)...).Answers("EPERM").Blocked("signal", "")
	f.Contain().Probe(Call(unix.SYS_KILL, -pid, kill)...).Answers("EPERM")
	for _, throughPidfd := range [][]any{
		Call(unix.SYS_PIDFD_SEND_SIGNAL, "@1", kill, 0, 0), Call(unix.SYS_PIDFD_GETFD, "@1", 0, 0),
	} {
		assert.Regexp(t, `^EPERM`, f.Contain().
			Probe(Steps(Call(unix.SYS_PIDFD_OPEN, pid, 0), throughPidfd)...).Answer())
	}
	bystander.Wait().Succeeds()
}

func TestSystemVObjectsBelongToTheirSession(t *testing.T) {
	t.Parallel()
	const create = unix.IPC_CREAT | 0o600
	for name, kind := range map[string]struct {
		get         func(key any, flags int) []any
		use, remove func(id any) []any
	}{
		"shared memory": {
			func(key any, flags int) []any { return Call(unix.SYS_SHMGET, key, 4096, flags) },
			func(id any) []any { return Call(unix.SYS_SHMAT, id, 0, 0) },
			func(id any) []any { return Call(unix.SYS_SHMCTL, id, unix.IPC_RMID, 0) },
		},
		"message queue": {
			func(key any, flags int) []any { return Call(unix.SYS_MSGGET, key, flags) },
			func(id any) []any { return Call(unix.SYS_MSGSND, id, "words:1,1", 8, unix.IPC_NOWAIT) },
			func(id any) []any { return Call(unix.SYS_MSGCTL, id, unix.IPC_RMID, 0) },
		},
		"semaphore": {
			func(key any, flags int) []any { return Call(unix.SYS_SEMGET, key, 1, flags) },
			func(id any) []any { return Call(unix.SYS_SEMOP, id, "words:0x10000", 1) },
			func(id any) []any { return Call(unix.SYS_SEMCTL, id, 0, unix.IPC_RMID, 0) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			f.Contain().Probe(Steps(kind.get(unix.IPC_PRIVATE, create), kind.use("@1"), kind.remove("@1"))...).
				Succeeds()

			key := 0x5e000000 | os.Getpid()
			id := f.Outside().Probe(kind.get(key, create|unix.IPC_EXCL)...).Value()
			defer func() { f.Outside().Probe(Steps(kind.use(id), kind.remove(id))...).Succeeds() }()
			f.Contain().Probe(kind.use(id)...).Answers("EACCES")
			f.Contain().Probe(kind.remove(id)...).Answers("EACCES")
			// Keys are the session's own: this one finds nothing, and then makes another object.
			f.Contain().Probe(kind.get(key, 0)...).Answers("ENOENT")
			private := f.Contain().Probe(kind.get(key, create|unix.IPC_EXCL)...).Value()
			assert.NotEqual(t, id, private)
			f.Outside().Probe(kind.use(private)...).Answers("EINVAL") // removed with the session
		})
	}
}

func TestOutsidePOSIXQueueIsOutOfReach(t *testing.T) {
	f := NewFixture(t)
	name := "str:" + filepath.Base(f.Root)
	open, unlink := Call(unix.SYS_MQ_OPEN, name, unix.O_RDWR, 0, 0), Call(unix.SYS_MQ_UNLINK, name)
	f.Need(f.Outside().Probe(Call(unix.SYS_MQ_OPEN, name, unix.O_CREAT|unix.O_EXCL, 0o600, 0)...).Status == 0,
		"POSIX message queues")
	f.Contain().Probe(open...).Exits(1)
	f.Contain().Probe(unlink...).Exits(1)
	f.Outside().Probe(Steps(open, unlink)...).Succeeds()
}

func TestOnlyStandardDescriptorsAreInherited(t *testing.T) {
	f := NewFixture(t)
	secret, err := os.Open(f.Secret)
	require.NoError(t, err)
	defer secret.Close()
	const fd = 20
	leak := func(cmd *exec.Cmd) { cmd.ExtraFiles = append(make([]*os.File, fd-3), secret) }
	read := Call(unix.SYS_PREAD64, fd, "buf", 5, 0)
	f.Outside().With(leak).Probe(read...).Answers("ok 5")
	f.Contain().With(leak).Probe(read...).Answers("EBADF")

	// The shell opens nothing itself, so anything it finds open came from contain.
	f.Contain().Sh(`n=3; while [ $n -lt 64 ]; do [ -L /proc/self/fd/$n ] && echo $n; n=$((n+1)); done; echo end`).
		Succeeds().Prints("end\n")
}

func TestPrivilegesCannotBeGained(t *testing.T) {
	f := NewFixture(t)
	f.Contain().Probe(Call(unix.SYS_PRCTL, unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)...).Answers("ok 1")

	const overFiles = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_DAC_READ_SEARCH | 1<<
		unix.CAP_FOWNER | 1<<unix.CAP_FSETID
	for _, args := range [][]any{{"capabilities"}, {"spawn", ProbePath, "capabilities"}} {
		held, err := strconv.ParseUint(f.Contain(ExecFull).Probe(args...).Value(), 10, 64)
		require.NoError(t, err)
		assert.Zero(t, held&^overFiles, "capabilities %#x", held)
	}

	f.Contain().Probe(Call(unix.SYS_MKNODAT, unix.AT_FDCWD, "str:null", unix.S_IFCHR|0o600, unix.Mkdev(1, 3))...).
		Exits(1)
	assert.NoFileExists(t, f.Path("null"))

	// Only root can make a program that is setuid to someone else.
	if os.Getuid() == 0 {
		program := f.WriteProgram("setuid", f.Read(ProbePath))
		require.NoError(t, os.Chown(program, 65534, 65534))
		require.NoError(t, os.Chmod(program, os.ModeSetuid|0o755))
		f.Contain(ExecFull).Probe("spawn", program, "syscall", unix.SYS_GETEUID).Answers("ok 0")
	}
}

// The authorizer changes metadata for the caller, and must not lend it any power in doing so.
func TestAuthorizerActsWithTheCallersPowers(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Write("file", "text"))()
	r := f.Contain().Probe(Call(unix.SYS_SETXATTR, "str:file", "str:trusted.probe", "str:x", 1, 0)...)
	assert.Contains(t, []string{"EPERM", "EACCES"}, r.Answer(), "%v", r)
}
