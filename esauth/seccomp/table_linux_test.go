package seccomp

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/test/filtertest"
	"github.com/contain/contain/internal/test/landlocktest"
	"github.com/contain/contain/session"
)

func forEachFilter(t *testing.T, check func(*testing.T, *Source, filtertest.Filter)) {
	t.Helper()
	for _, abi := range []landlock.ABI{landlock.Refer, landlock.UnixSockets} {
		for _, fast := range []bool{false, true} {
			t.Run(fmt.Sprintf("ABI %d fast %t", abi, fast), func(t *testing.T) {
				mode := map[bool]plan.Mode{false: plan.Default, true: plan.Fast}[fast]
				host := plan.Host{OS: "linux", Landlock: abi}
				p, err := plan.Make(host, plan.Request{Mode: mode, Own: new(policy.Policy)})
				require.NoError(t, err)
				source := New(Config{Plan: p})
				check(t, source, filtertest.Load(t, source.Filter()))
			})
		}
	}
}

func TestFilterSendsEachCallWhereItIsEnforced(t *testing.T) {
	const junk = 0xdead << 32
	allow, notify, absent := filter.Allow, filter.Notify, filter.Fail(unix.ENOSYS)
	either := func(condition bool, yes, no filter.Action) filter.Action {
		if condition {
			return yes
		}
		return no
	}
	forEachFilter(t, func(t *testing.T, source *Source, program filtertest.Filter) {
		expect := func(want filter.Action, number uint32, args ...uint64) {
			t.Helper()
			assert.Equal(t, want, program.Run(auditArch, number, args...), "call %d%#x", number, args)
		}
		fast, old := source.server.Plan.Mode == plan.Fast, source.server.Plan.Floor == landlock.Refer.Scope()

		for _, number := range []uint32{unix.SYS_READ, unix.SYS_WRITE, unix.SYS_CLOSE, unix.SYS_FUTEX, unix.SYS_FSTAT} {
			expect(allow, number)
		}
		for _, number := range []uint32{
			unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2, unix.SYS_TRUNCATE, unix.SYS_EXECVE, unix.SYS_EXECVEAT,
			unix.SYS_RENAMEAT2, unix.SYS_LINKAT, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2,
			unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_UTIMENSAT, unix.SYS_FSETXATTR, unix.SYS_MOUNT,
			unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_BPF, unix.SYS_CONNECT,
		} {
			expect(notify, number)
		}
		for _, number := range []uint32{
			unix.SYS_IO_URING_SETUP, unix.SYS_CLONE3, unix.SYS_SETXATTRAT, unix.SYS_FILE_SETATTR,
			400, unix.SYS_PIDFD_SEND_SIGNAL - 1, lastReviewed + 1, 1<<30 | unix.SYS_OPENAT,
		} {
			expect(absent, number)
		}
		assert.Equal(t, absent, program.Run(unix.AUDIT_ARCH_I386, unix.SYS_READ))
		assert.Equal(t, absent, program.Run(unix.AUDIT_ARCH_ARM, unix.SYS_READ))

		expect(either(fast, allow, notify), unix.SYS_STATX)
		expect(either(fast, allow, notify), unix.SYS_OPENAT, 0, 0, junk|unix.O_DIRECTORY)
		for _, flags := range []uint64{
			unix.O_WRONLY, unix.O_RDWR, unix.O_ACCMODE, unix.O_CREAT, unix.O_TRUNC, unix.O_TMPFILE,
		} {
			expect(notify, unix.SYS_OPENAT, 0, 0, flags)
		}
		expect(either(old, absent, notify), unix.SYS_OPENAT2)
		expect(either(old, notify, allow), unix.SYS_TGKILL)
		expect(either(old, absent, allow), unix.SYS_PIDFD_SEND_SIGNAL)
		expect(either(old, notify, allow), unix.SYS_FCNTL, 0, junk|unix.F_SETOWN_EX)

		const ocfs2Reflink, cephLazyIO = 0x40186f04, 0x9704
		for _, request := range []uint64{
			unix.TIOCSTI, unix.FS_IOC_SETFLAGS, unix.FS_IOC_ENABLE_VERITY, ocfs2Reflink, cephLazyIO,
		} {
			expect(notify, unix.SYS_IOCTL, 0, junk|request)
		}
		for _, request := range []uint64{unix.FS_IOC_GETFLAGS, unix.FICLONE, unix.TIOCGWINSZ} {
			expect(allow, unix.SYS_IOCTL, 0, request)
		}

		expect(allow, unix.SYS_CLONE, unix.CLONE_VM|unix.CLONE_FS|unix.CLONE_THREAD)
		expect(notify, unix.SYS_CLONE, unix.CLONE_NEWUSER)
		expect(notify, unix.SYS_UNSHARE, unix.CLONE_NEWNS)
		expect(allow, unix.SYS_PRLIMIT64, 0, unix.RLIMIT_LOCKS, 0)
		expect(filter.Fail(unix.EPERM), unix.SYS_PRLIMIT64, 0, junk|unix.RLIMIT_LOCKS, 1<<32)
		expect(filter.Fail(unix.EPERM), unix.SYS_SETRLIMIT, junk|unix.RLIMIT_LOCKS)
		const newListener = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
		expect(filter.Fail(unix.EBUSY), unix.SYS_SECCOMP, junk|unix.SECCOMP_SET_MODE_FILTER, newListener)
	})
}

func TestEveryTrappedCallHasAHandler(t *testing.T) {
	forEachFilter(t, func(t *testing.T, source *Source, _ filtertest.Filter) {
		for number, entry := range source.server.Table {
			for _, c := range entry.Rule {
				assert.True(t, c.Action != filter.Notify || entry.Handle != nil && entry.Name != "", "call %d", number)
			}
		}
	})
}

func TestOpensThatLandlockMissesAreNeverLeftToIt(t *testing.T) {
	dir, err := resolve.Find(t.TempDir())
	require.NoError(t, err)
	defer dir.Close()
	wish := policy.Wish{Entry: policy.Entry{Facet: grant.MustParse("fs:rw:" + dir.Path).Facets()[0]}}
	p, _, err := policy.Anchor([]policy.Wish{wish}, policy.DenyLinks, resolve.Find, nil)
	require.NoError(t, err)
	defer p.Release()
	isMissed := func(abi landlock.ABI, flags int) bool {
		s := &session.Session{Policy: p}
		defer landlock.Release(s)
		require.NoError(t, landlock.Build(s, abi.Scope()))
		op := &operation.Op{Session: s, Kind: esauth.Write, Object: *dir}
		op.Form, op.Flags = operation.Opening, operation.OpenFlags(flags)
		way, _ := operation.How(op, operation.Means{Floor: landlock.Floor{Session: s}})
		return way != operation.Kernel
	}
	for flags, want := range map[int][2]bool{
		unix.O_RDONLY:                {false, false},
		unix.O_WRONLY | unix.O_TRUNC: {false, false},
		unix.O_RDONLY | unix.O_TRUNC: {true, false},
		unix.O_ACCMODE:               {true, true},
	} {
		assert.Equal(t, want[0], isMissed(landlock.Refer, flags), "flags %#o", flags)
		if landlocktest.ABI() >= landlock.Truncate { // or no such floor can be built
			assert.Equal(t, want[1], isMissed(landlock.Truncate, flags), "flags %#o", flags)
		}
	}
}
