package supervisor

import (
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/procfs"
)

// Probe finds out what this machine can enforce, as far as can be told without
// starting a process.
func Probe() plan.Host {
	return plan.Host{OS: runtime.GOOS, Landlock: landlock.Probe(), NoAuthorizer: whyNoAuthorizer(), NoDescriptorCopies: !procfs.CanCopyDescriptors()}
}

func whyNoAuthorizer() string {
	if err := procfs.Check(); err != nil {
		return err.Error()
	}
	text, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // absent without Yama
	held, _ := procfs.Capabilities(0)
	if scope := strings.TrimSpace(string(text)); scope == "3" || scope == "2" && held[0].Effective&(1<<unix.CAP_SYS_PTRACE) == 0 {
		return "kernel.yama.ptrace_scope is " + scope + ", so it cannot read the command's memory"
	}
	if _, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0); err != nil {
		return "process_vm_readv is refused (" + err.Error() + ")"
	}
	return ""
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
