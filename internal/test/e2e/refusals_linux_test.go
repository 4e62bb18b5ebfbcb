package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/job"
)

// Whatever the supervisor refuses is the authorizer's decision, and is logged as blocked.

func TestRefusedWriteTestIsLoggedAsBlocked(t *testing.T) {
	f := newFixture(t)
	mayWrite := call(unix.SYS_FACCESSAT, unix.AT_FDCWD, "str:"+f.secret, unix.W_OK)
	r := f.contain(ro(f.decoy)).probe(mayWrite...).answers("EACCES")
	assert.Equal(t, "fs:rw:"+f.secret, r.blocked("metadataRead", f.secret).Policy.Suggestion)
	assert.Empty(t, f.contain(ro(f.decoy)).sh(`test -w "$1" || :`, f.secret).stderr, "a question is no reason for a report")
	f.contain(rw(f.decoy)).probe(mayWrite...).succeeds()
}

func TestWhatThePrivateSharedMemoryCannotDoIsLoggedAsBlocked(t *testing.T) {
	f := newFixture(t)
	f.contain().probe("symlink", "/proc/self/status", "/dev/shm/link", "then", "read", "/dev/shm/link").answers("EACCES").blocked("read", "")
	f.contain().probe("symlink", f.write("file", "text"), "/dev/shm/link", "then", "read", "/dev/shm/link").answers("ok text")
	// The obstacle must not show that a hidden directory exists.
	f.contain().probe("symlink", f.decoy, "/dev/shm/link", "then", "chdir", "/dev/shm/link").answers("ENOENT")
}

func TestCallPerformedInAMovedTreeIsLoggedAsBlocked(t *testing.T) {
	f := newFixture(t)
	tree := f.mkdir(f.root + "/tree")
	// The supervisor makes this kind of open itself.
	steps := []any{"args", "then", "await", "moved", "then", "open", tree + "/file", unix.O_ACCMODE}
	f.write(tree+"/file", "text")
	p := f.contain(rw(tree)).start(append([]string{probePath}, probeWords(steps)...)...).await("ok")
	require.NoError(t, os.Rename(tree, tree+"-old"))
	f.write(tree+"/file", "text")
	f.write("moved", "")
	assert.Contains(t, p.wait().answers("EACCES").blocked("write", tree+"/file").Policy.Reason, "moved")
	f.contain(rw(tree)).probe(steps...).succeeds()
}

func TestOwnAddressWithNoListenerIsLoggedAsBlocked(t *testing.T) {
	f := newFixture(t)
	name := "@" + f.root
	bound := steps(call(unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM, 0), []any{"bind", "@1", name})
	f.contain("--audit-all").probe(steps(bound, []any{"dial-unix", name})...).answers("ECONNREFUSED").blocked("connect", "")
	f.contain().probe(steps(bound, call(unix.SYS_LISTEN, "@1", 1), []any{"dial-unix", name})...).succeeds()
}

func TestRequestWithAnUnknownFieldIsRefused(t *testing.T) {
	f := newFixture(t)
	body := f.forged(func(*job.Request) {})
	assert.Len(t, f.parent().probe(asking(body)...).succeeds().sessionStarts(), 2)
	r := f.parent().probe(asking(strings.Replace(body, `"Argv"`, `"Hide":["LmVudg=="],"Argv"`, 1))...).succeeds()
	assert.Regexp(t, `refused: .*unknown field "Hide".*another release`, r.stdout)
	assert.Len(t, r.sessionStarts(), 1)
}

func TestSchemeGivesItsPortOrAWarning(t *testing.T) {
	f := newFixture(t)
	for pattern, want := range map[string]string{
		"wss://h.test": "h.test:443", "ws://h.test": "h.test:80", "https://h.test": "h.test:443", "wss://h.test:8443": "h.test:8443",
		"redis://h.test:6379": "h.test:6379", "h.test": "h.test", "redis://h.test": "h.test",
	} {
		r := f.contain(mayConnect(pattern)).probe("args").succeeds()
		assert.Contains(t, r.records[0].Grant, grantedFacet{"net:connect:" + want, "grant"})
		assert.Equal(t, pattern == "redis://h.test", strings.Contains(r.stderr, "net:connect:"+pattern+" means every port"), "%v", r)
	}
	f.subcommand("check", mayConnect("wss://h.test"), "connect", "h.test:443").succeeds()
	f.subcommand("check", mayConnect("wss://h.test"), "connect", "h.test:22").exits(1)
}

// The floor leaves the host's /dev/shm out of a grant of /. The supervisor must not reach it in the kernel's place.
func TestSupervisorDoesNotPerformWhatTheFloorWithholds(t *testing.T) {
	f := newFixture(t)
	shared, err := os.MkdirTemp("/dev/shm", "e2e")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(shared)) })
	f.write(shared+"/decoy", secretText)
	unchanged := f.guard(shared)
	viaLink := []any{"symlink", "/proc/self/cwd/decoy", "/dev/shm/link", "then"}
	attempts := [][]any{
		{"read", "decoy"}, {"write", "decoy", "text"}, {"truncate", "decoy"}, {"open", "decoy", unix.O_RDONLY | unix.O_TRUNC},
		append(viaLink, "read", "/dev/shm/link"), append(viaLink, "write", "/dev/shm/link", "text"),
	}
	for _, args := range attempts {
		f.contain(rw("/"), "--chdir="+shared).probe(args...).answers("EACCES")
	}
	unchanged()
	for _, args := range attempts {
		f.contain(rw(shared), "--chdir="+shared).probe(args...).succeeds()
	}
}

func TestChildOfALearningSessionIsEnforced(t *testing.T) {
	f := newFixture(t)
	learning := f.outside().with(func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = containPath, append([]string{containPath, "learn", "-q", execFull, ro(binDir), "--"}, cmd.Args...)
	})
	attempts := [][]any{{"read", f.secret}, {"chmod", f.secret, 0o600}, {"create", f.decoy + "/new", "text"}, {"unlink", f.secret}}
	unchanged := f.guard(f.decoy)
	for _, args := range attempts {
		r := learning.run(append([]string{containPath, "--", probePath}, probeWords(args)...)...).exits(1)
		assert.Regexp(t, "^(ENOENT|EACCES)$", r.answer(), "%v", r)
	}
	unchanged()
	for _, args := range attempts {
		learning.probe(args...).succeeds()
	}
}
