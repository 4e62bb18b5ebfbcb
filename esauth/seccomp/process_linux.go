package seccomp

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/spawn"
)

// These calls name their target in a register, which no other thread can
// change, so the kernel can be left to run them.

// refuse handles a call that no facet grants.
func refuse(c *call) error { return c.authorize(esauth.Unknown, nil) }

// reachProcess rules on a call that is aimed at one process or thread.
func (c *call) reachProcess(pid int) error {
	if pid <= 0 {
		return c.answer(passOn) // the caller itself, or invalid
	}
	if _, err := spawn.LabelOf(pid); errors.Is(err, unix.ESRCH) {
		return err
	}
	c.event.Own, c.event.Target = c.sandbox.Sees(pid), "process "+strconv.Itoa(pid)
	return c.authorize(esauth.Signal, nil)
}

func aimedAt(pidArg int) handler {
	return func(c *call) error { return c.reachProcess(c.int(pidArg)) }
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
	pid, sig := c.int(0), unix.Signal(c.int(1))
	c.event.Routine = sig == 0 // only asks whether the process exists
	switch {
	case pid > 0:
		return c.reachProcess(pid)
	case pid == -1:
		c.event.Target = "every process"
		return c.authorize(esauth.Signal, nil)
	}
	group := -pid
	if pid == 0 {
		if group, err = unix.Getpgid(c.tid()); err != nil {
			return err
		}
	}
	c.event.Target = "process group " + strconv.Itoa(group)
	// A group never spans two terminal sessions, so one that a descendant leads
	// has only descendants in it. They can belong to different child sessions.
	isHeld := c.source.config.ABI >= landlock.Scopes || c.sandbox.parent == nil
	if c.event.Own = isHeld && c.sandbox.Sees(group); c.event.Own {
		return c.authorize(esauth.Signal, nil)
	}
	own, foreign := c.members(group)
	if len(own)+foreign == 0 {
		return unix.ESRCH
	}
	c.event.Own = len(own) > 0
	return c.authorize(esauth.Signal, func(c *call, _ event.Verdict) reply {
		if c.source.config.ABI >= landlock.Scopes || c.sandbox.session.Advisory {
			return passOn
		}
		// Answer first: the caller may be a member, and would take the call as interrupted.
		r := done(nil)
		if r.sent = c.stillWaits() && c.send(r); r.sent {
			spawn.SignalListed(own, c.sandbox.Members(), sig)
		}
		return r
	})
}

// prioritise handles setpriority and ioprio_set, which can also name a group or a user.
func prioritise(oneProcess int) handler {
	return func(c *call) error {
		if c.int(0) == oneProcess {
			return c.reachProcess(c.int(1))
		}
		c.event.Target = "a group of processes"
		return c.authorize(esauth.Signal, nil)
	}
}

// debug handles the calls that take control of a process.
func debug(pidArg int) handler {
	return func(c *call) error {
		c.event.Debugs = true
		pid := c.int(pidArg)
		if c.Number == unix.SYS_PTRACE && c.Args[0] == unix.PTRACE_TRACEME {
			if pid = procfs.Status(c.tid()).Int("PPid"); pid <= 0 {
				pid = os.Getpid()
			}
		}
		return c.reachProcess(pid)
	}
}

// setOwner handles F_SETOWN, which names who gets SIGIO.
func setOwner(c *call) error {
	pid := c.int(2)
	if c.int(1) != unix.F_SETOWN || pid < 0 && c.sandbox.parent != nil && c.source.config.ABI < landlock.Scopes {
		return refuse(c) // the owner is in memory, or a group that sessions may share
	}
	return c.reachProcess(max(pid, -pid))
}

// restartAfterChild adds SA_RESTART to a handler for SIGCHLD. A signal can
// interrupt a call while it waits to be received here, and shells, which get
// this one all the time, do not expect EINTR from stat.
func restartAfterChild(c *call) error {
	const restart = 0x10000000
	var action struct{ handler, flags uint64 }
	if c.read(1, filter.Bytes(&action)) == nil && action.handler > 1 && action.flags&restart == 0 && c.source.listener.Waiting(c.ID) {
		action.flags |= restart
		_ = c.write(1, filter.Bytes(&action))
	}
	return c.answer(passOn)
}
