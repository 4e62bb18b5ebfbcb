package kernel

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// A run on an imitated host proves something only if the imitation is in force.
func TestImitatedHostsRefuseWhatTheRealOnesDo(t *testing.T) {
	f := NewFixture(t)
	// The kernel would answer each with another error.
	newUser := Call(unix.SYS_UNSHARE, unix.CLONE_NEWUSER)
	newUserByClone := Call(unix.SYS_CLONE, unix.CLONE_NEWUSER|unix.CLONE_FS)
	// A sysctl can refuse them too, which leaves no control.
	f.Need(ImitatedHost != "" || f.Outside().Probe(newUser...).Answer() != "EPERM", "user namespaces")
	for host, refused := range map[string][][]any{
		"no-userns": {newUser, newUserByClone},
		"docker": {
			newUser, newUserByClone, Call(unix.SYS_PIDFD_GETFD, -1, 0, 0), Call(unix.SYS_KCMP, -1, -1, 0, 0, 0),
		},
	} {
		imitation := f.Outside()
		if host != ImitatedHost {
			imitation = imitation.OnHost(host)
		}
		for _, args := range refused {
			imitation.Probe(args...).Answers("EPERM")
			if ImitatedHost == "" {
				assert.NotEqual(t, "EPERM", f.Outside().Probe(args...).Answer(), "the control of %v", args)
			}
		}
		imitation.Probe(Call(unix.SYS_CLONE3, 0, 0)...).Answers("ENOSYS")
		if host == "docker" {
			held, err := strconv.ParseUint(imitation.Probe("capabilities").Value(), 10, 64)
			require.NoError(t, err)
			assert.Zero(t, held&(1<<unix.CAP_SYS_ADMIN|1<<unix.CAP_SYS_PTRACE|1<<unix.CAP_DAC_READ_SEARCH))
		}
	}
}

func TestAnotherListenerLeavesOnlyTheKernel(t *testing.T) {
	checkOnlyTheKernelIsLeft(NewFixture(t), "another seccomp listener",
		func(r Runner) Runner { return r.OnHost("listener") })
}

func TestKernelWithoutKillableWaitsLeavesOnlyTheKernel(t *testing.T) {
	checkOnlyTheKernelIsLeft(NewFixture(t), "WAIT_KILLABLE_RECV", func(r Runner) Runner { return r.OnHost("rhel9") })
}

func TestHostThatContainsNothingIsToldWhy(t *testing.T) {
	f := NewFixture(t)
	without := func(errno unix.Errno) []any { return []any{"disable", unix.SYS_LANDLOCK_CREATE_RULESET, int(errno)} }
	for cause, host := range map[string][]any{
		"RLIMIT_LOCKS is finite": {"imitate", "finite-locks"},
		"has no Landlock":        without(unix.ENOSYS),
		"switched off":           without(unix.EOPNOTSUPP),
		"a filter refuses":       without(unix.EPERM),
	} {
		assert.Contains(t, f.Outside().Probe(Steps(host,
			[]any{"exec", ContainPath, RW("."), "--", ProbePath, "create", "ran", "text"})...).Exits(125).Stderr, cause)
		assert.NoFileExists(t, f.Path("ran"))
		_, gaps, _ := strings.Cut(f.Outside().Probe(Steps(host, []any{"exec", ContainPath, "doctor"})...).
			Exits(1).Stdout, "gap:")
		assert.Contains(t, gaps, cause)
		assert.NotContains(t, gaps, "yama")
	}
}

// .ci/guest runs this at each level of Yama.
func TestYamaDecidesWhetherTheAuthorizerRuns(t *testing.T) {
	f := NewFixture(t)
	setting, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // absent without Yama
	scope := strings.TrimSpace(string(setting))
	held, err := strconv.ParseUint(f.Outside().Probe("capabilities").Value(), 10, 64)
	require.NoError(t, err)
	if scope == "3" || scope == "2" && held&(1<<unix.CAP_SYS_PTRACE) == 0 {
		checkOnlyTheKernelIsLeft(f, "kernel.yama.ptrace_scope is "+scope, func(r Runner) Runner { return r })
		return
	}
	f.Contain().Probe("read", f.Secret).Answers("ENOENT").Blocked("read", f.Secret)
	f.Contain().Probe("create", "file", "text", "then", "chmod", "file", 0o600, "then", "stat", "file").
		Answers("ok 100600")
	f.Subcommand("doctor").Succeeds()
}

func checkOnlyTheKernelIsLeft(f *Fixture, cause string, onHost func(Runner) Runner) {
	t := f.T
	for _, flags := range [][]string{nil, {"--fast"}, {"--quiet"}} {
		r := onHost(f.Contain(flags...).Unaudited()).Probe("create", "ran", "text").Exits(125)
		assert.Contains(t, r.Stderr, cause)
		assert.Contains(t, r.Stderr, KernelOnly)
		assert.NoFileExists(t, f.Path("ran"))
	}
	onHost(f.Contain(KernelOnly)).Probe("read", f.Secret).Answers("EACCES")
	onHost(f.Contain(KernelOnly, RO(f.Secret))).Probe("read", f.Secret).Answers("ok " + SecretText)

	text := onHost(f.Outside()).Run(ContainPath, "doctor").Exits(1).Stdout
	assert.Contains(t, text, cause)
	assert.Contains(t, text, "In kernel-only mode")
	var diagnosis struct {
		Mode string
		Gaps []struct{ Problem, Fix string }
	}
	r := onHost(f.Outside()).Run(ContainPath, "doctor", "--json").Exits(1)
	require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(r.Stdout, "ok\n")), &diagnosis), "%v", r)
	assert.Equal(t, "kernel-only", diagnosis.Mode)
	require.NotEmpty(t, diagnosis.Gaps)
	assert.Contains(t, diagnosis.Gaps[0].Problem, cause)
	assert.Contains(t, diagnosis.Gaps[0].Fix, KernelOnly)
}
