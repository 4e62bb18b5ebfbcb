//go:build guest

package e2e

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
)

// These run first in an emulated machine, as root, once .ci/guest has mounted version 2. Each works in a group that it makes.

const nobody = 65534

// delegate makes a group that belongs to an unprivileged user, as a service manager would.
func (f *fixture) delegate() string {
	dir, err := os.MkdirTemp("/sys/fs/cgroup", "test")
	require.NoError(f.t, err)
	f.handOver(dir)
	f.handOver(f.root)
	f.t.Cleanup(func() { f.eventually("no group is left beneath it", func() bool { return os.Remove(dir) == nil }) })
	return dir
}

func (f *fixture) handOver(tree string) {
	require.NoError(f.t, filepath.WalkDir(tree, func(path string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, os.Lchown(path, nobody, nobody))
	}))
}

// within starts contain as that user, in a group.
func (f *fixture) within(group string) func(...string) runner {
	fd, err := unix.Open(group, unix.O_PATH|unix.O_CLOEXEC, 0)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { unix.Close(fd) })
	return func(flags ...string) runner {
		return f.limited(flags...).unaudited().with(func(cmd *exec.Cmd) {
			cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD, cmd.SysProcAttr.Credential = true, fd, &syscall.Credential{Uid: nobody, Gid: nobody}
		})
	}
}

func TestGuestCgroupHoldsEachLimit(t *testing.T) {
	f := newSerialFixture(t)
	group := f.delegate()
	limited := f.within(group)
	checkMemoryLimit(t, limited)
	checkProcessLimit(t, limited)
	checkProcessorLimit(t, limited)

	all := limited("--memory=200M", "--processes=40", "--cpus=1.5")
	assert.Equal(t, 3, strings.Count(all.dryRun("true"), "held by the kernel"))
	p := all.start("sh", "-c", `read line </proc/self/cgroup; cd /sys/fs/cgroup${line#0::}; cat memory.max pids.max cpu.max; echo max >memory.max; echo ready; read line`).await("ready")
	assert.Regexp(t, "-supervisor\n", f.read(fmt.Sprintf("/proc/%d/cgroup", p.pid())))
	r := p.wait().prints("209715200\n40\n150000 100000\nready\n")
	assert.NotContains(t, r.stderr, "sampling")
	assert.Contains(t, r.stderr, "memory.max: Permission denied")

	assert.Contains(t, limited("--memory=200M", rw(group)).probe("getpid").stderr, "since the command could change its own control group")
	limited().probe("read", "/proc/self/cgroup").prints("ok 0::/" + filepath.Base(group) + "\n")
}

func TestGuestCgroupIsNeverOutsideTheCallersOwn(t *testing.T) {
	f := newSerialFixture(t)
	slice := f.delegate()
	f.write(slice+"/cgroup.subtree_control", "+memory +pids")
	unit := f.mkdir(slice + "/unit")
	defer os.Remove(unit)
	limited, name := f.within(unit), "0::/"+filepath.Base(slice)+"/unit"

	// There is room beside a unit that is not the user's, and a script stands in for a systemd that would give a scope.
	f.mkdir("/run/systemd/system")
	f.writeProgram("/usr/bin/busctl", "#!/bin/sh\n: >"+f.root+"/asked")
	defer os.Remove("/usr/bin/busctl")
	asRoot := limited("--processes=500").with(func(cmd *exec.Cmd) { cmd.SysProcAttr.Credential = nil })
	assert.Contains(t, asRoot.probe("read", "/proc/self/cgroup").prints("ok "+name+"\n").stderr, "no control group can be had")
	assert.NoFileExists(t, f.root+"/asked")
	require.NoError(t, os.Remove("/run/systemd/system"))
	assert.Contains(t, limited("--processes=500").probe("read", "/proc/self/cgroup").prints("ok "+name+"\n").stderr, "no control group can be had")

	f.handOver(unit)
	assert.Contains(t, limited("--processes=500").probe("read", "/proc/self/cgroup").stdout, name+"/contain-")
	assert.Contains(t, limited("--memory=200M", "--cpus=1").probe("getpid").stderr, "lacks that controller: cpus can")
}
