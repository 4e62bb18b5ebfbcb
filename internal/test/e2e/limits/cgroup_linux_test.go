//go:build guest

package limits

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// These run first in an emulated machine, as root, once .ci/guest has mounted version 2. Each works in a group that it
// makes.

const nobody = 65534

// delegate makes a group that belongs to an unprivileged user, as a service manager would.
func delegate(f *Fixture) string {
	dir, err := os.MkdirTemp("/sys/fs/cgroup", "test")
	require.NoError(f.T, err)
	handOver(f, dir)
	handOver(f, f.Root)
	f.T.Cleanup(func() { f.Eventually("no group is left beneath it", func() bool { return os.Remove(dir) == nil }) })
	return dir
}

func handOver(f *Fixture, tree string) {
	require.NoError(f.T, filepath.WalkDir(tree, func(path string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, os.Lchown(path, nobody, nobody))
	}))
}

// within returns a function that makes runners which start contain in a control group, as the unprivileged user.
func within(f *Fixture, group string) func(...string) Runner {
	fd, err := unix.Open(group, unix.O_PATH|unix.O_CLOEXEC, 0)
	require.NoError(f.T, err)
	f.T.Cleanup(func() { unix.Close(fd) })
	return func(flags ...string) Runner {
		return limiter(f)(flags...).Unaudited().With(func(cmd *exec.Cmd) {
			cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, fd
			cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		})
	}
}

func TestGuestCgroupHoldsEachLimit(t *testing.T) {
	f := NewSerialFixture(t)
	group := delegate(f)
	limited := within(f, group)
	checkMemoryLimit(t, limited)
	checkProcessLimit(t, limited)
	checkProcessorLimit(t, limited)

	all := limited("--memory=200M", "--processes=40", "--cpus=1.5")
	assert.Equal(t, 3, strings.Count(all.DryRun("true"), "held by the kernel"))
	p := all.Start("sh", "-c", `read line </proc/self/cgroup; cd /sys/fs/cgroup${line#0::}; `+
		`cat memory.max pids.max cpu.max; echo max >memory.max; echo ready; read line`).Await("ready")
	assert.Regexp(t, "-supervisor\n", f.Read(fmt.Sprintf("/proc/%d/cgroup", p.PID())))
	r := p.Wait().Prints("209715200\n40\n150000 100000\nready\n")
	assert.NotContains(t, r.Stderr, "sampling")
	assert.Contains(t, r.Stderr, "memory.max: Permission denied")

	assert.Contains(t, limited("--memory=200M", RW(group)).Probe("getpid").Stderr,
		"since the command could change its own control group")
	limited().Probe("read", "/proc/self/cgroup").Prints("ok 0::/" + filepath.Base(group) + "\n")
}

func TestGuestCgroupIsNeverOutsideTheCallersOwn(t *testing.T) {
	f := NewSerialFixture(t)
	slice := delegate(f)
	f.Write(slice+"/cgroup.subtree_control", "+memory +pids")
	unit := f.Mkdir(slice + "/unit")
	defer os.Remove(unit)
	limited, name := within(f, unit), "0::/"+filepath.Base(slice)+"/unit"

	// There is room beside a unit that is not the user's, and a script stands in for a systemd that would give a scope.
	f.Mkdir("/run/systemd/system")
	f.WriteProgram("/usr/bin/busctl", "#!/bin/sh\n: >"+f.Root+"/asked")
	defer os.Remove("/usr/bin/busctl")
	asRoot := limited("--processes=500").With(func(cmd *exec.Cmd) { cmd.SysProcAttr.Credential = nil })
	assert.Contains(t, asRoot.Probe("read", "/proc/self/cgroup").Prints("ok "+name+"\n").Stderr,
		"no control group can be had")
	assert.NoFileExists(t, f.Root+"/asked")
	require.NoError(t, os.Remove("/run/systemd/system"))
	assert.Contains(t, limited("--processes=500").Probe("read", "/proc/self/cgroup").Prints("ok "+name+"\n").Stderr,
		"no control group can be had")

	handOver(f, unit)
	assert.Contains(t, limited("--processes=500").Probe("read", "/proc/self/cgroup").Stdout, name+"/contain-")
	assert.Contains(t, limited("--memory=200M", "--cpus=1").Probe("getpid").Stderr, "lacks that controller: cpus can")
}
