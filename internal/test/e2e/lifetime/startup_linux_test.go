package lifetime

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// The signals come at even steps through the time that a start takes, to contain alone and to its group.
func TestSignalAtAnyMomentOfTheStartLeavesNothing(t *testing.T) {
	f := NewFixture(t)
	r := f.Contain().Unaudited()
	before := time.Now()
	r.Probe("getpid").Succeeds()
	span, tries := time.Since(before), RaceRounds(1000)
	for try := range tries {
		p := r.Start(ProbePath, "linger", f.Tag())
		time.Sleep(span * time.Duration(try) / time.Duration(tries))
		sig := []unix.Signal{unix.SIGKILL, unix.SIGKILL, unix.SIGTERM}[try%3]
		require.NoError(t, unix.Kill(p.PID()*[]int{1, -1}[try%2], sig))
		p.Wait() // which fails if anything holds the output
	}
	f.Eventually("nothing remains", func() bool { return len(f.Tagged())+len(f.TempEntries()) == 0 })
}

func TestDirectoriesOfACrashedRunAreSwept(t *testing.T) {
	f := NewFixture(t)
	const script = `echo text >"$TMPDIR/file"; echo text >/dev/shm/file; echo ready; read -r _`
	live := f.Contain().Start("/bin/sh", "-c", script+`; read -r text <"$TMPDIR/file" && read -r text </dev/shm/file`).
		Await("ready")
	crashing := f.Contain().Start("/bin/sh", "-c", script).Await("ready")
	crashed := Result{Records: crashing.RecordsSoFar()}
	require.NoError(t, unix.Kill(f.ChildNamed(crashing.PID(), "(guardian)"), unix.SIGKILL))
	require.NoError(t, unix.Kill(crashing.PID(), unix.SIGKILL))
	crashing.Wait()
	require.Len(t, f.TempEntries(), 2)
	// The first release took no lock, so there is no telling whether one of its directories is in use.
	others := []string{f.Mkdir(f.Root + "/tmp/contain-0123456789abcdef"), f.Mkdir(f.Root + "/tmp/project")}

	f.Contain().Probe("getpid").Succeeds()
	live.Wait().Exits(0)
	// Another test's run may be the one that is sweeping /dev/shm.
	f.Eventually("only the others remain", func() bool { return assert.ObjectsAreEqual(others, f.Leftovers(crashed)) })
}

func TestCrashIsOneLineAndStatus125(t *testing.T) {
	f := NewFixture(t)
	p := f.Contain().Env("CONTAIN_TRACEBACK=").Start(ProbePath, "linger", f.Tag()).Await("lingering")
	require.NoError(t, unix.Kill(p.PID(), unix.SIGSEGV))
	assert.Equal(t, "contain: internal failure: SIGSEGV: segmentation violation\n", p.Wait().Exits(125).Stderr)
	f.Eventually("nothing remains", func() bool { return len(f.Tagged())+len(f.TempEntries()) == 0 })
}

// The limit counts all of a user's processes, so each run has a user namespace, and with it a count of its own.
func withProcessLimit(f *Fixture, limit int, argv ...string) Result {
	f.T.Helper()
	become := []string{}
	if os.Geteuid() == 0 { // root has no limit
		require.NoError(f.T, os.Chmod(f.Root, 0o755))
		require.NoError(f.T, os.Chmod(f.Root+"/tmp", 0o777))
		become = []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}
	}
	line := append(become, "unshare", "--map-current-user", "prlimit", fmt.Sprint("--nproc=", limit), ContainPath,
		RO(f.Project), ExecFull, "--")
	return f.Outside().Env("CONTAIN_TRACEBACK=").Run(append(line, argv...)...)
}

const pythonUseUpThreads = `
import os, threading
go, done = threading.Event(), []
def work():
    go.wait()
    for _ in range(200):
        os.stat(".")
    done.append(1)
threads = []
try:
    while True:
        thread = threading.Thread(target=work)
        thread.start()
        threads.append(thread)
except RuntimeError:
    go.set()
for thread in threads:
    thread.join()
print(len(done) == len(threads) > 10)`

func TestToolsCommandAtItsProcessLimitLeavesTheSupervisorAlive(t *testing.T) {
	f := NewFixture(t)
	f.NeedNamespaces()
	f.NeedTools("/usr/bin/python3", "setpriv", "unshare", "prlimit")
	f.Need(f.Outside().Run("unshare", "--map-current-user", "true").Status == 0, "user namespaces")
	for range 5 {
		withProcessLimit(f, 60, "/usr/bin/python3", "-c", pythonUseUpThreads).Prints("True\n").Exits(0)
	}
	for limit := 1; limit < 12; limit++ {
		if r := withProcessLimit(f, limit, "/bin/true"); r.Status != 0 {
			// The runtime may want a thread too, while the first failure is being told.
			assert.Regexp(t, `^contain: .*\n(contain: internal failure: .*\n)?$`, r.Exits(125).Stderr)
		}
	}
}
