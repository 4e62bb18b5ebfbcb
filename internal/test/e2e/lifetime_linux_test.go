package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// daemonScript leaves a double-forked daemon that holds the output and ignores
// SIGTERM, puts files in the private directories, and stays until its input ends.
// $1 is the probe and $2 marks the command lines.
const daemonScript = `
	echo text >"$TMPDIR/file"; echo text >/dev/shm/file
	("$1" setsid then ignore SIGTERM then ignore SIGHUP then linger "$2" &)
	read -r _; exit 7`

// stormScript leaves 16 sleepers, and a line of 400 processes of which each
// starts the next and exits, to dodge a sweep.
const stormScript = `
	trap '' TERM
	split() { if [ $3 = 0 ]; then exec "$1" linger "$2"; fi; split "$1" "$2" $(($3-1)) & split "$1" "$2" $(($3-1)) & }
	hop() { if [ $3 = 0 ]; then exec "$1" linger "$2"; fi; hop "$1" "$2" $(($3-1)) & }
	split "$1" "$2" 4
	read -r _
	hop "$1" "$2" 400
	exit 7`

func (r runner) startScript(script string) *process {
	r.f.t.Helper()
	return r.start("/bin/sh", "-c", script, "sh", probePath, r.f.tag())
}

// tag is a word for the command lines of this fixture's contained processes.
func (f *fixture) tag() string { return "tag-" + filepath.Base(f.root) + "-" }

// tagged lists the live processes whose command line has the tag.
func (f *fixture) tagged() (found []string) {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		if line, _ := os.ReadFile(path); strings.Contains(string(line), f.tag()) {
			found = append(found, fmt.Sprintf("%s %q", path, line))
		}
	}
	return found
}

var lingering = regexp.MustCompile(`lingering (\d+)\.`)

// lingerer waits for a probe to linger, and returns its id.
func (p *process) lingerer() int {
	p.f.t.Helper()
	pid, err := strconv.Atoi(lingering.FindStringSubmatch(p.await("lingering ").stdout.String())[1])
	require.NoError(p.f.t, err)
	return pid
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.t.Helper()
	require.Eventually(f.t, holds, usualPatience, 2*time.Millisecond, what)
}

// processExists is true of a zombie too.
func processExists(pid int) bool { return unix.Kill(pid, 0) == nil }

// leftovers lists the private directories that remain of a run.
func (f *fixture) leftovers(r result) []string {
	f.t.Helper()
	require.NotEmpty(f.t, r.records, "%v", r)
	temporary, _ := filepath.Glob(f.root + "/tmp/*")
	shared, _ := filepath.Glob(fmt.Sprintf("/dev/shm/*%v*", r.records[0].Session))
	return append(temporary, shared...)
}

// assertNothingRemains relies on wait, too, which fails if anything holds the output.
func (f *fixture) assertNothingRemains(r result) {
	f.t.Helper()
	assert.Empty(f.t, f.tagged())
	assert.Empty(f.t, f.leftovers(r))
	for _, match := range lingering.FindAllStringSubmatch(r.stdout, -1) {
		assert.NoDirExists(f.t, "/proc/"+match[1], "not even a zombie may remain")
	}
}

// inEachKindOfSession runs a test with the command in the outermost session, in a child session and under --children.
func inEachKindOfSession(t *testing.T, test func(t *testing.T, f *fixture, contain func(flags ...string) runner)) {
	t.Parallel()
	for name, rest := range map[string][]string{
		"outermost": nil,
		"nested":    {"--", containPath, execFull, ro(binDir)},
		"narrowed":  {"--children=exec:full", "--children=fs:ro:" + binDir},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			test(t, f, func(flags ...string) runner {
				return f.contain(append(append([]string{execFull, ro(binDir)}, rest...), flags...)...)
			})
		})
	}
}

func TestDaemonEndsWithTheCommand(t *testing.T) {
	inEachKindOfSession(t, func(t *testing.T, f *fixture, contain func(...string) runner) {
		p := contain().startScript(daemonScript)
		require.True(t, processExists(p.lingerer()))
		require.NotEmpty(t, f.tagged())
		require.Len(t, f.leftovers(result{records: p.recordsSoFar()}), 2)
		f.assertNothingRemains(p.wait().exits(7))
	})
}

// recordsSoFar waits for the log to hold whole lines.
func (p *process) recordsSoFar() []record {
	p.f.t.Helper()
	var log []byte
	p.f.eventually("a record", func() bool {
		log, _ = os.ReadFile(p.log)
		return strings.HasSuffix(string(log), "\n")
	})
	return readRecords(p.f.t, p.f.write(p.log+".copy", string(log)))
}

func TestForkStormEndsWithTheCommand(t *testing.T) {
	inEachKindOfSession(t, func(_ *testing.T, f *fixture, contain func(...string) runner) {
		f.assertNothingRemains(contain().startScript(stormScript).await("lingering").wait().exits(7))
	})
}

func TestStoppingContainEndsTheTree(t *testing.T) {
	inEachKindOfSession(t, func(t *testing.T, f *fixture, contain func(...string) runner) {
		for _, sig := range []unix.Signal{unix.SIGTERM, unix.SIGHUP} {
			p := contain().startScript(daemonScript).await("lingering")
			require.NoError(t, unix.Kill(p.pid(), sig))
			<-p.exited
			f.assertNothingRemains(p.wait().exits(128 + int(sig)))
		}
	})
}

// untilTimeout runs a script under ever longer timeouts, until one lets it get as far as printing text.
func untilTimeout(contain func(...string) runner, script, text string) result {
	for timeout := 500 * time.Millisecond; ; timeout *= 3 {
		p := contain("--timeout=" + timeout.String()).startScript(script)
		<-p.exited
		if r := p.wait(); strings.Contains(r.stdout, text) || r.status != 124 || timeout > usualPatience {
			return r
		}
	}
}

func TestTimeoutAsksAndThenKills(t *testing.T) {
	inEachKindOfSession(t, func(t *testing.T, f *fixture, contain func(...string) runner) {
		// The command outlasts SIGTERM, so the child has the time to say that it got one too.
		r := untilTimeout(contain, `trap '' TERM; "$1" catch SIGTERM 0s 0 & exec "$1" ignore SIGTERM then linger "$2"`, "ok caught")
		assert.Contains(t, r.exits(124).stdout, "ok caught 1")
		assert.Contains(t, r.stderr, "was ended after")
		f.assertNothingRemains(r)
	})
}

func TestTimeoutEndsADaemon(t *testing.T) {
	inEachKindOfSession(t, func(t *testing.T, f *fixture, contain func(...string) runner) {
		r := untilTimeout(contain, daemonScript, "lingering")
		assert.Contains(t, r.exits(124).stdout, "lingering")
		f.assertNothingRemains(r)
	})
}

func TestOrphansAreReapedWhileTheCommandRuns(t *testing.T) {
	inEachKindOfSession(t, func(t *testing.T, f *fixture, contain func(...string) runner) {
		p := contain().startScript(daemonScript)
		daemon := p.lingerer()
		require.NoError(t, unix.Kill(daemon, unix.SIGKILL))
		f.eventually("the orphan is reaped", func() bool { return !processExists(daemon) })
		p.wait().exits(7)
	})
}

func TestKilledSupervisorTakesTheTreeWithIt(t *testing.T) {
	inEachKindOfSession(t, func(t *testing.T, f *fixture, contain func(...string) runner) {
		p := contain().startScript(daemonScript).await("lingering")
		started := result{records: p.recordsSoFar()}
		require.NoError(t, unix.Kill(p.pid(), unix.SIGKILL))
		<-p.exited
		p.wait().exits(-1)
		f.eventually("nothing remains", func() bool { return len(f.tagged())+len(f.leftovers(started)) == 0 })
	})
}

// childNamed returns the id of a process's child.
func (f *fixture) childNamed(parent int, name string) int {
	f.t.Helper()
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		status, _ := os.ReadFile(path)
		if strings.HasPrefix(string(status), "Name:\t"+name+"\n") && strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			require.NoError(f.t, err)
			return pid
		}
	}
	require.FailNow(f.t, "no such child", "%d has none named %s", parent, name)
	return 0
}

// holdGuardianBack keeps the guardian asleep until the returned end of its pipe is closed.
// SIGSTOP would not do: the kernel continues a stopped process whose group is orphaned.
func (f *fixture) holdGuardianBack(p *process) *os.File {
	f.t.Helper()
	guardian := f.childNamed(p.pid(), "(guardian)")
	var descriptors []string
	f.eventually("the guardian holds only its pipe", func() bool {
		descriptors, _ = filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", guardian))
		return len(descriptors) == 1
	})
	lifeline, err := os.OpenFile(descriptors[0], os.O_WRONLY, 0)
	require.NoError(f.t, err)
	return lifeline
}

func TestMediatedCallsFailOnceTheSupervisorIsDead(t *testing.T) {
	f := newFixture(t)
	p := f.contain(execFull, ro(binDir)).startScript(`("$1" setsid then args "$2" then await never &); read -r _`).await(f.tag())
	// With the guardian held back, the daemon lives to tell.
	lifeline := f.holdGuardianBack(p)
	defer lifeline.Close()
	started := result{records: p.recordsSoFar()}
	require.NoError(t, unix.Kill(p.pid(), unix.SIGKILL))
	p.await("ENOSYS")
	require.NoError(t, lifeline.Close())
	f.eventually("the directories are removed", func() bool { return len(f.leftovers(started)) == 0 })
}

func TestEndOfOneSessionSparesAnother(t *testing.T) {
	f := newFixture(t)
	bystander, other := f.bystander(), f.contain().start(probePath, "wait").await("ready")
	f.contain(execFull, ro(binDir)).startScript(daemonScript).await("lingering").wait().exits(7)
	other.wait().answers("ok")
	bystander.wait().answers("ok")
}
