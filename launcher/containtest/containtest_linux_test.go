package containtest_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/launcher"
	"github.com/contain/contain/launcher/containtest"
)

// recorder is a testing.TB that keeps its failures.
type recorder struct {
	testing.TB
	failures []string
	logs     []string
	cleanups []func()
}

func (*recorder) Helper()            {}
func (r *recorder) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }
func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func (r *recorder) Failed() bool { return r.failures != nil }
func (r *recorder) Logf(format string, args ...any) {
	r.logs = append(r.logs, fmt.Sprintf(format, args...))
}

func (r *recorder) finish() {
	for _, cleanup := range r.cleanups {
		cleanup()
	}
}

func failureOf(check func(testing.TB)) string {
	r := new(recorder)
	check(r)
	if r.failures == nil {
		return ""
	}
	return r.failures[0]
}

func TestAssertionsFailWhenTheyShould(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/secret", nil, 0o600))
	require.NoError(t, os.Symlink(dir, dir+"/alias"))
	cat := func(change func(*launcher.Cmd), specs ...string) *launcher.Cmd {
		cmd := containtest.Command(t, grant.MustParse(specs...), "cat", dir+"/secret", dir+"/missing")
		change(cmd)
		_ = cmd.Run()
		return cmd
	}
	blocked := func(cmd *launcher.Cmd, op esauth.Operation, target string) string {
		return failureOf(func(tb testing.TB) { containtest.AssertBlocked(tb, cmd, op, target) })
	}
	noneBlocked := func(cmd *launcher.Cmd) string {
		return failureOf(func(tb testing.TB) { containtest.AssertNoneBlocked(tb, cmd) })
	}

	denied, granted := cat(func(*launcher.Cmd) {}), cat(func(*launcher.Cmd) {}, "fs:ro:"+dir+"/secret")
	for _, target := range []string{dir + "/secret", dir + "/alias/secret", dir + "/alias/missing", ""} {
		assert.Empty(t, blocked(denied, esauth.Read, target))
	}
	assert.Contains(t, blocked(denied, esauth.Write, dir+"/secret"), "was not blocked")
	assert.Contains(t, blocked(denied, esauth.Read, dir+"/other"), "was not blocked")
	assert.Contains(t, blocked(granted, esauth.Read, dir+"/secret"), "was not blocked")
	assert.Contains(t, noneBlocked(denied), "/secret")
	assert.Empty(t, noneBlocked(granted))

	// Having seen nothing is no proof.
	assert.Contains(t, noneBlocked(containtest.Command(t, grant.Grant{}, "true")), "no complete records")
	assert.Contains(
		t,
		noneBlocked(cat(func(c *launcher.Cmd) { c.OnRecord = func(esauth.Record) {} })),
		"no complete records",
	)
	assert.Contains(t, noneBlocked(cat(func(c *launcher.Cmd) { c.Detail = launcher.DetailNone })), "DetailNone")
	assert.Contains(t, noneBlocked(cat(func(c *launcher.Cmd) { c.Mode, c.NoView = launcher.ModeFast, true })), "fast")
	assert.Contains(
		t,
		noneBlocked(cat(func(c *launcher.Cmd) { c.Mode = launcher.ModeFast }, "fs:ro:"+dir+"/secret")),
		"fast",
	)
}

func TestCleanupEndsARunningCommand(t *testing.T) {
	r := new(recorder)
	cmd := containtest.Command(r, grant.Grant{}, "sleep", "300")
	require.NoError(t, cmd.Start())
	require.NoError(t, syscall.Kill(cmd.PID(), 0))
	r.finish()
	assert.Equal(t, syscall.ESRCH, syscall.Kill(cmd.PID(), 0))
}

func TestFailedTestLogsEachDenialOnceWithItsGrant(t *testing.T) {
	secret := t.TempDir() + "/secret"
	require.NoError(t, os.WriteFile(secret, nil, 0o600))
	for _, fails := range []bool{false, true} {
		r := new(recorder)
		cmd := containtest.Command(r, grant.Grant{}, "cat", secret, secret, secret+"-misspelt")
		require.Error(t, cmd.Run())
		containtest.AssertBlockedExisting(r, cmd, esauth.Read, secret)
		containtest.AssertBlocked(r, cmd, esauth.Read, secret+"-misspelt")
		require.Empty(t, r.failures)
		if fails {
			containtest.AssertBlockedExisting(r, cmd, esauth.Read, secret+"-misspelt")
			containtest.AssertNoneBlocked(r, cmd)
		}
		if r.finish(); !fails {
			assert.Empty(t, r.logs)
			continue
		}
		assert.Contains(t, r.failures[0], "there was no such file")
		for _, text := range []string{r.failures[1], r.logs[0]} {
			assert.Equal(
				t,
				1,
				strings.Count(text, fmt.Sprintf(`read %q: needs "fs:ro:%s" in Grant`, secret, secret)),
				text,
			)
		}
	}
}

func TestCoverageDirectoryIsPassedAndGranted(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GOCOVERDIR", dir)
	cmd := containtest.Command(t, grant.Grant{}, "sh", "-c", `: >"$GOCOVERDIR/counters"`)
	cmd.Env = []string{"OWN=1"}
	require.NoError(t, cmd.Run())
	assert.FileExists(t, dir+"/counters")
}

func TestPTY(t *testing.T) {
	cmd := containtest.Command(
		t,
		grant.MustParse("exec:full"),
		"sh",
		"-c",
		`stty size; printf 'name? ' >/dev/tty; read name; echo "hello $name"; read more`,
	)
	terminal := containtest.PTY(t, cmd)
	require.NoError(t, cmd.Start())
	terminal.Await("24 80\r\nname? ")
	fmt.Fprint(terminal, "you\r")
	terminal.Await("hello you")
	fmt.Fprint(terminal, "\x03")
	assert.EqualError(t, cmd.Wait(), "signal: interrupt")
}

func TestNoneBlockedHoldsInsideASessionToo(t *testing.T) {
	const variable = "CONTAINTEST_HIDDEN_FILE"
	if hidden := os.Getenv(variable); hidden != "" {
		quiet := containtest.Command(t, grant.Grant{}, "/bin/sh", "-c", ":")
		require.NoError(t, quiet.Run())
		containtest.AssertNoneBlocked(t, quiet)
		prying := containtest.Command(t, grant.Grant{}, "/bin/sh", "-c", `test -e "$0"`, hidden)
		require.Error(t, prying.Run())
		assert.Contains(t, failureOf(func(tb testing.TB) { containtest.AssertNoneBlocked(tb, prying) }), hidden)
		return
	}
	self, err := os.Executable()
	require.NoError(t, err)
	outer := containtest.Command(t, grant.MustParse("exec:full"), self, "-test.v", "-test.run=^"+t.Name()+"$")
	outer.Env = append(outer.Env, variable+"="+t.TempDir())
	output, err := outer.CombinedOutput()
	assert.NoError(t, err)
	assert.Contains(t, string(output), "--- PASS: "+t.Name())
}
