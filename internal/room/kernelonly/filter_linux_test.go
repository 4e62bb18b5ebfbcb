package kernelonly

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/test/jobtest"
)

// confine returns how a command with these specs would be started.
func confine(t *testing.T, rooms []job.Settings, specs ...string) (*spawn.Command, trap.Table, error) {
	j, err := jobtest.Prepare(t, jobtest.Grant(jobtest.Request(t, plan.KernelOnly, rooms...), specs...), nil)
	require.NoError(t, err)
	hooks := seccomp.HooksOf(j.Session)
	source, command := seccomp.New(seccomp.Config{Plan: j.Plan, Hooks: *hooks}), new(spawn.Command)
	_, err = source.Add(j.Session, "")
	require.NoError(t, err)
	for _, adjust := range hooks.Launch {
		require.NoError(t, adjust(command))
	}
	return command, source.Server().Table, source.Confine(command)
}

func TestCoreRefusesToStartWithoutTheRoom(t *testing.T) {
	_, _, err := confine(t, nil)
	assert.ErrorContains(t, err, "no authorizer")
}

func TestOnlyTheLaunchCanExec(t *testing.T) {
	command, table, err := confine(t, []job.Settings{new(Settings)})
	require.NoError(t, err)
	execve := table[unix.SYS_EXECVE].Rule
	assert.Equal(t, filter.Allow, execve.Decide([6]uint64{3: command.Cookie}))
	assert.Equal(t, denied, execve.Decide([6]uint64{}))
	assert.Equal(t, denied, execve.Decide([6]uint64{3: command.Cookie ^ 1<<32}))
	assert.Equal(t, denied, table[unix.SYS_EXECVEAT].Rule.Decide([6]uint64{}))
	assert.Equal(t, denied, table[unix.SYS_CONNECT].Rule.Decide([6]uint64{}))
	assert.Equal(t, filter.Fail(unix.EPERM), table[unix.SYS_FCHOWN].Rule.Decide([6]uint64{}))
}

func TestWholeFacetsAreLeftToTheKernel(t *testing.T) {
	_, table, err := confine(t, []job.Settings{new(Settings)}, "exec:full", "net:connect:*")
	require.NoError(t, err)
	for _, number := range []int{unix.SYS_EXECVE, unix.SYS_EXECVEAT, unix.SYS_CONNECT, unix.SYS_OPENAT} {
		assert.Equal(t, filter.Allow, table[number].Rule.Decide([6]uint64{}), table[number].Name)
	}
	assert.Equal(t, denied, table[unix.SYS_SOCKET].Rule.Decide([6]uint64{unix.AF_UNIX, unix.SOCK_STREAM}))
}
