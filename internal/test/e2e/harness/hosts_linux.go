package harness

import (
	"cmp"
	"os"
	"os/exec"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

// ImitatedHost is "docker" or "no-userns" if .ci/hosts imitates such a host around the tests, or if the real host
// resembles one. Otherwise it is empty.
var ImitatedHost = cmp.Or(os.Getenv("CONTAIN_TEST_HOST"), resembledHost())

// resembledHost recognises a container by its seccomp filter. In CI it does not guess, since a restricted host proves
// less.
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

// RefusedByHost checks that the command failed and that contain logged no denial, because the host's own seccomp filter
// refused the call first.
func (r Result) RefusedByHost() {
	r.T.Helper()
	assert.NotZero(r.T, r.Status, "%v", r)
	assert.Empty(r.T, r.Decisions("unknown", ""), "%v", r)
}

// OnHost starts the process, contained or not, under the probe's imitation of a restricted host.
func (r Runner) OnHost(host string) Runner {
	return r.With(func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = ProbePath, append([]string{ProbePath, "imitate", host, "then", "exec"}, cmd.Args...)
	})
}
