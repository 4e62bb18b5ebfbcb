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

func TestGuestCgroupIsMadeBesideOneThatIsShared(t *testing.T) {
	f := newSerialFixture(t)
	group := f.delegate()
	f.write(group+"/cgroup.subtree_control", "+memory")
	shell := f.mkdir(group + "/shell")
	defer os.Remove(shell)
	limited := f.within(shell)
	assert.Contains(t, limited("--memory=200M").probe("read", "/proc/self/cgroup").stdout, filepath.Base(group)+"/contain-")
	assert.Contains(t, limited("--memory=200M", "--cpus=1").probe("getpid").stderr, "lacks that controller: cpus can")

	// It must not be a way out of that one's limit.
	f.write(shell+"/memory.max", "1G")
	assert.Contains(t, limited("--memory=200M").probe("getpid").stderr, "no control group can be had")
}

// A script stands in for systemd, which the machine lacks.
func TestGuestCgroupIsAskedOfSystemd(t *testing.T) {
	f := newSerialFixture(t)
	group := f.delegate()
	f.write(group+"/cgroup.subtree_control", "+memory")
	shell := f.mkdir(group + "/shell")
	f.mkdir("/run/systemd/system")
	f.writeProgram("/usr/bin/busctl", fmt.Sprintf("#!/bin/sh\necho \"$*\" >%s/call; mkdir %s/$8 && echo ${14} >%[2]s/$8/cgroup.procs", f.root, group))
	defer func() {
		scopes, _ := filepath.Glob(group + "/*.scope")
		for _, path := range append(scopes, shell, "/run/systemd/system", "/usr/bin/busctl") {
			assert.NoError(t, os.Remove(path))
		}
	}()
	asRoot := func(flags ...string) runner {
		return f.within(shell)(flags...).with(func(cmd *exec.Cmd) { cmd.SysProcAttr.Credential = nil })
	}
	asRoot().probe("getpid").succeeds()
	assert.NoFileExists(t, f.root+"/call", "systemd was asked with no limit given")
	assert.Regexp(t, `\.scope/contain-\w+\.\w+\n`, asRoot("--memory=200M").probe("read", "/proc/self/cgroup").stdout)
	assert.Regexp(t, `^--system call .* StartTransientUnit \S+ contain-\w+.scope fail 4 PIDs au 1 \d+ Delegate b true .* OOMPolicy s continue 0\n`, f.read(f.root+"/call"))

	f.writeProgram("/usr/bin/busctl", "#!/bin/sh\necho Access denied; exit 1")
	assert.Contains(t, asRoot("--memory=200M").probe("getpid").succeeds().stderr, "by sampling every 20ms, since systemd gave no scope (Access denied)")
}
