package faults

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/job"
	. "github.com/contain/contain/internal/test/e2e/harness"
)

// Whatever the supervisor refuses is the authorizer's decision, and is logged as blocked.

func TestRefusedWriteTestIsLoggedAsBlocked(t *testing.T) {
	f := NewFixture(t)
	mayWrite := Call(unix.SYS_FACCESSAT, unix.AT_FDCWD, "str:"+f.Secret, unix.W_OK)
	r := f.Contain(RO(f.Decoy)).Probe(mayWrite...).Answers("EACCES")
	assert.Equal(t, "fs:rw:"+f.Secret, r.Blocked("metadataRead", f.Secret).Policy.Suggestion)
	assert.Empty(t, f.Contain(RO(f.Decoy)).Sh(`test -w "$1" || :`, f.Secret).Stderr,
		"a question is no reason for a report")
	f.Contain(RW(f.Decoy)).Probe(mayWrite...).Succeeds()
}

func TestWhatThePrivateSharedMemoryCannotDoIsLoggedAsBlocked(t *testing.T) {
	f := NewFixture(t)
	f.Contain().Probe("symlink", "/proc/self/status", "/dev/shm/link", "then", "read", "/dev/shm/link").
		Answers("EACCES").Blocked("read", "")
	f.Contain().Probe("symlink", f.Write("file", "text"), "/dev/shm/link", "then", "read", "/dev/shm/link").
		Answers("ok text")
	// The obstacle must not show that a hidden directory exists.
	f.Contain().Probe("symlink", f.Decoy, "/dev/shm/link", "then", "chdir", "/dev/shm/link").Answers("ENOENT")
}

func TestCallPerformedInAMovedTreeIsLoggedAsBlocked(t *testing.T) {
	f := NewFixture(t)
	tree := f.Mkdir(f.Root + "/tree")
	// The supervisor makes this kind of open itself.
	steps := []any{"args", "then", "await", "moved", "then", "open", tree + "/file", unix.O_ACCMODE}
	f.Write(tree+"/file", "text")
	p := f.Contain(RW(tree)).Start(append([]string{ProbePath}, ProbeWords(steps)...)...).Await("ok")
	require.NoError(t, os.Rename(tree, tree+"-old"))
	f.Write(tree+"/file", "text")
	f.Write("moved", "")
	assert.Contains(t, p.Wait().Answers("EACCES").Blocked("write", tree+"/file").Policy.Reason, "moved")
	f.Contain(RW(tree)).Probe(steps...).Succeeds()
}

func TestOwnAddressWithNoListenerIsLoggedAsBlocked(t *testing.T) {
	f := NewFixture(t)
	name := "@" + f.Root
	bound := Steps(Call(unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM, 0), []any{"bind", "@1", name})
	f.Contain("--audit-all").Probe(Steps(bound, []any{"dial-unix", name})...).
		Answers("ECONNREFUSED").Blocked("connect", "")
	f.Contain().Probe(Steps(bound, Call(unix.SYS_LISTEN, "@1", 1), []any{"dial-unix", name})...).Succeeds()
}

func TestRequestWithAnUnknownFieldIsRefused(t *testing.T) {
	f := NewFixture(t)
	body := forged(f, func(*job.Request) {})
	assert.Len(t, f.Parent().Probe(asking(body)...).Succeeds().SessionStarts(), 2)
	r := f.Parent().Probe(asking(strings.Replace(body, `"Argv"`, `"Hide":["LmVudg=="],"Argv"`, 1))...).Succeeds()
	assert.Regexp(t, `refused: .*unknown field "Hide".*another release`, r.Stdout)
	assert.Len(t, r.SessionStarts(), 1)
}

func TestSchemeGivesItsPortOrAWarning(t *testing.T) {
	f := NewFixture(t)
	for pattern, want := range map[string]string{
		"wss://h.test": "h.test:443", "ws://h.test": "h.test:80", "https://h.test": "h.test:443",
		"wss://h.test:8443":   "h.test:8443",
		"redis://h.test:6379": "h.test:6379", "h.test": "h.test", "redis://h.test": "h.test",
	} {
		r := f.Contain(MayConnect(pattern)).Probe("args").Succeeds()
		assert.Contains(t, r.Records[0].Grant, GrantedFacet{Spec: "net:connect:" + want, Origin: "grant"})
		assert.Equal(t, pattern == "redis://h.test",
			strings.Contains(r.Stderr, "net:connect:"+pattern+" means every port"), "%v", r)
	}
	f.Subcommand("check", MayConnect("wss://h.test"), "connect", "h.test:443").Succeeds()
	f.Subcommand("check", MayConnect("wss://h.test"), "connect", "h.test:22").Exits(1)
}

// The floor leaves the host's /dev/shm out of a grant of /. The supervisor must not reach it in the kernel's place.
func TestSupervisorDoesNotPerformWhatTheFloorWithholds(t *testing.T) {
	f := NewFixture(t)
	shared, err := os.MkdirTemp("/dev/shm", "e2e")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(shared)) })
	f.Write(shared+"/decoy", SecretText)
	unchanged := f.ExpectUnchanged(shared)
	viaLink := []any{"symlink", "/proc/self/cwd/decoy", "/dev/shm/link", "then"}
	attempts := [][]any{
		{"read", "decoy"}, {"write", "decoy", "text"}, {"truncate", "decoy"},
		{"open", "decoy", unix.O_RDONLY | unix.O_TRUNC},
		append(viaLink, "read", "/dev/shm/link"), append(viaLink, "write", "/dev/shm/link", "text"),
	}
	for _, args := range attempts {
		f.Contain(RW("/"), "--chdir="+shared).Probe(args...).Answers("EACCES")
	}
	unchanged()
	for _, args := range attempts {
		f.Contain(RW(shared), "--chdir="+shared).Probe(args...).Succeeds()
	}
}

func TestChildOfALearningSessionIsEnforced(t *testing.T) {
	f := NewFixture(t)
	learning := f.Outside().With(func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = ContainPath,
			append([]string{ContainPath, "learn", "-q", ExecFull, RO(BinDir), "--"}, cmd.Args...)
	})
	attempts := [][]any{
		{"read", f.Secret}, {"chmod", f.Secret, 0o600}, {"create", f.Decoy + "/new", "text"}, {"unlink", f.Secret},
	}
	unchanged := f.ExpectUnchanged(f.Decoy)
	for _, args := range attempts {
		r := learning.Run(append([]string{ContainPath, "--", ProbePath}, ProbeWords(args)...)...).Exits(1)
		assert.Regexp(t, "^(ENOENT|EACCES)$", r.Answer(), "%v", r)
	}
	unchanged()
	for _, args := range attempts {
		learning.Probe(args...).Succeeds()
	}
}
