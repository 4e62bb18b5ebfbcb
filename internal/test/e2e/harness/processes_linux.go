package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// ThreadFiles returns one of the files in /proc for each thread of a process.
func ThreadFiles(pid int, name string) (texts []string) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/%s", pid, name))
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		texts = append(texts, string(text))
	}
	return texts
}

// AwaitCall returns once a thread of a process sleeps in a system call.
func (f *Fixture) AwaitCall(pid, number int) {
	f.T.Helper()
	f.Eventually("the call waits", func() bool {
		return slices.ContainsFunc(ThreadFiles(pid, "syscall"), func(text string) bool {
			return strings.HasPrefix(text, fmt.Sprint(number, " "))
		})
	})
}

var numericAnswer = regexp.MustCompile(`(?m)^ok \d+\n`)

// PrintedPID waits for the probe's getpid, which must be its first step to yield a number.
func (p *Process) PrintedPID() (pid int) {
	p.F.T.Helper()
	p.F.Eventually("an id is printed", func() bool { return numericAnswer.MatchString(p.Stdout.String()) })
	_, err := fmt.Sscanf(numericAnswer.FindString(p.Stdout.String()), "ok %d", &pid)
	require.NoError(p.F.T, err)
	return pid
}

// DaemonScript leaves a double-forked daemon that holds the output and ignores
// SIGTERM, puts files in the private directories, and stays until its input ends.
// $1 is the probe and $2 marks the command lines.
const DaemonScript = `
	echo text >"$TMPDIR/file"; echo text >/dev/shm/file
	("$1" setsid then ignore SIGTERM then ignore SIGHUP then linger "$2" &)
	read -r _; exit 7`

func (r Runner) StartScript(script string) *Process {
	r.F.T.Helper()
	return r.Start("/bin/sh", "-c", script, "sh", ProbePath, r.F.Tag())
}

// Tag is a word that marks the command lines of this fixture's contained processes, so that Tagged can find them.
func (f *Fixture) Tag() string { return "tag-" + filepath.Base(f.Root) + "-" }

// Tagged lists the live processes whose command line has the tag.
func (f *Fixture) Tagged() (found []string) {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		if line, _ := os.ReadFile(path); strings.Contains(string(line), f.Tag()) {
			found = append(found, fmt.Sprintf("%s %q", path, line))
		}
	}
	return found
}

var lingering = regexp.MustCompile(`lingering (\d+)\.`)

// LingeringPID waits for a probe to reach its linger step, and returns its process id.
func (p *Process) LingeringPID() int {
	p.F.T.Helper()
	pid, err := strconv.Atoi(lingering.FindStringSubmatch(p.Await("lingering ").Stdout.String())[1])
	require.NoError(p.F.T, err)
	return pid
}

// ProcessExists reports whether a process id is in use, even by a zombie.
func ProcessExists(pid int) bool { return unix.Kill(pid, 0) == nil }

// Leftovers lists the private directories that remain of a run.
func (f *Fixture) Leftovers(r Result) []string {
	f.T.Helper()
	require.NotEmpty(f.T, r.Records, "%v", r)
	temporary, _ := filepath.Glob(f.Root + "/tmp/*")
	shared, _ := filepath.Glob(fmt.Sprintf("/dev/shm/*%v*", r.Records[0].Session))
	return append(temporary, shared...)
}

// AssertNothingRemains checks that a run left no process and no private directory. Wait has already failed the test if
// any process still had the output open.
func (f *Fixture) AssertNothingRemains(r Result) {
	f.T.Helper()
	assert.Empty(f.T, f.Tagged())
	assert.Empty(f.T, f.Leftovers(r))
	for _, match := range lingering.FindAllStringSubmatch(r.Stdout, -1) {
		assert.NoDirExists(f.T, "/proc/"+match[1], "not even a zombie may remain")
	}
}

// InEachKindOfSession runs a test with the command in the outermost session, in a child session and under --children.
func InEachKindOfSession(t *testing.T, test func(t *testing.T, f *Fixture, contain func(flags ...string) Runner)) {
	t.Parallel()
	for name, rest := range map[string][]string{
		"outermost": nil,
		"nested":    {"--", ContainPath, ExecFull, RO(BinDir)},
		"narrowed":  {"--children=exec:full", "--children=fs:ro:" + BinDir},
	} {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			test(t, f, func(flags ...string) Runner {
				return f.Contain(append(append([]string{ExecFull, RO(BinDir)}, rest...), flags...)...)
			})
		})
	}
}

// RecordsSoFar waits until the audit log ends with a whole line, and returns its records.
func (p *Process) RecordsSoFar() []Record {
	p.F.T.Helper()
	var log []byte
	p.F.Eventually("a record", func() bool {
		log, _ = os.ReadFile(p.Log)
		return strings.HasSuffix(string(log), "\n")
	})
	return ReadRecords(p.F.T, p.F.Write(p.Log+".copy", string(log)))
}

// ChildNamed returns the id of a process's child.
func (f *Fixture) ChildNamed(parent int, name string) int {
	f.T.Helper()
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		status, _ := os.ReadFile(path)
		if strings.HasPrefix(string(status), "Name:\t"+name+"\n") &&
			strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			require.NoError(f.T, err)
			return pid
		}
	}
	require.FailNow(f.T, "no such child", "%d has none named %s", parent, name)
	return 0
}

// StallGuardian keeps the guardian asleep until the returned end of its pipe is closed.
// SIGSTOP would not do: the kernel continues a stopped process whose group is orphaned.
func (f *Fixture) StallGuardian(p *Process) *os.File {
	f.T.Helper()
	guardian := f.ChildNamed(p.PID(), "(guardian)")
	var descriptors []string
	f.Eventually("the guardian holds only its pipe", func() bool {
		descriptors, _ = filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", guardian))
		return len(descriptors) == 1
	})
	lifeline, err := os.OpenFile(descriptors[0], os.O_WRONLY, 0)
	require.NoError(f.T, err)
	return lifeline
}

// Bystander starts a process outside any session, which lives until the test calls its Wait.
func (f *Fixture) Bystander() *Process {
	f.T.Helper()
	return f.Outside().Slow().Start(ProbePath, "wait").Await("ready")
}

// TempEntries lists what is in the fixture's TMPDIR.
func (f *Fixture) TempEntries() []string {
	found, _ := filepath.Glob(f.Root + "/tmp/*")
	return found
}
