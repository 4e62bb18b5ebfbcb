package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/landlock"
)

// Landlock lets such an open reach any file, so the kernel must not get to read the path again.
func TestOpenForNeitherReadingNorWritingIsNeverPassedOn(t *testing.T) {
	f := newFixture(t)
	r := f.contain("--audit-all").probe(steps(call(unix.SYS_MEMFD_CREATE, "str:memory", 0),
		[]any{"join", "/proc/self/fd/", "@1"}, []any{"open", "@2", unix.O_ACCMODE})...).succeeds()
	opens := r.decisions("write", "/memfd:memory")
	require.Len(t, opens, 1)
	assert.Equal(t, "allowed", opens[0].Enforcement.Outcome)
}

func TestPathHandleThroughSharedMemoryReadsNothingMore(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.Link(f.secret, f.path("alias")))
	opening := func(open ...any) []any {
		return steps([]any{"symlink", f.path("alias"), "/dev/shm/link"}, open, call(unix.SYS_READ, "@2", "buf", 100))
	}
	f.contain().probe(opening("open", "/dev/shm/link", unix.O_PATH)...).answers("EBADF")
	if landlock.Probe() < landlock.DeviceIoctl {
		return // there is no openat2, which is given a readable descriptor instead
	}
	args := opening(call(unix.SYS_OPENAT2, unix.AT_FDCWD, "str:/dev/shm/link", fmt.Sprint("words:", unix.O_PATH, ",0,0"), 24)...)
	f.contain().probe(args...).answers("EACCES in step 2").blocked("read", f.path("alias"))
	f.contain("--hardlinks", "read").probe(args...).answers(fmt.Sprint("ok ", len(secretText)))
}

func TestSharedMemoryFailsAsAnyDirectoryDoes(t *testing.T) {
	f := newFixture(t)
	for _, dir := range []string{f.project, "/dev/shm"} {
		f.contain().probe("create", dir+"/missing/file", "text").answers("ENOENT")
		f.contain().probe("mkdir", dir+"/missing/../new").answers("ENOENT")
		f.contain().probe("mkdir", dir+"/missing/.").answers("ENOENT")
		f.contain().probe("mkdir", dir+"/old", "then", "rename", dir+"/old", dir+"/missing/../new").answers("ENOENT")
	}
	f.contain().probe("write", "/dev/shm/../null", "text").answers("ok")
}

func TestFIFOInSharedMemoryJoinsItsEnds(t *testing.T) {
	f := newFixture(t)
	f.contain(execFull, ro(probePath)).sh(`
		p=/dev/shm/fifo; "$1" mkfifo $p >/dev/null
		(sleep 0.1; echo late writer >$p) & cat $p; wait
		(sleep 0.1; cat $p) & echo late reader >$p; wait
		(exec 3>$p; until [ -e opened ]; do sleep 0.02; done) & (exec 3<$p; : >opened; cat <&3; echo silent writer); wait
	`, probePath).succeeds().prints("late writer\nlate reader\nsilent writer\n")
}

func TestKilledReaderOfAFIFOLeavesNothingBehind(t *testing.T) {
	f := newFixture(t)
	// An open that does not wait fails with ENXIO exactly while nobody reads.
	f.contain(execFull, ro(probePath)).sh(`
		p=/dev/shm/fifo; "$1" mkfifo $p
		"$1" read $p & sleep 0.3; kill -9 $!; wait; sleep 0.5
		"$1" open $p "$2"
	`, probePath, fmt.Sprint(unix.O_WRONLY|unix.O_NONBLOCK)).answers("ENXIO")
}

func TestFailedRemovalLeavesASystemVObjectInItsSession(t *testing.T) {
	f := newFixture(t)
	const junk = 0x200
	r := f.contain().probe(steps(call(unix.SYS_SHMGET, unix.IPC_PRIVATE, 4096, 0o600),
		call(unix.SYS_SHMCTL, "@1", unix.IPC_RMID|junk, 0))...).answers("EINVAL")
	var id int
	_, err := fmt.Sscanf(r.stdout, "ok %d", &id)
	require.NoError(t, err)
	f.outside().probe(call(unix.SYS_SHMCTL, id, unix.IPC_RMID, 0)...).answers("EINVAL")
}

func TestOpenAtTheDescriptorLimitChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.write("old", "precious")
	guarded := f.contain("--protect=absent")
	unchanged := f.guard(f.project)
	for _, r := range []runner{f.outside(), guarded} {
		for name, flags := range map[string][]int{
			"old": {unix.O_WRONLY | unix.O_TRUNC, unix.O_RDONLY | unix.O_TRUNC, unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC | unix.O_APPEND},
			"new": {unix.O_WRONLY | unix.O_CREAT, unix.O_RDONLY | unix.O_CREAT | unix.O_EXCL},
		} {
			for _, flag := range flags {
				r.probe("use-up-descriptors", "then", "open", name, flag).answers("EMFILE")
			}
		}
	}
	unchanged()

	// One free number, wherever it is, is enough for an open. A pair that fails leaves it free.
	guarded.probe(steps([]any{"use-up-descriptors"}, call(unix.SYS_CLOSE, 20), []any{"attempt", "datagram-pair"},
		[]any{"open", "old", unix.O_WRONLY | unix.O_TRUNC})...).answers("ok 20")
	assert.Empty(t, f.read("old"))
}

func TestOpenThatLosesTheLastDescriptorToAThreadChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.contain("--protect=absent").patient().probe("race-last-descriptor", raceRounds(1000)).answers("ok 0")
}
