package faults

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/job"
	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestStoppedSupervisorLetsNothingThrough(t *testing.T) {
	InEachKindOfSession(t, func(t *testing.T, f *Fixture, contain func(...string) Runner) {
		defer f.ExpectUnchanged(f.Decoy)()
		// Landlock would let this one through.
		p := contain().Start(ProbePath, "spawn", ProbePath, "getpid", "then", "wait", "then", "chmod", f.Secret, "0").
			Await("ready")
		require.NoError(t, unix.Kill(p.PID(), unix.SIGSTOP))
		f.Eventually("it has stopped", func() bool {
			return !slices.ContainsFunc(ThreadFiles(p.PID(), "status"), func(text string) bool {
				return !strings.Contains(text, "State:\tT")
			})
		})
		require.NoError(t, p.Stdin.Close())
		f.AwaitCall(p.PrintedPID(), unix.SYS_FCHMODAT)

		require.NoError(t, unix.Kill(p.PID(), unix.SIGCONT))
		p.Wait().Answers("EACCES").Blocked("metadataWrite", f.Secret)
	})
}

// starve leaves the supervisor unable to open any descriptor, and returns a function that restores its limit.
func starve(p *Process) (restore func()) {
	var usual unix.Rlimit
	require.NoError(p.F.T, unix.Prlimit(p.PID(), unix.RLIMIT_NOFILE, nil, &usual))
	require.NoError(p.F.T, unix.Prlimit(p.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: usual.Max}, nil))
	return func() { require.NoError(p.F.T, unix.Prlimit(p.PID(), unix.RLIMIT_NOFILE, &usual, nil)) }
}

func TestSupervisorWithNoDescriptorsAllowsNothingMore(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Decoy)()
	for _, step := range [][]string{
		{"stat", f.Secret}, {"stat", f.Decoy + "/absent"}, {"read", f.Secret}, {"chmod", f.Secret, "0"},
		{"truncate", f.Secret},
		{"create", f.Decoy + "/new", "text"}, {"dial-unix", f.Decoy + "/socket"}, {"exec", ProbePath, "args"},
	} {
		p := f.Contain().Start(append([]string{ProbePath, "wait", "then"}, step...)...).Await("ready")
		starve(p)
		r := p.Wait().Answers("EMFILE")
		assert.Contains(t, r.Stderr, "ran out of descriptors for answering calls")
		assert.Equal(t, "end", r.Records[len(r.Records)-1].Type)
		assert.Empty(t, f.Leftovers(r))
	}
}

func TestSupervisorRecoversOnceItHasDescriptors(t *testing.T) {
	f := NewFixture(t)
	p := f.Contain().Start("/bin/sh", "-c", `echo ready; read -r _; true >early; echo starved; read -r _; true >late`).
		Await("ready")
	restore := starve(p)
	fmt.Fprintln(p.Stdin)
	p.Await("starved")
	restore()
	p.Wait().Succeeds()
	assert.NoFileExists(t, f.Path("early"))
	assert.FileExists(t, f.Path("late"))
}

func TestSupervisorWithNoDescriptorsStillEndsTheTree(t *testing.T) {
	InEachKindOfSession(t, func(t *testing.T, f *Fixture, contain func(...string) Runner) {
		p := contain().StartScript(`("$1" setsid then linger "$2" &); read -r _`)
		daemon, err := os.FindProcess(p.LingeringPID())
		require.NoError(t, err)
		defer daemon.Kill() //nolint:errcheck // it is gone if the test has passed
		starve(p)
		p.Wait()
		f.Eventually("the daemon is dead", func() bool { return len(f.Tagged()) == 0 })
	})
}

func TestWhatTheSupervisorHoldsFollowsItsLimit(t *testing.T) {
	f := NewFixture(t)
	holding := func(what string, count int, first ...string) Result {
		return f.Outside().Slow().Sh(`ulimit -n 128 && exec "$@"`,
			append(first, ContainPath, ExecFull, PTYOn, RW(f.Project), RO(BinDir), "--hide=*.key*", "--",
				ProbePath, "hold-many", what, fmt.Sprint(count), "then", "exec", ProbePath, "join", "started")...)
	}
	f.Write("users.key", SecretText)
	r := holding("made.key", 200).Prints("ok 200\nok started\n")
	assert.NotContains(t, r.Stderr, "ran out")
	holding("made.key", 1).Prints("ok 0\nok started\n") // it is hidden from the next session

	r = holding("pty", 100).Answers("ok started")
	assert.Regexp(t, `^ok 6\d\n`, r.Stdout)
	assert.Contains(t, r.Stderr, "ran out of descriptors for terminals")

	r = holding("socket", 100, ProbePath, "exec-without-getfd").Answers("ok started")
	assert.Regexp(t, `^ok 6\d\n`, r.Stdout)
	assert.Contains(t, r.Stderr, "ran out of descriptors for sockets")
}

func TestCommandWithNoDescriptorsIsHeldAsBefore(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Decoy)()
	file := f.Write("file", "text")
	starved := func(step ...any) Result { return f.Contain().Probe(Steps([]any{"use-up-descriptors"}, step)...) }
	starved("read", file).Answers("EMFILE")
	starved("chmod", file, 0o600).Answers("ok")
	starved("chmod", f.Secret, 0o600).Answers("EACCES").Blocked("metadataWrite", f.Secret)
	// The supervisor makes these descriptors, and cannot hand them over.
	starved("create", "/dev/shm/file", "text").Answers("EMFILE")
	starved("open", "/dev/stdout", unix.O_WRONLY).Answers("EMFILE")
	starved("datagram-pair").Answers("EMFILE")
}

func TestSignalsNeverMakeAPerformedCallRunTwice(t *testing.T) {
	f := NewFixture(t)
	f.Contain().Slow().Probe("change-under-signals", "/dev/shm", 500).Answers("ok")
}

// Opened by the supervisor, /dev/tty would be the user's terminal.
func TestReopenedStreamIsNeverTheUsersTerminal(t *testing.T) {
	f := NewFixture(t)
	argv := ProbeWords(Steps([]any{ProbePath, "open", "/dev/tty", unix.O_RDWR}, Call(unix.SYS_DUP3, "@1", 50, 0),
		[]any{"terminal-device", 50},
		[]any{"nest-connect"}, []any{"nest-send", "@4", forged(f, func(*job.Request) {})}, []any{"nest-reply", "@4"},
		[]any{"nest-streams", "@4", 50},
		[]any{"nest-join", "@6", "/bin/sh", "-c", `"$0" terminal-device 3 3</dev/fd/50`, ProbePath},
		Call(unix.SYS_WAIT4, "@8", 0, 0, 0), []any{"join", "finished"}))
	s := f.Parent(PTYOn).OnScreen(argv...).Shows("finished")
	s.Wait().Succeeds()
	devices := regexp.MustCompile(`device \d+`).FindAllString(s.Shown.String(), -1)
	require.Len(t, devices, 2, s.Shown.String())
	assert.Equal(t, devices[0], devices[1])
}

// A nested launcher is sent its child's Landlock layer, and can add rules to it.
func TestWidenedLayerBindsNothingOutsideTheParent(t *testing.T) {
	f := NewFixture(t)
	defer f.ExpectUnchanged(f.Decoy)()
	f.Parent().Slow().Probe(Steps([]any{"nest-connect"}, []any{"nest-send", "@1", forged(f, func(*job.Request) {})},
		[]any{"nest-widen", "@1", f.Root},
		[]any{"nest-join", "@3", ProbePath, "race-bind", f.Mkdir("sockets"), f.Decoy, 100},
		Call(unix.SYS_WAIT4, "@4", 0, 0, 0))...).Succeeds()
	bound, err := os.ReadDir(f.Path("sockets"))
	require.NoError(t, err)
	assert.NotEmpty(t, bound)
}
