package files

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/landlock"
	. "github.com/contain/contain/internal/test/e2e/harness"
	"github.com/contain/contain/internal/test/landlocktest"
)

// Landlock lets such an open reach any file, so the kernel must not get to read the path again.
func TestOpenForNeitherReadingNorWritingIsNeverPassedOn(t *testing.T) {
	f := NewFixture(t)
	r := f.Contain("--audit-all").Probe(Steps(Call(unix.SYS_MEMFD_CREATE, "str:memory", 0),
		[]any{"join", "/proc/self/fd/", "@1"}, []any{"open", "@2", unix.O_ACCMODE})...).Succeeds()
	opens := r.Decisions("write", "/memfd:memory")
	require.Len(t, opens, 1)
	assert.Equal(t, "allowed", opens[0].Enforcement.Outcome)
}

func TestPathHandleThroughSharedMemoryReadsNothingMore(t *testing.T) {
	f := NewFixture(t)
	require.NoError(t, os.Link(f.Secret, f.Path("alias")))
	opening := func(open ...any) []any {
		return Steps([]any{"symlink", f.Path("alias"), "/dev/shm/link"}, open, Call(unix.SYS_READ, "@2", "buf", 100))
	}
	f.Contain().Probe(opening("open", "/dev/shm/link", unix.O_PATH)...).Answers("EBADF")
	if landlocktest.ABI() < landlock.DeviceIoctl {
		return // there is no openat2, which is given a readable descriptor instead
	}
	args := opening(Call(unix.SYS_OPENAT2, unix.AT_FDCWD, "str:/dev/shm/link",
		fmt.Sprint("words:", unix.O_PATH, ",0,0"), 24)...)
	f.Contain().Probe(args...).Answers("EACCES in step 2").Blocked("read", f.Path("alias"))
	f.Contain("--hardlinks", "read").Probe(args...).Answers(fmt.Sprint("ok ", len(SecretText)))
}

func TestSharedMemoryFailsAsAnyDirectoryDoes(t *testing.T) {
	f := NewFixture(t)
	for _, dir := range []string{f.Project, "/dev/shm"} {
		f.Contain().Probe("create", dir+"/missing/file", "text").Answers("ENOENT")
		f.Contain().Probe("mkdir", dir+"/missing/../new").Answers("ENOENT")
		f.Contain().Probe("mkdir", dir+"/missing/.").Answers("ENOENT")
		f.Contain().Probe("mkdir", dir+"/old", "then", "rename", dir+"/old", dir+"/missing/../new").Answers("ENOENT")
	}
	f.Contain().Probe("write", "/dev/shm/../null", "text").Answers("ok")
}

func TestFIFOInSharedMemoryJoinsItsEnds(t *testing.T) {
	f := NewFixture(t)
	f.Contain(ExecFull, RO(ProbePath)).Sh(`
		p=/dev/shm/fifo; "$1" mkfifo $p >/dev/null
		(sleep 0.1; echo late writer >$p) & cat $p; wait
		(sleep 0.1; cat $p) & echo late reader >$p; wait
		(exec 3>$p; until [ -e opened ]; do sleep 0.02; done) & (exec 3<$p; : >opened; cat <&3; `+
		`echo silent writer); wait
	`, ProbePath).Succeeds().Prints("late writer\nlate reader\nsilent writer\n")
}

func TestKilledReaderOfAFIFOLeavesNothingBehind(t *testing.T) {
	f := NewFixture(t)
	// An open that does not wait fails with ENXIO exactly while nobody reads.
	f.Contain(ExecFull, RO(ProbePath)).Sh(`
		p=/dev/shm/fifo; "$1" mkfifo $p
		"$1" read $p & sleep 0.3; kill -9 $!; wait; sleep 0.5
		"$1" open $p "$2"
	`, ProbePath, fmt.Sprint(unix.O_WRONLY|unix.O_NONBLOCK)).Answers("ENXIO")
}

func TestFailedRemovalLeavesASystemVObjectInItsSession(t *testing.T) {
	f := NewFixture(t)
	const junk = 0x200
	r := f.Contain().Probe(Steps(Call(unix.SYS_SHMGET, unix.IPC_PRIVATE, 4096, 0o600),
		Call(unix.SYS_SHMCTL, "@1", unix.IPC_RMID|junk, 0))...).Answers("EINVAL")
	var id int
	_, err := fmt.Sscanf(r.Stdout, "ok %d", &id)
	require.NoError(t, err)
	f.Outside().Probe(Call(unix.SYS_SHMCTL, id, unix.IPC_RMID, 0)...).Answers("EINVAL")
}

func TestOpenAtTheDescriptorLimitChangesNothing(t *testing.T) {
	f := NewFixture(t)
	f.Write("old", "precious")
	guarded := f.Contain("--protect=absent")
	unchanged := f.ExpectUnchanged(f.Project)
	for _, r := range []Runner{f.Outside(), guarded} {
		for name, flags := range map[string][]int{
			"old": {
				unix.O_WRONLY | unix.O_TRUNC, unix.O_RDONLY | unix.O_TRUNC,
				unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC | unix.O_APPEND,
			},
			"new": {unix.O_WRONLY | unix.O_CREAT, unix.O_RDONLY | unix.O_CREAT | unix.O_EXCL},
		} {
			for _, flag := range flags {
				r.Probe("use-up-descriptors", "then", "open", name, flag).Answers("EMFILE")
			}
		}
	}
	unchanged()

	// One free number, wherever it is, is enough for an open. A pair that fails leaves it free.
	guarded.Probe(Steps([]any{"use-up-descriptors"}, Call(unix.SYS_CLOSE, 20), []any{"attempt", "datagram-pair"},
		[]any{"open", "old", unix.O_WRONLY | unix.O_TRUNC})...).Answers("ok 20")
	assert.Empty(t, f.Read("old"))
}

func TestOpenThatLosesTheLastDescriptorToAThreadChangesNothing(t *testing.T) {
	f := NewFixture(t)
	f.Contain("--protect=absent").Slow().Probe("race-last-descriptor", RaceRounds(1000)).Answers("ok 0")
}
