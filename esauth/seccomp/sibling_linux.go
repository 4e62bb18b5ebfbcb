package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
)

// The programs that a command starts share a session, but each takes on its Landlock layer by itself.
// The kernel then keeps one from signalling another, so the supervisor sends those signals.

// isSibling reports whether a process is in the caller's session, but may come from another of the command's programs.
func (c *call) isSibling(pid int) bool {
	if !c.Session.IsChildren() || !c.Plan.Floor.Signals || !c.sandbox.Sees(pid) {
		return false
	}
	// A program that has Landlock rules of its own is left to them.
	mark, err := spawn.MarkOf(c.Thread())
	return err == nil && mark == 0 && c.eldest(pid) != c.eldest(c.Thread())
}

// eldest returns the furthest ancestor of a process that is still in the session.
func (c *call) eldest(pid int) int {
	for {
		status := procfs.Status(pid)
		if pid = status.Int("PPid"); !c.sandbox.Sees(pid) {
			return status.Int("Tgid")
		}
	}
}

// signalByDescriptor handles pidfd_send_signal. The floor holds whatever is left to the kernel.
func signalByDescriptor(c *call) error {
	info, _ := procfs.DescriptorInfo(c.Thread(), c.Int(0))
	if pid := info.Int("Pid"); c.Args[2] == 0 && c.Int(3) == 0 && c.isSibling(pid) {
		return c.reachProcess(pid, func() trap.Reply { return c.signalFor([]int{pid}, unix.Signal(c.Int(1))) })
	}
	return c.Reply(trap.PassOn)
}

// queueSignal handles sigqueue, whose value the supervisor cannot send in the caller's name.
func queueSignal(c *call) error {
	c.refuseIfSibling(c.Int(0), "one of the command's programs can signal another with kill, but not with sigqueue")
	return c.reachProcess(c.Int(0), nil)
}

// refuseIfSibling has a call refused aloud, where the kernel would refuse it in silence. An orphan may come from any program, and is left to the kernel.
func (c *call) refuseIfSibling(pid int, reason string) {
	isOrphan := func(pid int) bool {
		return procfs.Status(c.eldest(pid)).Int("PPid") != SandboxOf(c.Session.Parent).command()
	}
	if c.isSibling(pid) && !isOrphan(pid) && !isOrphan(c.Thread()) {
		c.Event.Refusal = reason
	}
}
