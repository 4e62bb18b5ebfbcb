package seccomp

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/landlock"
)

// KernelOnly is what a filter with no supervisor behind it leaves open.
type KernelOnly struct {
	ABI landlock.ABI
	// Cookie, if not zero, is the fourth argument without which execve fails. Only
	// the launcher knows it, so the command starts and can start nothing.
	Cookie uint64
	// Connect and Listen open the network to every host and port.
	Connect, Listen bool
}

// leftToKernel are the trapped calls that Landlock holds, or that the plan names
// as held by nobody. Every other trapped call fails.
const leftToKernel = `open openat creat chdir truncate execve execveat
	stat lstat newfstatat statx statfs access faccessat faccessat2 readlink readlinkat
	getxattr lgetxattr listxattr llistxattr inotify_add_watch
	mkdir mkdirat mknod mknodat symlink symlinkat unlink unlinkat rmdir rename renameat renameat2 link linkat
	chmod fchmod fchmodat fchmodat2 utime utimes futimesat utimensat
	kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo fcntl pidfd_open ptrace process_vm_writev rt_sigaction`

// Filter returns the usual filter, with each notification decided beforehand.
func (k KernelOnly) Filter() []unix.SockFilter {
	open := strings.Fields(leftToKernel)
	t := newTable(Config{ABI: k.ABI}, false)
	rules := make([]filter.Rule, len(t))
	for number, e := range t {
		instead := filter.Fail(unix.EPERM)
		if slices.Contains(open, e.name) {
			instead = filter.Allow
		}
		rule := k.exceptions(e.name)
		for _, c := range e.rule {
			if c.Action == filter.Notify {
				c.Action = instead
			}
			rule = append(rule, c)
		}
		rules[number] = rule
	}
	return filter.Compile(auditArch, rules)
}

// exceptions come before a call's usual rule.
func (k KernelOnly) exceptions(call string) filter.Rule {
	denied := filter.Fail(unix.EACCES)
	allowIf := func(granted bool) filter.Rule {
		if granted {
			return filter.Always(filter.Allow)
		}
		return filter.Always(denied)
	}
	isOnline := k.Connect || k.Listen
	switch call {
	case "open":
		return k.unheldOpens(1)
	case "openat":
		return k.unheldOpens(2)
	case "openat2":
		return missing
	case "truncate":
		return allowIf(k.ABI >= landlock.Truncate)
	case "execve":
		if k.Cookie != 0 {
			return filter.Rule{filter.When(filter.Allow, filter.Is(3, uint32(k.Cookie)), filter.Upper(filter.Is(3, uint32(k.Cookie>>32)))), filter.When(denied)}
		}
	case "execveat":
		return allowIf(k.Cookie == 0)
	case "chmod", "fchmod":
		return filter.Rule{filter.When(denied, filter.HasAny(1, unix.S_ISUID|unix.S_ISGID))}
	case "fchmodat", "fchmodat2":
		return filter.Rule{filter.When(denied, filter.HasAny(2, unix.S_ISUID|unix.S_ISGID))}
	case "kill":
		return filter.Rule{filter.When(filter.Fail(unix.EPERM), filter.Is(0, ^uint32(0)))}
	case "setpriority":
		return filter.Rule{filter.When(filter.Allow, filter.Is(0, unix.PRIO_PROCESS), filter.Is(1, 0))}
	case "prlimit64":
		// Reading shows no more than /proc does, and is how a nested contain finds that it is in a session.
		return filter.Rule{filter.When(filter.Allow, filter.Is(2, 0), filter.Upper(filter.Is(2, 0)))}
	case "ioprio_set":
		const oneProcess = 1
		return filter.Rule{filter.When(filter.Allow, filter.Is(0, oneProcess), filter.Is(1, 0))}
	case "socket":
		// With connect allowed, a Unix socket could reach any path.
		rule := filter.Rule{filter.When(denied, filter.Is(0, unix.AF_UNIX))}
		for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
			if !isOnline {
				rule = append(rule, filter.When(denied, filter.Is(0, family)))
			} else {
				rule = append(rule, filter.When(allowIf(k.Connect)[0].Action, filter.Is(0, family), ofType(unix.SOCK_DGRAM)))
			}
		}
		return rule
	case "connect":
		return allowIf(k.Connect)
	case "setsockopt":
		if k.Connect {
			return filter.Always(filter.Allow)
		}
	case "bind":
		return allowIf(true) // netlink needs it, and without listen a TCP port accepts nothing
	case "listen":
		return allowIf(k.Listen)
	}
	return nil
}

// unheldOpens refuses the opens that the supervisor would have made itself.
func (k KernelOnly) unheldOpens(flagsArg int) filter.Rule {
	denied := filter.Fail(unix.EACCES)
	rule := filter.Rule{filter.When(denied, filter.Masked(flagsArg, unix.O_ACCMODE, unix.O_ACCMODE))}
	if k.ABI < landlock.Truncate {
		rule = append(rule, filter.When(denied, filter.Masked(flagsArg, unix.O_ACCMODE|unix.O_TRUNC, unix.O_TRUNC)))
	}
	return rule
}
