package harness

import (
	"os"
	"os/exec"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// NewRootFixture is for a test that mounts filesystems or gives files to other users. Such a test has AsRoot in its
// name, so that the unprivileged runs leave it out.
func NewRootFixture(t *testing.T) *Fixture {
	t.Helper()
	f := NewFixture(t)
	f.NeedNamespaces()
	f.Need(os.Getuid() == 0, "root")
	f.Need(f.Outside().Mounting().Probe("getpid").Status == 0, "mount namespaces")
	return f
}

// Mount is the probe's step that mounts a filesystem.
func Mount(source, target, kind string, flags int) []any {
	return Call(unix.SYS_MOUNT, "str:"+source, "str:"+target, "str:"+kind, flags, 0)
}

// Mounting has the probe take some steps in a new mount namespace, and then starts the process in that namespace.
func (r Runner) Mounting(each ...[]any) Runner {
	return r.With(func(cmd *exec.Cmd) {
		prepare := Steps(Steps(Call(unix.SYS_UNSHARE, unix.CLONE_NEWNS),
			Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE)), each...)
		cmd.Path, cmd.Args = ProbePath,
			slices.Concat([]string{ProbePath}, ProbeWords(prepare), []string{"then", "exec"}, cmd.Args)
	})
}
