package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func (f *fixture) temporaries() []string {
	found, _ := filepath.Glob(f.root + "/tmp/*")
	return found
}

// The signals come at even steps through the time that a start takes, to contain alone and to its group.
func TestSignalAtAnyMomentOfTheStartLeavesNothing(t *testing.T) {
	f := newFixture(t)
	r := f.contain().unaudited()
	before := time.Now()
	r.probe("getpid").succeeds()
	span, tries := time.Since(before), raceRounds(1000)
	for try := range tries {
		p := r.start(probePath, "linger", f.tag())
		time.Sleep(span * time.Duration(try) / time.Duration(tries))
		sig := []unix.Signal{unix.SIGKILL, unix.SIGKILL, unix.SIGTERM}[try%3]
		require.NoError(t, unix.Kill(p.pid()*[]int{1, -1}[try%2], sig))
		p.wait() // which fails if anything holds the output
	}
	f.eventually("nothing remains", func() bool { return len(f.tagged())+len(f.temporaries()) == 0 })
}

func TestDirectoriesOfACrashedRunAreSwept(t *testing.T) {
	f := newFixture(t)
	const script = `echo text >"$TMPDIR/file"; echo text >/dev/shm/file; echo ready; read -r _`
	live := f.contain().start("/bin/sh", "-c", script+`; read -r text <"$TMPDIR/file" && read -r text </dev/shm/file`).await("ready")
	crashing := f.contain().start("/bin/sh", "-c", script).await("ready")
	crashed := result{records: crashing.recordsSoFar()}
	require.NoError(t, unix.Kill(f.childNamed(crashing.pid(), "(guardian)"), unix.SIGKILL))
	require.NoError(t, unix.Kill(crashing.pid(), unix.SIGKILL))
	crashing.wait()
	require.Len(t, f.temporaries(), 2)
	// The first release took no lock, so there is no telling whether one of its directories is in use.
	others := []string{f.mkdir(f.root + "/tmp/contain-0123456789abcdef"), f.mkdir(f.root + "/tmp/project")}

	f.contain().probe("getpid").succeeds()
	live.wait().exits(0)
	// Another test's run may be the one that is sweeping /dev/shm.
	f.eventually("only the others remain", func() bool { return assert.ObjectsAreEqual(others, f.leftovers(crashed)) })
}

func TestCrashIsOneLineAndStatus125(t *testing.T) {
	f := newFixture(t)
	p := f.contain().env("CONTAIN_TRACEBACK=").start(probePath, "linger", f.tag()).await("lingering")
	require.NoError(t, unix.Kill(p.pid(), unix.SIGSEGV))
	assert.Equal(t, "contain: internal failure: SIGSEGV: segmentation violation\n", p.wait().exits(125).stderr)
	f.eventually("nothing remains", func() bool { return len(f.tagged())+len(f.temporaries()) == 0 })
}

// The limit counts all of a user's processes, so each run has a user namespace, and with it a count of its own.
func (f *fixture) withProcessLimit(limit int, argv ...string) result {
	f.t.Helper()
	become := []string{}
	if os.Geteuid() == 0 { // root has no limit
		require.NoError(f.t, os.Chmod(f.root, 0o755))
		require.NoError(f.t, os.Chmod(f.root+"/tmp", 0o777))
		become = []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}
	}
	line := append(become, "unshare", "--map-current-user", "prlimit", fmt.Sprint("--nproc=", limit), containPath, ro(f.project), execFull, "--")
	return f.outside().env("CONTAIN_TRACEBACK=").run(append(line, argv...)...)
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
	f := newFixture(t)
	f.needNamespaces()
	f.needTools("/usr/bin/python3", "setpriv", "unshare", "prlimit")
	f.need(f.outside().run("unshare", "--map-current-user", "true").status == 0, "user namespaces")
	for range 5 {
		f.withProcessLimit(60, "/usr/bin/python3", "-c", pythonUseUpThreads).prints("True\n").exits(0)
	}
	for limit := 1; limit < 12; limit++ {
		if r := f.withProcessLimit(limit, "/bin/true"); r.status != 0 {
			// The runtime may want a thread too, while the first failure is being told.
			assert.Regexp(t, `^contain: .*\n(contain: internal failure: .*\n)?$`, r.exits(125).stderr)
		}
	}
}
