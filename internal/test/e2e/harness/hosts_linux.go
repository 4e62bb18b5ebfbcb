package harness

import (
	"cmp"
	"os"
	"os/exec"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

// ImitatedHost is the host that .ci/hosts has the probe imitate around the tests, or that the real one resembles, if
// any.
var ImitatedHost = cmp.Or(os.Getenv("CONTAIN_TEST_HOST"), resembledHost())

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

// RefusedByHost checks that contain claims none of a refusal that the host's own filter made first.
func (r Result) RefusedByHost() {
	r.T.Helper()
	assert.NotZero(r.T, r.Status, "%v", r)
	assert.Empty(r.T, r.Decisions("unknown", ""), "%v", r)
}

// OnHost starts the process, be it contain or not, on a host that the probe imitates.
func (r Runner) OnHost(host string) Runner {
	return r.With(func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = ProbePath, append([]string{ProbePath, "imitate", host, "then", "exec"}, cmd.Args...)
	})
}
