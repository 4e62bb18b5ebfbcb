package kernelonly

import (
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/sockets"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
)

// leftToKernel are the trapped calls that Landlock enforces, or that the plan names as enforced by nobody.
// Every other trapped call fails.
const leftToKernel = `open openat creat chdir truncate execve execveat
	stat lstat newfstatat statx statfs access faccessat faccessat2 readlink readlinkat
	getxattr lgetxattr listxattr llistxattr inotify_add_watch
	mkdir mkdirat mknod mknodat symlink symlinkat unlink unlinkat rmdir rename renameat renameat2 link linkat
	chmod fchmod fchmodat fchmodat2 utime utimes futimesat utimensat
	kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo fcntl pidfd_open ptrace process_vm_writev rt_sigaction`

var denied = filter.Fail(unix.EACCES)

// Ready has the filter decide every call, as the plan says.
func (r room) Ready() error {
	// Without exec:full, execve needs this fourth argument. Only the launch knows the value, so the command starts,
	// and can start nothing.
	var cookie uint64
	if !r.Plan.Open.Programs {
		cookie = rand.Uint64() | 1
	}
	hooks := seccomp.HooksOf(r.Session)
	hooks.Calls = append(hooks.Calls, func(s *seccomp.Source) { decideAll(s.Server().Table, r.Plan, cookie) })
	hooks.Launch = append(hooks.Launch, func(c *spawn.Command) error {
		c.Cookie = cookie
		return nil
	})
	return nil
}

func decideAll(table trap.Table, p *plan.Plan, cookie uint64) {
	allowed := strings.Fields(leftToKernel)
	for number, e := range table {
		instead := filter.Fail(unix.EPERM)
		if slices.Contains(allowed, e.Name) {
			instead = filter.Allow
		}
		rule := exceptions(e.Name, p, cookie)
		for _, c := range e.Rule {
			if c.Action == filter.Notify {
				c.Action = instead
			}
			rule = append(rule, c)
		}
		table[number].Rule = rule
	}
}

// exceptions returns the cases that come before a call's usual rule.
func exceptions(call string, p *plan.Plan, cookie uint64) filter.Rule {
	open, floor := p.Open, p.Floor
	allowIf := func(granted bool) filter.Rule {
		if granted {
			return filter.Always(filter.Allow)
		}
		return filter.Always(denied)
	}
	switch call {
	case "open":
		return uncheckedOpens(floor, 1)
	case "openat":
		return uncheckedOpens(floor, 2)
	case "truncate":
		return allowIf(floor.Truncation)
	case "execve":
		if cookie != 0 {
			lower, upper := filter.Is(3, uint32(cookie)), filter.Upper(filter.Is(3, uint32(cookie>>32)))
			return filter.Rule{filter.When(filter.Allow, lower, upper), filter.When(denied)}
		}
	case "execveat":
		return allowIf(cookie == 0)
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
			isFamily, isUDP := filter.Is(0, family), sockets.OfType(unix.SOCK_DGRAM)
			if !open.Connect && !open.Listen {
				rule = append(rule, filter.When(denied, isFamily))
			} else {
				rule = append(rule, filter.When(allowIf(open.Connect)[0].Action, isFamily, isUDP))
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

// uncheckedOpens refuses the opens that Landlock does not check, and that the supervisor would have performed.
func uncheckedOpens(floor landlock.Scope, flagsArg int) filter.Rule {
	rule := filter.Rule{filter.When(denied, filter.Masked(flagsArg, unix.O_ACCMODE, unix.O_ACCMODE))}
	if !floor.Truncation {
		rule = append(rule, filter.When(denied, filter.Masked(flagsArg, unix.O_ACCMODE|unix.O_TRUNC, unix.O_TRUNC)))
	}
	return rule
}
