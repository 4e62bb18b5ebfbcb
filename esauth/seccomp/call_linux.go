package seccomp

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
)

// call is one suspended system call. A worker reuses its one for every event.
type call struct {
	filter.Notification
	source  *Source
	worker  *worker
	sandbox *Sandbox

	event          event.Event
	object, second resolve.Object
	open           openRequest
	// borrowed are copies of the caller's descriptors.
	borrowed []int
	// followsResolverConfig says that the thread's last call opened resolv.conf.
	followsResolverConfig bool
	// repeatable says that no harm is done if the call is performed twice.
	repeatable bool
	// proceed is what an allowed call does. If nil, the kernel runs it.
	proceed func(*call, event.Verdict) reply
}

// handler deals with a call. If it returns an error, it has not answered, and
// the call fails with that error.
type handler func(*call) error

func (c *call) handle() {
	entry := &c.source.table[c.Number]
	c.event, c.proceed, c.repeatable = event.Event{Call: entry.name}, nil, false
	if c.sandbox = c.source.callerOf(c.tid()); c.sandbox == nil {
		c.source.config.Authorizer.Authorize(nil, esauth.Unknown, &c.event, c)
		return
	}
	c.followsResolverConfig = c.source.resolvers.takeReader(c.TID)
	c.sandbox.addBusy(1)
	defer c.sandbox.addBusy(-1)
	err := entry.handle(c)
	if errors.Is(err, errUnreadable) {
		c.event = event.Event{Call: entry.name, Refusal: err.Error()}
		err = c.authorize(esauth.Unknown, nil)
	}
	if err != nil {
		c.send(failure(err))
	}
}

// authorize puts the event to the authorizer, which answers it.
func (c *call) authorize(op esauth.Operation, proceed func(*call, event.Verdict) reply) error {
	c.proceed = proceed
	c.source.config.Authorizer.Authorize(c.sandbox.session, op, &c.event, c)
	return nil
}

// perform is authorize for a call that the supervisor makes in the caller's place.
func (c *call) perform(op esauth.Operation, action func() reply) error {
	return c.authorize(op, func(c *call, _ event.Verdict) reply { return c.asCaller(action) })
}

// Answer implements esauth.Caller.
func (c *call) Answer(v event.Verdict) esauth.Enforcement {
	r := passOn
	switch {
	case v.Errno != 0:
		r = reply{errno: v.Errno, outcome: esauth.Blocked}
	case c.proceed != nil:
		r = c.proceed(c, v)
	}
	if !c.send(r) {
		return esauth.Enforcement{Outcome: esauth.NoOutcome}
	}
	return esauth.Enforcement{Outcome: r.outcome, By: "seccomp"}
}

// Describe implements esauth.Caller.
func (c *call) Describe() esauth.Process { return describe(c.tid()) }

func describe(tid int) esauth.Process {
	status := procfs.Status(tid)
	pid := status.Int("Tgid")
	if pid != tid && pid > 0 {
		status = procfs.Status(pid) // threads have names of their own
	}
	return esauth.Process{PID: pid, PPID: status.Int("PPid"), Name: status.Get("Name"), Executable: procfs.Executable(tid)}
}

// reply is how a call ends.
type reply struct {
	outcome esauth.Outcome
	value   int64
	errno   unix.Errno
	sent    bool
}

var passOn = reply{outcome: esauth.Passed}

func result(value int, err error) reply {
	if err != nil {
		return failure(err)
	}
	return reply{outcome: esauth.Allowed, value: int64(value)}
}

func done(err error) reply { return result(0, err) }

func failure(err error) reply {
	errno := unix.EIO
	errors.As(err, &errno)
	return reply{outcome: esauth.Allowed, errno: errno}
}

// give ends the call by handing over a descriptor, and closes ours.
func (c *call) give(fd int, err error, closeOnExec bool) reply {
	if err != nil {
		return failure(err)
	}
	// In two steps, so that ours is closed before the caller runs again: until
	// then, a file that it wrote would be too busy to exec.
	number, err := c.source.listener.Install(c.ID, fd, closeOnExec)
	_ = unix.Close(fd)
	return result(number, err)
}

// holdUntilAnswer takes over a copy of one of the caller's descriptors.
func (c *call) holdUntilAnswer(fd int) { c.borrowed = append(c.borrowed, fd) }

// release comes before the caller runs again. If it then closes its own descriptor,
// the peer must see the end, and a port or a lock must be free. And NFS does not
// remove a file that is held, but renames it.
func (c *call) release() {
	c.object.Close()
	c.second.Close()
	for _, fd := range c.borrowed {
		_ = unix.Close(fd)
	}
	c.borrowed = c.borrowed[:0]
}

func (c *call) send(r reply) bool {
	c.release()
	switch {
	case r.sent:
		return true
	case r.outcome == esauth.Passed:
		return c.source.listener.Continue(c.ID)
	}
	return c.source.listener.Return(c.ID, r.value, r.errno)
}

// answer ends a call that raises no question of policy.
func (c *call) answer(r reply) error {
	c.send(r)
	return nil
}

// stepAside lets another worker take over, before something that takes long.
func (c *call) stepAside() { c.source.workers.relieve(c.worker) }

// asCaller runs an action with no capability that the caller lacks. Both have
// the same user and groups, which the caller has no means to change.
func (c *call) asCaller(action func() reply) reply {
	if c.inMovedTree(c.event.Object) || c.inMovedTree(c.event.Second) {
		return failure(unix.EACCES)
	}
	if own := c.source.capabilities; own[0].Effective|own[1].Effective != 0 {
		header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3, Pid: int32(c.TID)}
		var callers [2]unix.CapUserData
		if err := unix.Capget(&header, &callers[0]); err != nil {
			return failure(err)
		}
		lowered := own
		lowered[0].Effective &= callers[0].Effective
		lowered[1].Effective &= callers[1].Effective
		header.Pid = 0
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := unix.Capset(&header, &lowered[0]); err != nil {
			return failure(err)
		}
		defer unix.Capset(&header, &own[0]) //nolint:errcheck // failing leaves less, not more
	}
	// All that was read by thread id was the caller's only if it still waits.
	if !c.stillWaits() {
		return failure(unix.ESRCH)
	}
	return action()
}

// umask returns the caller's file creation mask. The supervisor's own is zero.
func (c *call) umask() uint32 {
	status := procfs.Status(c.tid())
	if status == "" {
		return 0o077 // as when descriptors have run out
	}
	return uint32(status.Bits("Umask", 8))
}
