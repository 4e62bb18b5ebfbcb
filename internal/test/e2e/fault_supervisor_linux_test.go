package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/job"
)

// threadFiles returns one of the files in /proc for each thread of a process.
func threadFiles(pid int, name string) (texts []string) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/%s", pid, name))
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		texts = append(texts, string(text))
	}
	return texts
}

// awaitCall returns once a thread of a process sleeps in a system call.
func (f *fixture) awaitCall(pid, number int) {
	f.t.Helper()
	f.eventually("the call waits", func() bool {
		return slices.ContainsFunc(threadFiles(pid, "syscall"), func(text string) bool { return strings.HasPrefix(text, fmt.Sprint(number, " ")) })
	})
}

var numericAnswer = regexp.MustCompile(`(?m)^ok \d+\n`)

// printedPID waits for the probe's getpid, which must be its first step to yield a number.
func (p *process) printedPID() (pid int) {
	p.f.t.Helper()
	p.f.eventually("an id is printed", func() bool { return numericAnswer.MatchString(p.stdout.String()) })
	_, err := fmt.Sscanf(numericAnswer.FindString(p.stdout.String()), "ok %d", &pid)
	require.NoError(p.f.t, err)
	return pid
}

func TestStoppedSupervisorLetsNothingThrough(t *testing.T) {
	inEachKindOfSession(t, func(t *testing.T, f *fixture, contain func(...string) runner) {
		defer f.guard(f.decoy)()
		// Landlock would let this one through.
		p := contain().start(probePath, "spawn", probePath, "getpid", "then", "wait", "then", "chmod", f.secret, "0").await("ready")
		require.NoError(t, unix.Kill(p.pid(), unix.SIGSTOP))
		f.eventually("it has stopped", func() bool {
			return !slices.ContainsFunc(threadFiles(p.pid(), "status"), func(text string) bool { return !strings.Contains(text, "State:\tT") })
		})
		require.NoError(t, p.stdin.Close())
		f.awaitCall(p.printedPID(), unix.SYS_FCHMODAT)

		require.NoError(t, unix.Kill(p.pid(), unix.SIGCONT))
		p.wait().answers("EACCES").blocked("metadataWrite", f.secret)
	})
}

// starve leaves the supervisor unable to open anything, and returns what undoes that.
func (p *process) starve() (restore func()) {
	var usual unix.Rlimit
	require.NoError(p.f.t, unix.Prlimit(p.pid(), unix.RLIMIT_NOFILE, nil, &usual))
	require.NoError(p.f.t, unix.Prlimit(p.pid(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: usual.Max}, nil))
	return func() { require.NoError(p.f.t, unix.Prlimit(p.pid(), unix.RLIMIT_NOFILE, &usual, nil)) }
}

func TestSupervisorWithNoDescriptorsAllowsNothingMore(t *testing.T) {
	f := newFixture(t)
	defer f.guard(f.decoy)()
	for _, step := range [][]string{
		{"stat", f.secret}, {"stat", f.decoy + "/absent"}, {"read", f.secret}, {"chmod", f.secret, "0"}, {"truncate", f.secret},
		{"create", f.decoy + "/new", "text"}, {"dial-unix", f.decoy + "/socket"}, {"exec", probePath, "args"},
	} {
		p := f.contain().start(append([]string{probePath, "wait", "then"}, step...)...).await("ready")
		p.starve()
		r := p.wait().answers("EMFILE")
		assert.Contains(t, r.stderr, "ran out of descriptors for answering calls")
		assert.Equal(t, "end", r.records[len(r.records)-1].Type)
		assert.Empty(t, f.leftovers(r))
	}
}

func TestSupervisorRecoversOnceItHasDescriptors(t *testing.T) {
	f := newFixture(t)
	p := f.contain().start("/bin/sh", "-c", `echo ready; read -r _; true >early; echo starved; read -r _; true >late`).await("ready")
	restore := p.starve()
	fmt.Fprintln(p.stdin)
	p.await("starved")
	restore()
	p.wait().succeeds()
	assert.NoFileExists(t, f.path("early"))
	assert.FileExists(t, f.path("late"))
}

func TestSupervisorWithNoDescriptorsStillEndsTheTree(t *testing.T) {
	inEachKindOfSession(t, func(t *testing.T, f *fixture, contain func(...string) runner) {
		p := contain().startScript(`("$1" setsid then linger "$2" &); read -r _`)
		daemon, err := os.FindProcess(p.lingerer())
		require.NoError(t, err)
		defer daemon.Kill() //nolint:errcheck // it is gone if the test has passed
		p.starve()
		p.wait()
		f.eventually("the daemon is dead", func() bool { return len(f.tagged()) == 0 })
	})
}

func TestWhatTheSupervisorHoldsFollowsItsLimit(t *testing.T) {
	f := newFixture(t)
	holding := func(what string, count int, first ...string) result {
		return f.outside().patient().sh(`ulimit -n 128 && exec "$@"`, append(first, containPath, execFull, ptyOn, rw(f.project), ro(binDir), "--hide=*.key*", "--",
			probePath, "hold-many", what, fmt.Sprint(count), "then", "exec", probePath, "join", "started")...)
	}
	f.write("users.key", secretText)
	r := holding("made.key", 200).prints("ok 200\nok started\n")
	assert.NotContains(t, r.stderr, "ran out")
	holding("made.key", 1).prints("ok 0\nok started\n") // it is hidden from the next session

	r = holding("pty", 100).answers("ok started")
	assert.Regexp(t, `^ok 6\d\n`, r.stdout)
	assert.Contains(t, r.stderr, "ran out of descriptors for terminals")

	r = holding("socket", 100, probePath, "exec-without-getfd").answers("ok started")
	assert.Regexp(t, `^ok 6\d\n`, r.stdout)
	assert.Contains(t, r.stderr, "ran out of descriptors for sockets")
}

func TestCommandWithNoDescriptorsIsHeldAsBefore(t *testing.T) {
	f := newFixture(t)
	defer f.guard(f.decoy)()
	file := f.write("file", "text")
	starved := func(step ...any) result { return f.contain().probe(steps([]any{"use-up-descriptors"}, step)...) }
	starved("read", file).answers("EMFILE")
	starved("chmod", file, 0o600).answers("ok")
	starved("chmod", f.secret, 0o600).answers("EACCES").blocked("metadataWrite", f.secret)
	// The supervisor makes these descriptors, and cannot hand them over.
	starved("create", "/dev/shm/file", "text").answers("EMFILE")
	starved("open", "/dev/stdout", unix.O_WRONLY).answers("EMFILE")
	starved("datagram-pair").answers("EMFILE")
}

func TestSignalsNeverMakeAPerformedCallRunTwice(t *testing.T) {
	f := newFixture(t)
	f.contain().patient().probe("change-under-signals", "/dev/shm", 500).answers("ok")
}

// Opened by the supervisor, /dev/tty would be the user's terminal.
func TestReopenedStreamIsNeverTheUsersTerminal(t *testing.T) {
	f := newFixture(t)
	argv := probeWords(steps([]any{probePath, "open", "/dev/tty", unix.O_RDWR}, call(unix.SYS_DUP3, "@1", 50, 0), []any{"terminal-device", 50},
		[]any{"nest-connect"}, []any{"nest-send", "@4", f.forged(func(*job.Request) {})}, []any{"nest-reply", "@4"}, []any{"nest-streams", "@4", 50},
		[]any{"nest-join", "@6", "/bin/sh", "-c", `"$0" terminal-device 3 3</dev/fd/50`, probePath}, call(unix.SYS_WAIT4, "@8", 0, 0, 0), []any{"join", "finished"}))
	s := f.parent(ptyOn).onScreen(argv...).shows("finished")
	s.wait().succeeds()
	devices := regexp.MustCompile(`device \d+`).FindAllString(s.shown.String(), -1)
	require.Len(t, devices, 2, s.shown.String())
	assert.Equal(t, devices[0], devices[1])
}

// A nested launcher is sent its child's Landlock layer, and can add rules to it.
func TestWidenedLayerBindsNothingOutsideTheParent(t *testing.T) {
	f := newFixture(t)
	defer f.guard(f.decoy)()
	f.parent().patient().probe(steps([]any{"nest-connect"}, []any{"nest-send", "@1", f.forged(func(*job.Request) {})}, []any{"nest-widen", "@1", f.root},
		[]any{"nest-join", "@3", probePath, "race-bind", f.mkdir("sockets"), f.decoy, 100}, call(unix.SYS_WAIT4, "@4", 0, 0, 0))...).succeeds()
	bound, err := os.ReadDir(f.path("sockets"))
	require.NoError(t, err)
	assert.NotEmpty(t, bound)
}
