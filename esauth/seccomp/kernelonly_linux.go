package seccomp

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/sockets"
)

// leftToKernel are the trapped calls that Landlock holds, or that the plan names
// as held by nobody. Every other trapped call fails.
const leftToKernel = `open openat creat chdir truncate execve execveat
	stat lstat newfstatat statx statfs access faccessat faccessat2 readlink readlinkat
	getxattr lgetxattr listxattr llistxattr inotify_add_watch
	mkdir mkdirat mknod mknodat symlink symlinkat unlink unlinkat rmdir rename renameat renameat2 link linkat
	chmod fchmod fchmodat fchmodat2 utime utimes futimesat utimensat
	kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo fcntl pidfd_open ptrace process_vm_writev rt_sigaction`

// decideBeforehand changes the rule of each trapped call, for a filter with no supervisor behind it.
func (s *Source) decideBeforehand(rules []filter.Rule) {
	open := strings.Fields(leftToKernel)
	for number, e := range s.server.Table {
		instead := filter.Fail(unix.EPERM)
		if slices.Contains(open, e.Name) {
			instead = filter.Allow
		}
		rules[number] = s.exceptions(e.Name)
		for _, c := range e.Rule {
			if c.Action == filter.Notify {
				c.Action = instead
			}
			rules[number] = append(rules[number], c)
		}
	}
}

// exceptions come before a call's usual rule.
func (s *Source) exceptions(call string) filter.Rule {
	open, floor := s.server.Plan.Open, s.server.Plan.Floor
	denied := filter.Fail(unix.EACCES)
	allowIf := func(granted bool) filter.Rule {
		if granted {
			return filter.Always(filter.Allow)
		}
		return filter.Always(denied)
	}
	switch call {
	case "open":
		return unheldOpens(floor, 1)
	case "openat":
		return unheldOpens(floor, 2)
	case "truncate":
		return allowIf(floor.Truncation)
	case "execve":
		if s.cookie != 0 {
			return filter.Rule{filter.When(filter.Allow, filter.Is(3, uint32(s.cookie)), filter.Upper(filter.Is(3, uint32(s.cookie>>32)))), filter.When(denied)}
		}
	case "execveat":
		return allowIf(s.cookie == 0)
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
			if open.Connect || open.Listen {
				rule = append(rule, filter.When(allowIf(open.Connect)[0].Action, filter.Is(0, family), sockets.OfType(unix.SOCK_DGRAM)))
			} else {
				rule = append(rule, filter.When(denied, filter.Is(0, family)))
			}
		}
		return rule
	case "connect":
		return allowIf(open.Connect)
	case "setsockopt":
		if open.Connect {
			return filter.Always(filter.Allow)
		}
	case "bind":
		return allowIf(true) // netlink needs it, and without listen a TCP port accepts nothing
	case "listen":
		return allowIf(open.Listen)
	}
	return nil
}

// unheldOpens refuses the opens that the supervisor would have made itself.
func unheldOpens(floor landlock.Scope, flagsArg int) filter.Rule {
	denied := filter.Fail(unix.EACCES)
	rule := filter.Rule{filter.When(denied, filter.Masked(flagsArg, unix.O_ACCMODE, unix.O_ACCMODE))}
	if !floor.Truncation {
		rule = append(rule, filter.When(denied, filter.Masked(flagsArg, unix.O_ACCMODE|unix.O_TRUNC, unix.O_TRUNC)))
	}
	return rule
}
