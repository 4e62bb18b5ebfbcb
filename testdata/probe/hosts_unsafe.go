//go:build linux

package main

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
)

// These steps restrict the probe, and so whatever it goes on to exec.
func init() {
	register("become ID", become)
	register("imitate HOST", imitate)
	register("drop-capabilities", func([]string) (any, error) { return nil, keepCapabilities(0) })
}

func become(a []string) (any, error) {
	id := number(a[0])
	return nil, errors.Join(syscall.Setgroups(nil), syscall.Setgid(id), syscall.Setuid(id))
}

func imitate(a []string) (any, error) {
	switch a[0] {
	case "no-userns":
		return nil, install(refusingNamespaces(unix.CLONE_NEWUSER, 1024), 0)
	case "docker":
		if err := install(dockerRules(), 0); err != nil {
			return nil, err
		}
		return nil, keepCapabilities(dockerCapabilities)
	case "rhel9":
		rules := make([]filter.Rule, 1024)
		rules[unix.SYS_SECCOMP] = filter.Rule{
			filter.When(filter.Fail(unix.EINVAL), filter.HasAny(1, unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)),
		}
		return nil, install(rules, 0)
	case "finite-locks":
		return nil, errors.Join(unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: 1024, Max: 1024}),
			keepCapabilities(dockerCapabilities))
	case "listener":
		// As in WSL2's mirrored network mode. No call is sent to this one.
		return nil, install(make([]filter.Rule, 1024), unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	return nil, fmt.Errorf("no host is called %q", a[0])
}

var notPermitted = filter.Fail(unix.EPERM)

func refusingNamespaces(kinds uint32, calls int) []filter.Rule {
	rules := make([]filter.Rule, calls)
	rules[unix.SYS_CLONE] = filter.Rule{filter.When(notPermitted, filter.HasAny(0, kinds))}
	rules[unix.SYS_UNSHARE] = rules[unix.SYS_CLONE]
	rules[unix.SYS_CLONE3] = filter.Always(filter.Fail(unix.ENOSYS)) // its flags are in memory
	return rules
}

const dockerCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
	1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_NET_BIND_SERVICE |
	1<<unix.CAP_NET_RAW | 1<<unix.CAP_SYS_CHROOT | 1<<unix.CAP_MKNOD | 1<<unix.CAP_AUDIT_WRITE | 1<<unix.CAP_SETFCAP

// dockerRules refuse what Docker's default profile does, obsolete calls aside. Where its versions differ they take
// the stricter: io_uring is refused, and calls newer than Linux 6.1 are missing.
func dockerRules() []filter.Rule {
	rules := refusingNamespaces(unix.CLONE_NEWNS|unix.CLONE_NEWCGROUP|unix.CLONE_NEWUTS|unix.CLONE_NEWIPC|
		unix.CLONE_NEWUSER|unix.CLONE_NEWPID|unix.CLONE_NEWNET, unix.SYS_SET_MEMPOLICY_HOME_NODE+1)
	for _, call := range []int{
		unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_SETHOSTNAME, unix.SYS_SETDOMAINNAME,
		unix.SYS_KCMP, unix.SYS_PIDFD_GETFD, unix.SYS_PROCESS_MADVISE,
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_MOUNT_SETATTR, unix.SYS_MOVE_MOUNT,
		unix.SYS_OPEN_TREE,
		unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD,
		unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_FANOTIFY_INIT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT,
		unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_KEYCTL,
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG, unix.SYS_VHANGUP,
		unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
		unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE,
		unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD, unix.SYS_REBOOT, unix.SYS_SETTIMEOFDAY, unix.SYS_CLOCK_SETTIME,
		unix.SYS_MBIND, unix.SYS_GET_MEMPOLICY, unix.SYS_SET_MEMPOLICY, unix.SYS_SET_MEMPOLICY_HOME_NODE,
		unix.SYS_MOVE_PAGES, unix.SYS_MIGRATE_PAGES,
	} {
		rules[call] = filter.Always(notPermitted)
	}
	rules[unix.SYS_SOCKET] = filter.Rule{filter.When(notPermitted, filter.Is(0, unix.AF_VSOCK))}
	const linux32, uname26, query = 0x8, 0x20000, ^uint32(0)
	rules[unix.SYS_PERSONALITY] = filter.Rule{
		filter.When(notPermitted, filter.HasAny(0, ^uint32(linux32|uname26)), filter.Not(filter.Is(0, query))),
	}
	return rules
}

// install sets no_new_privs only if it must, since a container runtime does not.
func install(rules []filter.Rule, flags uintptr) error {
	arch := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	filter := filter.Compile(arch, rules)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags,
		uintptr(unsafe.Pointer(&program)))
	if errno == unix.EACCES && unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == nil {
		listener, _, errno = unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags,
			uintptr(unsafe.Pointer(&program)))
	}
	if errno != 0 {
		return errno
	}
	if flags&unix.SECCOMP_FILTER_FLAG_NEW_LISTENER == 0 {
		return nil
	}
	// A listener counts only while it is open, so it has to outlast the exec.
	_, err := unix.FcntlInt(listener, unix.F_SETFD, 0)
	return err
}

func keepCapabilities(kept uint32) error {
	header, held := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &held[0]); err != nil {
		return err
	}
	// Root would get its bounding set back at exec.
	for capability := uintptr(0); capability < 64 && held[0].Effective&(1<<unix.CAP_SETPCAP) != 0; capability++ {
		if kept>>capability&1 == 0 {
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil && err != unix.EINVAL {
				return err
			}
		}
	}
	held = [2]unix.CapUserData{{Effective: held[0].Effective & kept, Permitted: held[0].Permitted & kept}}
	return unix.Capset(&header, &held[0])
}
