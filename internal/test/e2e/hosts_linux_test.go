package e2e

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// imitatedHost is the host that .ci/hosts has the probe imitate around the tests, or that the real one resembles, if any.
var imitatedHost = cmp.Or(os.Getenv("CONTAIN_TEST_HOST"), resembledHost())

// resembledHost tells a container by its filter. CI does not guess, since a restricted host proves less.
func resembledHost() string {
	mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	switch {
	case mode != unix.SECCOMP_MODE_FILTER || os.Getenv("CI") != "":
		return ""
	case unix.Unshare(0) == unix.EPERM:
		return "docker"
	case unix.Unshare(unix.CLONE_NEWUSER) == unix.EPERM: // the kernel says EINVAL to a process with threads
		return "no-userns"
	}
	return ""
}

// refusedByHost checks that contain claims none of a refusal that the host's own filter made first.
func (r result) refusedByHost() {
	r.t.Helper()
	assert.NotZero(r.t, r.status, "%v", r)
	assert.Empty(r.t, r.decisions("unknown", ""), "%v", r)
}

// on starts the process, be it contain or not, on a host that the probe imitates.
func (r runner) on(host string) runner {
	return r.with(func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = probePath, append([]string{probePath, "imitate", host, "then", "exec"}, cmd.Args...)
	})
}

// A run on an imitated host proves something only if the imitation is in force.
func TestImitatedHostsRefuseWhatTheRealOnesDo(t *testing.T) {
	f := newFixture(t)
	// The kernel would answer each with another error.
	newUser, newUserByClone := call(unix.SYS_UNSHARE, unix.CLONE_NEWUSER), call(unix.SYS_CLONE, unix.CLONE_NEWUSER|unix.CLONE_FS)
	// A sysctl can refuse them too, which leaves no control.
	f.need(imitatedHost != "" || f.outside().probe(newUser...).answer() != "EPERM", "user namespaces")
	for host, refused := range map[string][][]any{
		"no-userns": {newUser, newUserByClone},
		"docker":    {newUser, newUserByClone, call(unix.SYS_PIDFD_GETFD, -1, 0, 0), call(unix.SYS_KCMP, -1, -1, 0, 0, 0)},
	} {
		imitation := f.outside()
		if host != imitatedHost {
			imitation = imitation.on(host)
		}
		for _, args := range refused {
			imitation.probe(args...).answers("EPERM")
			if imitatedHost == "" {
				assert.NotEqual(t, "EPERM", f.outside().probe(args...).answer(), "the control of %v", args)
			}
		}
		imitation.probe(call(unix.SYS_CLONE3, 0, 0)...).answers("ENOSYS")
		if host == "docker" {
			held, err := strconv.ParseUint(imitation.probe("capabilities").value(), 10, 64)
			require.NoError(t, err)
			assert.Zero(t, held&(1<<unix.CAP_SYS_ADMIN|1<<unix.CAP_SYS_PTRACE|1<<unix.CAP_DAC_READ_SEARCH))
		}
	}
}

func TestAnotherListenerLeavesOnlyTheKernel(t *testing.T) {
	newFixture(t).checkOnlyTheKernelIsLeft("another seccomp listener", func(r runner) runner { return r.on("listener") })
}

func TestKernelWithoutKillableWaitsLeavesOnlyTheKernel(t *testing.T) {
	newFixture(t).checkOnlyTheKernelIsLeft("WAIT_KILLABLE_RECV", func(r runner) runner { return r.on("rhel9") })
}

func TestHostThatContainsNothingIsToldWhy(t *testing.T) {
	f := newFixture(t)
	without := func(errno unix.Errno) []any { return []any{"disable", unix.SYS_LANDLOCK_CREATE_RULESET, int(errno)} }
	for cause, host := range map[string][]any{
		"RLIMIT_LOCKS is finite": {"imitate", "finite-locks"},
		"has no Landlock":        without(unix.ENOSYS),
		"switched off":           without(unix.EOPNOTSUPP),
		"a filter refuses":       without(unix.EPERM),
	} {
		assert.Contains(t, f.outside().probe(steps(host, []any{"exec", containPath, rw("."), "--", probePath, "create", "ran", "text"})...).exits(125).stderr, cause)
		assert.NoFileExists(t, f.path("ran"))
		_, gaps, _ := strings.Cut(f.outside().probe(steps(host, []any{"exec", containPath, "doctor"})...).exits(1).stdout, "gap:")
		assert.Contains(t, gaps, cause)
		assert.NotContains(t, gaps, "yama")
	}
}

// .ci/guest runs this at each level of Yama.
func TestYamaDecidesWhetherTheAuthorizerRuns(t *testing.T) {
	f := newFixture(t)
	setting, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // absent without Yama
	scope := strings.TrimSpace(string(setting))
	held, err := strconv.ParseUint(f.outside().probe("capabilities").value(), 10, 64)
	require.NoError(t, err)
	if scope == "3" || scope == "2" && held&(1<<unix.CAP_SYS_PTRACE) == 0 {
		f.checkOnlyTheKernelIsLeft("kernel.yama.ptrace_scope is "+scope, func(r runner) runner { return r })
		return
	}
	f.contain().probe("read", f.secret).answers("ENOENT").blocked("read", f.secret)
	f.contain().probe("create", "file", "text", "then", "chmod", "file", 0o600, "then", "stat", "file").answers("ok 100600")
	f.subcommand("doctor").succeeds()
}

func (f *fixture) checkOnlyTheKernelIsLeft(cause string, onHost func(runner) runner) {
	t := f.t
	for _, flags := range [][]string{nil, {"--fast"}, {"--quiet"}} {
		r := onHost(f.contain(flags...).unaudited()).probe("create", "ran", "text").exits(125)
		assert.Contains(t, r.stderr, cause)
		assert.Contains(t, r.stderr, kernelOnly)
		assert.NoFileExists(t, f.path("ran"))
	}
	onHost(f.contain(kernelOnly)).probe("read", f.secret).answers("EACCES")
	onHost(f.contain(kernelOnly, ro(f.secret))).probe("read", f.secret).answers("ok " + secretText)

	text := onHost(f.outside()).run(containPath, "doctor").exits(1).stdout
	assert.Contains(t, text, cause)
	assert.Contains(t, text, "In kernel-only mode")
	var diagnosis struct {
		Mode string
		Gaps []struct{ Problem, Fix string }
	}
	r := onHost(f.outside()).run(containPath, "doctor", "--json").exits(1)
	require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(r.stdout, "ok\n")), &diagnosis), "%v", r)
	assert.Equal(t, "kernel-only", diagnosis.Mode)
	require.NotEmpty(t, diagnosis.Gaps)
	assert.Contains(t, diagnosis.Gaps[0].Problem, cause)
	assert.Contains(t, diagnosis.Gaps[0].Fix, kernelOnly)
}
