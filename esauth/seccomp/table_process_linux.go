package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/nest"
	"github.com/contain/contain/internal/linux/trap"
)

func (t table) addProcesses() {
	notSelf := trap.If(filter.Not(filter.Is(0, 0)))

	// kill is trapped even where Landlock enforces it, so that a denial is explained.
	t.trap(unix.SYS_KILL, "kill", kill)
	owners := []filter.Case{trap.If(filter.Is(1, unix.F_SETOWN))}
	t.trapIf(!t.Floor.Signals, unix.SYS_TKILL, "tkill", aimedAt(0))
	t.trapIf(!t.Floor.Signals, unix.SYS_TGKILL, "tgkill", aimedAt(1))
	t.trap(unix.SYS_RT_SIGQUEUEINFO, "rt_sigqueueinfo", queueSignal)
	t.trapIf(!t.Floor.Signals, unix.SYS_RT_TGSIGQUEUEINFO, "rt_tgsigqueueinfo", aimedAt(1))
	if !t.Floor.Signals {
		owners = append(owners, trap.If(filter.Is(1, unix.F_SETOWN_EX)))
	} else {
		// Only Landlock can enforce this call, since its descriptor could be swapped after a check.
		t.Table[unix.SYS_PIDFD_SEND_SIGNAL] = trap.Entry{}
	}
	t.trap(unix.SYS_FCNTL, "fcntl", setOwner, owners...)
	t.trap(unix.SYS_PIDFD_OPEN, "pidfd_open", aimedAt(0))
	t.trap(unix.SYS_SCHED_SETAFFINITY, "sched_setaffinity", aimedAt(0), notSelf)
	t.trap(unix.SYS_SCHED_SETATTR, "sched_setattr", aimedAt(0), notSelf)
	t.trap(unix.SYS_SCHED_SETPARAM, "sched_setparam", aimedAt(0), notSelf)
	t.trap(unix.SYS_SCHED_SETSCHEDULER, "sched_setscheduler", aimedAt(0), notSelf)
	t.trap(unix.SYS_SETPRIORITY, "setpriority", prioritise(unix.PRIO_PROCESS))
	t.trap(unix.SYS_IOPRIO_SET, "ioprio_set", prioritise(1))
	t.trap(unix.SYS_PROCESS_VM_WRITEV, "process_vm_writev", writeMemory)
	request := func(number uint32) filter.Case { return trap.If(filter.Is(0, number)) }
	t.trap(unix.SYS_PTRACE, "ptrace", ptrace, request(unix.PTRACE_TRACEME), request(unix.PTRACE_ATTACH),
		request(unix.PTRACE_SEIZE), request(unix.PTRACE_DETACH))

	// RLIMIT_LOCKS is the session's label. Reading it is harmless.
	forbidden, isLabel := filter.Fail(unix.EPERM), filter.Is(1, unix.RLIMIT_LOCKS)
	t.Table[unix.SYS_SETRLIMIT].Rule = filter.Rule{filter.When(forbidden, filter.Is(0, unix.RLIMIT_LOCKS))}
	t.trap(unix.SYS_PRLIMIT64, "prlimit64", aimedAt(0),
		filter.When(forbidden, isLabel, filter.Not(filter.Is(2, 0))),
		filter.When(forbidden, isLabel, filter.Upper(filter.Not(filter.Is(2, 0)))),
		notSelf)

	hasAction := filter.Not(filter.Is(1, 0))
	t.Trap(unix.SYS_RT_SIGACTION, "rt_sigaction", t.source.tracer.SetHandler,
		trap.If(hasAction), trap.If(filter.Upper(hasAction)))
	t.trap(unix.SYS_PRCTL, "prctl", handleNest, trap.If(filter.Is(0, nest.Option)),
		// A process that is not dumpable would lock the supervisor out of its memory.
		filter.When(filter.Fail(0), filter.Is(0, unix.PR_SET_DUMPABLE), filter.Is(1, 0)))
	// Were the supervisor dead, a second listener could answer in its place.
	t.Table[unix.SYS_SECCOMP].Rule = filter.Rule{filter.When(filter.Fail(unix.EBUSY),
		filter.Is(0, unix.SECCOMP_SET_MODE_FILTER), filter.HasAny(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER))}

	t.addOwnRules()

	t.trap(unix.SYS_SHMGET, "shmget", getIPC(sharedSegments, 2))
	t.trap(unix.SYS_SHMAT, "shmat", useIPC(sharedSegments, absent))
	t.trap(unix.SYS_SHMCTL, "shmctl", useIPC(sharedSegments, 1))
	t.trap(unix.SYS_SEMGET, "semget", getIPC(semaphores, 2))
	t.trap(unix.SYS_SEMOP, "semop", useIPC(semaphores, absent))
	t.trap(unix.SYS_SEMTIMEDOP, "semtimedop", useIPC(semaphores, absent))
	t.trap(unix.SYS_SEMCTL, "semctl", useIPC(semaphores, 2))
	t.trap(unix.SYS_MSGGET, "msgget", getIPC(messageQueues, 1))
	t.trap(unix.SYS_MSGSND, "msgsnd", useIPC(messageQueues, absent))
	t.trap(unix.SYS_MSGRCV, "msgrcv", useIPC(messageQueues, absent))
	t.trap(unix.SYS_MSGCTL, "msgctl", useIPC(messageQueues, 1))
}

// addOwnRules makes a program's own Landlock rules apply to the calls that are performed for the program. Where the
// rules cannot be copied, the program is told that there is no Landlock.
func (t table) addOwnRules() {
	isOwn := func(arg int) filter.Test { return filter.Upper(filter.Not(filter.Is(arg, landlock.Ours))) }
	switch {
	case !t.Traps.Any:
		t.Table[unix.SYS_LANDLOCK_CREATE_RULESET], t.Table[unix.SYS_LANDLOCK_RESTRICT_SELF] = trap.Entry{}, trap.Entry{}
	case t.Traps.Sockets:
		t.Table[unix.SYS_LANDLOCK_RESTRICT_SELF].Rule = filter.Rule{filter.When(filter.Fail(unix.ENOSYS), isOwn(0))}
		t.Table[unix.SYS_LANDLOCK_CREATE_RULESET].Rule = filter.Rule{filter.When(filter.Fail(unix.ENOSYS), isOwn(2))}
	default:
		t.Table[unix.SYS_LANDLOCK_CREATE_RULESET] = trap.Entry{}
		t.trap(unix.SYS_LANDLOCK_RESTRICT_SELF, "landlock_restrict_self", func(c *call) error {
			if err := c.OwnRules.Add(c.Thread(), c.Int(0), c.Int(1), c.Waiting); err != nil {
				return err
			}
			return c.Reply(trap.PassOn)
		}, trap.If(isOwn(0)))
	}
}
