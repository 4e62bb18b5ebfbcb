package trap

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
)

// Call is one suspended system call, and implements esauth.Caller. A worker reuses the same Call for every event.
type Call struct {
	filter.Notification
	*Server
	operation.Op

	// Repeatable says that no harm is done if the call is performed twice.
	Repeatable bool
	// FollowsMark says that the thread's last trapped call was marked.
	FollowsMark bool

	worker   *worker
	borrowed []int        // copies of the caller's descriptors
	proceed  func() Reply // what an allowed call does; if nil, the kernel runs it

	revision        *event.Revision
	isPutOff        bool // the call is to be handled anew
	excludesChanges bool
	isLowered       bool // the worker's thread has only the caller's capabilities
	umask           uint32
	knowsUmask      bool
}

func (c *Call) handle() {
	for c.isPutOff = true; c.isPutOff; {
		c.isPutOff = false
		c.handleOnce()
	}
}

// RepeatAfter implements event.Waiter. A signal has its handler run meanwhile, and the kernel then repeats the call.
func (c *Call) RepeatAfter(ready <-chan struct{}) {
	c.release()
	AddBusy(c.Session, -1)
	defer AddBusy(c.Session, 1)
	w := Wait{Call: c}
	err := w.Until(ready, 0)
	for errors.Is(err, unix.EINTR) { // another thread may take that signal
		err = w.Until(ready, 0)
	}
	c.isPutOff = err == nil
	if errors.Is(err, RestartCall) {
		err = RestartAlways
	}
	if err != nil {
		c.Send(Failure(err))
	}
}

// Revision implements event.Waiter.
func (c *Call) Revision() *event.Revision { return c.revision }

func (c *Call) handleOnce() {
	c.revision = c.Authorizer.Revisions.Now()
	entry := &c.Table[c.Number]
	c.Event, c.proceed, c.Repeatable, c.knowsUmask = event.Event{Call: entry.Name}, nil, false, false
	c.Kind, c.Manner = esauth.Unknown, operation.Manner{}
	c.Session = c.Root // the usual case, which spares a system call
	if !c.Root.IsAlone() {
		c.Session = c.SessionOf(c.Thread())
	}
	if c.Session == nil {
		_ = c.Refuse()
		return
	}
	c.blocking.Delete(c.Thread())
	mark := &c.marks[uint8(c.TID)]
	c.FollowsMark = mark.Load() == c.TID && mark.CompareAndSwap(c.TID, 0)
	AddBusy(c.Session, 1)
	defer AddBusy(c.Session, -1)
	err := entry.Handle(c)
	if errors.Is(err, errUnreadable) || errors.Is(err, resolve.ErrSecondProc) {
		c.Event = event.Event{Call: entry.Name, Refusal: err.Error()}
		err = c.Refuse()
	}
	if err != nil {
		descriptors.NoteError(err)
		c.Send(Failure(err))
	}
}

// Mark sets FollowsMark in a thread's next trapped call.
func (s *Server) Mark(tid int) { s.marks[uint8(tid)].Store(uint32(tid)) }

// Authorize puts the event to the authorizer, which answers the call. An allowed call ends as proceed says or, if
// proceed is nil, is left to the kernel.
func (c *Call) Authorize(op esauth.Operation, proceed func() Reply) error {
	c.proceed = proceed
	c.Authorizer.Authorize(c.Session, op, &c.Event, c)
	return nil
}

// Refuse handles a call that no facet grants.
func (c *Call) Refuse() error { return c.Authorize(esauth.Unknown, nil) }

// Perform is Authorize for a call that the supervisor makes in the caller's place.
func (c *Call) Perform(op esauth.Operation, action func() Reply) error {
	c.Event.Performed = true
	return c.Authorize(op, func() Reply {
		return c.AsCaller(func() Reply { return c.afterPrelude(action) })
	})
}

func (c *Call) afterPrelude(action func() Reply) Reply {
	for _, step := range c.Event.Prelude {
		if err := step(); err != nil {
			return Failure(err)
		}
	}
	return action()
}

func (c *Call) Answer(v event.Verdict) esauth.Enforcement {
	r := PassOn
	if v.Errno == 0 && c.OnAllowed != nil {
		c.OnAllowed(&c.Event)
	}
	switch {
	case v.Errno != 0:
		c.noteIfStarved()
		r = Reply{Errno: v.Errno, Outcome: esauth.Blocked}
	case c.proceed != nil:
		r = c.proceed()
	}
	if v.Settle != nil {
		v.Settle(r.Errno == 0)
	}
	if !c.Send(r) {
		return esauth.Enforcement{Outcome: esauth.NoOutcome}
	}
	return esauth.Enforcement{Outcome: r.Outcome, By: "seccomp"}
}

// noteIfStarved precedes a denial, which a lack of descriptors may have caused: a file that cannot be opened for
// examination is denied.
func (c *Call) noteIfStarved() {
	if spare, err := procfs.Dup(int(c.Listener)); err == nil {
		_ = unix.Close(spare)
	} else {
		descriptors.NoteError(err)
	}
}

func (c *Call) Waiting() bool { return c.Listener.Waiting(c.ID) }

// StillWaits is Waiting before an action that must not be taken twice.
func (c *Call) StillWaits() bool {
	if c.Plan.HoldsCallers && !c.Repeatable {
		return c.Listener.Hold(c.ID)
	}
	return c.Waiting()
}

func (c *Call) Describe() esauth.Process { return Describe(c.Thread()) }

// Describe identifies the process that a thread belongs to.
func Describe(tid int) esauth.Process {
	status := procfs.Status(tid)
	pid := status.Int("Tgid")
	if pid != tid && pid > 0 {
		status = procfs.Status(pid) // threads have names of their own
	}
	parent, name := status.Int("PPid"), status.Get("Name")
	return esauth.Process{PID: pid, PPID: parent, Name: name, Executable: procfs.Executable(tid)}
}

type Reply struct {
	Outcome esauth.Outcome
	Value   int64
	Errno   unix.Errno
	Sent    bool
}

// PassOn leaves the call to the kernel.
var PassOn = Reply{Outcome: esauth.Passed}

// Result is the reply for a call that was performed.
func Result(value int, err error) Reply {
	if err != nil {
		return Failure(err)
	}
	return Reply{Outcome: esauth.Allowed, Value: int64(value)}
}

// Done is Result for a call that returns no value.
func Done(err error) Reply { return Result(0, err) }

// Failure is the error that the kernel gave, or would give. A denial goes through Authorize instead.
func Failure(err error) Reply {
	errno := unix.EIO
	errors.As(err, &errno)
	return Reply{Outcome: esauth.Allowed, Errno: errno}
}

// Give ends the call by handing over a descriptor, and closes the supervisor's copy.
func (c *Call) Give(fd int, err error, closeOnExec bool) Reply {
	if err != nil {
		descriptors.NoteError(err)
		return Failure(err)
	}
	// In two steps, so that the copy is closed before the caller runs again: until then, a file that the caller wrote
	// would be too busy to exec.
	number, err := c.Listener.Install(c.ID, fd, closeOnExec)
	_ = unix.Close(fd)
	return Result(number, err)
}

// GiveText ends an open by handing over a file that contains a text, and that cannot be written.
func (c *Call) GiveText(text string, closeOnExec bool) Reply {
	fd, err := procfs.OpenText(text)
	return c.Give(fd, err, closeOnExec)
}

// HoldUntilAnswer takes over a copy of one of the caller's descriptors.
func (c *Call) HoldUntilAnswer(fd int) { c.borrowed = append(c.borrowed, fd) }

// release closes the supervisor's handles before the caller runs again. Otherwise the caller's own close would not end
// a connection or free a port or lock, and on NFS its unlink would leave a renamed file behind.
func (c *Call) release() {
	c.AdmitChanges() // first, since closing the last handle of an unlinked file frees its blocks
	c.Close()
	for _, fd := range c.borrowed {
		_ = unix.Close(fd)
	}
	c.borrowed = c.borrowed[:0]
}

// Send ends the call, and reports whether the kernel accepted the reply.
func (c *Call) Send(r Reply) bool {
	c.release()
	if r.Errno == RestartCall {
		c.MayBlock()
	}
	switch {
	case r.Sent:
		return true
	case r.Outcome == esauth.Passed:
		return c.Listener.Continue(c.ID)
	}
	return c.Listener.Return(c.ID, r.Value, r.Errno)
}

// Reply ends a call that raises no question of policy.
func (c *Call) Reply(r Reply) error {
	c.Send(r)
	return nil
}

// StepAside lets another worker take over, before something that takes long.
func (c *Call) StepAside() { c.workers.relieve(c.worker) }

// Stopped is an esauth.Caller that has been stopped by other means than an answer, so that only the record is left.
type Stopped struct {
	Process esauth.Process
	By      string
}

func (s Stopped) Describe() esauth.Process { return s.Process }

func (s Stopped) Answer(event.Verdict) esauth.Enforcement {
	return esauth.Enforcement{Outcome: esauth.Blocked, By: s.By}
}
