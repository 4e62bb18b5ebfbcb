package seccomp

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/linux/nest"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
)

// These calls name their target in a register, which no other thread can change, so the kernel can be left to run them.

// reachProcess rules on a call that is aimed at one process or thread.
func (c *call) reachProcess(pid int, proceed func() trap.Reply) error {
	if pid <= 0 {
		return c.Reply(trap.PassOn) // the caller itself, or invalid
	}
	if _, err := spawn.LabelOf(pid); errors.Is(err, unix.ESRCH) {
		return err
	}
	c.Event.Own, c.Event.Target = c.sandbox.Sees(pid), "process "+strconv.Itoa(pid)
	return c.Authorize(esauth.Signal, proceed)
}

func aimedAt(pidArg int) handler {
	return func(c *call) error { return c.reachProcess(c.Int(pidArg), nil) }
}

// members splits a process group into the session's processes and a count of the rest.
func (c *call) members(group int) (own []int, foreign int) {
	pids, _ := procfs.Processes()
	for _, pid := range pids {
		switch g, err := unix.Getpgid(pid); {
		case err != nil || g != group:
		case c.sandbox.Sees(pid):
			own = append(own, pid)
		default:
			foreign++
		}
	}
	return own, foreign
}

func kill(c *call) (err error) {
	pid, sig := c.Int(0), unix.Signal(c.Int(1))
	c.Event.Routine = sig == 0 // only asks whether the process exists
	switch {
	case pid > 0 && c.mayBeSibling(pid):
		return SignalFor(c.Call, pid, sig)
	case pid > 0:
		return c.reachProcess(pid, nil)
	case pid == -1:
		c.Event.Target = "every process"
		return c.Authorize(esauth.Signal, nil)
	}
	group := -pid
	if pid == 0 {
		if group, err = unix.Getpgid(c.Thread()); err != nil {
			return err
		}
	}
	c.Event.Target = "process group " + strconv.Itoa(group)
	// A group that one of the tree's processes leads contains no outsider, since a group lies in one terminal session.
	// But the group can mix child sessions, which only Landlock keeps apart.
	isEnforced := c.Plan.Floor.Signals || c.Session.Parent == nil
	c.Event.Own = isEnforced && c.sandbox.Sees(group) && !c.mayBeSibling(group)
	if c.Event.Own {
		return c.Authorize(esauth.Signal, nil)
	}
	own, foreign := c.members(group)
	if len(own)+foreign == 0 {
		return unix.ESRCH
	}
	c.Event.Own = len(own) > 0
	return c.Authorize(esauth.Signal, func() trap.Reply {
		if c.Plan.Floor.Signals && !slices.ContainsFunc(own, c.mayBeSibling) || c.Session.Learning {
			return trap.PassOn
		}
		return c.signalFor(own, sig)
	})
}

// queueSignal handles sigqueue, whose value the supervisor cannot send in the caller's name.
func queueSignal(c *call) error {
	c.refuseIfSibling(c.Int(0), "one of the command's programs can signal another with kill, but not with sigqueue")
	return c.reachProcess(c.Int(0), nil)
}

func (c *call) mayBeSibling(pid int) bool {
	return c.Session.IsChildren() && HooksOf(c.Session.Parent).Narrower.MayBeSibling(c.Call, pid)
}

// refuseIfSibling has a call refused with a reason, where the kernel would refuse it in silence.
func (c *call) refuseIfSibling(pid int, reason string) {
	if c.Session.IsChildren() && HooksOf(c.Session.Parent).Narrower.IsSibling(c.Call, pid) {
		c.Event.Refusal = reason
	}
}

// SignalFor puts a signal to the authorizer and, if the signal is allowed, sends it in the caller's place.
func SignalFor(trapped *trap.Call, pid int, sig unix.Signal) error {
	c := &call{Call: trapped, sandbox: SandboxOf(trapped.Session)}
	return c.reachProcess(pid, func() trap.Reply { return c.signalFor([]int{pid}, sig) })
}

// signalFor sends a signal in the caller's place, to each of some processes that is still in the session.
func (c *call) signalFor(pids []int, sig unix.Signal) trap.Reply {
	if sig < 0 || sig > lastSignal {
		return trap.Failure(unix.EINVAL)
	}
	// Answer first: the caller may be among them, and would take the call as interrupted.
	r := trap.Done(nil)
	r.Sent = c.StillWaits() && c.Send(r)
	if r.Sent {
		spawn.SignalListed(pids, c.sandbox.Members(), sig)
	}
	return r
}

const lastSignal = 64

// prioritise handles setpriority and ioprio_set, which can also name a group or a user.
func prioritise(oneProcess int) handler {
	return func(c *call) error {
		if c.Int(0) == oneProcess {
			return c.reachProcess(c.Int(1), nil)
		}
		c.Event.Target = "a group of processes"
		return c.Authorize(esauth.Signal, nil)
	}
}

func writeMemory(c *call) error {
	c.Event.Debugs = true
	return c.reachProcess(c.Int(0), nil)
}

// ptrace gives a traced process up to a debugger of the session.
func ptrace(c *call) error {
	c.Event.Debugs = true
	tracer, target := c.source.tracer, c.Int(1)
	switch c.Args[0] {
	case unix.PTRACE_DETACH:
		tracer.NoteDetach(target)
		return c.Reply(trap.PassOn) // the kernel lets only the target's debugger detach
	case unix.PTRACE_TRACEME:
		parent := procfs.Status(c.Thread()).Int("PPid")
		if parent <= 0 {
			parent = os.Getpid()
		}
		return c.reachProcess(parent, func() trap.Reply {
			if tracer.LendCaller(c.Call, parent) {
				return trap.Reply{Outcome: esauth.NoOutcome, Errno: trap.RestartAlways}
			}
			return trap.PassOn
		})
	}
	c.refuseIfSibling(target, "one of the command's programs cannot debug another; have the debugger start it")
	return c.reachProcess(target, func() trap.Reply {
		tracer.Lend(c.Call, target)
		return trap.PassOn
	})
}

// setOwner handles F_SETOWN, which names who gets SIGIO.
func setOwner(c *call) error {
	pid := c.Int(2)
	if c.Int(1) != unix.F_SETOWN || pid < 0 && c.Session.Parent != nil && !c.Plan.Floor.Signals {
		return c.Refuse() // F_SETOWN_EX names the owner in memory, and a group may mix sessions
	}
	return c.reachProcess(max(pid, -pid), nil)
}

// clone handles a clone that makes namespaces, or a process that shares the caller's working directory. Such a process
// outlives an exec, and could point a script's relative path elsewhere after package trace has checked it.
func clone(namespaces uint64) handler {
	return func(c *call) error {
		if c.Args[0]&namespaces != 0 {
			return c.Refuse()
		}
		c.Event.Own, c.Event.Debugs, c.Event.Target = true, true, "a process that shares its working directory"
		return c.Authorize(esauth.Signal, nil)
	}
}

func handleNest(c *call) error {
	if narrower := HooksOf(c.Session).Narrower; narrower != nil && c.Args[1] == nest.Layer {
		return narrower.GiveLayer(c.Call)
	}
	return nest.Handle(c.Call, func(connection int) error { return c.source.nest(c.sandbox, connection) })
}
