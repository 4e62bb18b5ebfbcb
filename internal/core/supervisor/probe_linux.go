package supervisor

import (
	"errors"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
)

// Probe finds out what this machine can enforce, as far as can be told without starting a process.
func Probe() plan.Host {
	claimed, err := landlock.Claimed()
	h := plan.Host{
		OS: runtime.GOOS, Landlock: claimed.Tried(), ClaimedLandlock: claimed, NoLandlock: whyNoLandlock(err),
		NoLabels: !spawn.CanLabel(), NoDescriptorCopies: !procfs.CanCopyDescriptors(),
	}
	h.NoAuthorizer, h.AuthorizerFix = whyNoAuthorizer()
	return h
}

func whyNoLandlock(err error) plan.Gap {
	switch {
	case err == nil:
	case isGVisor():
		const fix = "run contain on a Linux kernel: with runc, or in a virtual machine"
		return plan.Gap{Problem: "this is gVisor, which has no Landlock", Fix: fix}
	case errors.Is(err, unix.EOPNOTSUPP):
		return plan.Gap{Problem: "Landlock is switched off", Fix: "add landlock to the lsm= boot parameter"}
	case !errors.Is(err, unix.ENOSYS):
		const fix = "allow them in the container's seccomp profile"
		return plan.Gap{Problem: "a filter refuses Landlock's calls (" + err.Error() + ")", Fix: fix}
	}
	return plan.Gap{}
}

// isGVisor recognises the kernel version that gVisor reports. The result only chooses the words of an error.
func isGVisor() bool {
	var name unix.Utsname
	return unix.Uname(&name) == nil && (strings.Contains(unix.ByteSliceToString(name.Release[:]), "gvisor") ||
		unix.ByteSliceToString(name.Version[:]) == "#1 SMP Sun Jan 10 15:06:54 PST 2016")
}

func whyNoAuthorizer() (problem, fix string) {
	if err := procfs.Check(); err != nil {
		return err.Error(), "mount /proc"
	}
	// With no program, a kernel that knows these flags says EFAULT.
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, spawn.ListenerFlags, 0)
	if errno == unix.EINVAL {
		const flag = "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV"
		return "this kernel lacks " + flag + ", as those of RHEL 9 do", "use Linux 5.19 or later"
	}
	text, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // absent without Yama
	scope := strings.TrimSpace(string(text))
	capabilities, _ := procfs.Capabilities(0)
	if scope == "3" || scope == "2" && capabilities[0].Effective&(1<<unix.CAP_SYS_PTRACE) == 0 {
		const name = "kernel.yama.ptrace_scope"
		return name + " is " + scope + ", so it cannot read the command's memory", "set " + name + " to 1 or 0"
	}
	if _, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0); err != nil {
		return "process_vm_readv is refused (" + err.Error() + ")", "allow it in the container's seccomp profile"
	}
	return "", ""
}

// processLimit is the most processes and threads that this user, or this container, may have.
func processLimit() uint64 {
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(unix.RLIMIT_NPROC, &limit)
	text, _ := os.ReadFile("/sys/fs/cgroup/pids.max") // it is there only in a container
	if tasks, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
		return min(limit.Cur, tasks)
	}
	return limit.Cur
}
