package children

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth/seccomp"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
	"github.com/contain/contain/internal/linux/trap"
)

// The programs that a command starts share a session, but each takes on its Landlock layer by itself.
// The kernel then keeps one program from signalling another, so the supervisor sends those signals.

// MayBeSibling implements seccomp.Narrower.
func (*room) MayBeSibling(c *trap.Call, pid int) bool {
	sandbox := seccomp.SandboxOf(c.Session)
	if !c.Session.IsChildren() || !c.Plan.Floor.Signals || !sandbox.Sees(pid) {
		return false
	}
	// A program that has Landlock rules of its own is left to those rules.
	mark, err := spawn.MarkOf(c.Thread())
	return err == nil && mark == 0 && eldest(sandbox, pid) != eldest(sandbox, c.Thread())
}

// IsSibling implements seccomp.Narrower. An orphan may come from any program, so it is not known to be a sibling.
func (r *room) IsSibling(c *trap.Call, pid int) bool {
	isOrphan := func(pid int) bool {
		program := eldest(seccomp.SandboxOf(c.Session), pid)
		return procfs.Status(program).Int("PPid") != seccomp.SandboxOf(c.Session.Parent).Command()
	}
	return r.MayBeSibling(c, pid) && !isOrphan(pid) && !isOrphan(c.Thread())
}

// eldest returns the furthest ancestor of a process that is still in the session.
func eldest(sandbox *seccomp.Sandbox, pid int) int {
	for {
		status := procfs.Status(pid)
		if pid = status.Int("PPid"); !sandbox.Sees(pid) {
			return status.Int("Tgid")
		}
	}
}

func (r *room) addCalls(source *seccomp.Source) {
	if r.Plan.Traps.Siblings {
		source.Trap(unix.SYS_PIDFD_SEND_SIGNAL, "pidfd_send_signal", r.signalByDescriptor)
	}
}

// signalByDescriptor handles pidfd_send_signal. Landlock enforces the limits of whatever is left to the kernel.
func (r *room) signalByDescriptor(c *trap.Call) error {
	info, _ := procfs.DescriptorInfo(c.Thread(), c.Int(0))
	pid, isLikeKill := info.Int("Pid"), c.Args[2] == 0 && c.Int(3) == 0
	if isLikeKill && r.MayBeSibling(c, pid) {
		return seccomp.SignalFor(c, pid, unix.Signal(c.Int(1)))
	}
	return c.Reply(trap.PassOn)
}
