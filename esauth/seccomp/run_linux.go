package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/trap"
)

// call is a trapped call, with what this package keeps about it. It implements operation.Viewer.
type call struct {
	*trap.Call
	source  *Source
	sandbox *Sandbox
	mode    uint32 // of a file that an open makes
	// isQuestion says that nobody waits for an answer, and so that nothing may be changed.
	isQuestion bool
}

func (c *call) Resolve(into *resolve.Object, name operation.Name) error {
	if name.IsDescriptor {
		return c.View().Descriptor(into, name.Dir)
	}
	err := c.View().Lookup(into, name.Dir, name.UntrustedPath, name.Lookup)
	filler := c.sandbox.filler
	if err == nil && filler != nil && !c.isQuestion && name.Lookup&resolve.Entry == 0 && filler.Fetch(c.Session, into) {
		into.Close()
		return c.View().Lookup(into, name.Dir, name.UntrustedPath, name.Lookup)
	}
	return err
}

func (c *call) OwnsTerminal(o *resolve.Object, isOpening bool) bool {
	switch st := o.Stat(); {
	case isOpening && (IsDevTTY(st) || IsDevPTMX(st)):
		return true
	case o.Path == "/dev/tty" || o.Path == "/dev/ptmx" || o.Path == "/dev/pts": // ttyname and openpty look at these
		return c.Session.Policy.PTY()
	default:
		return st.Major == SlaveMajor && c.sandbox.OwnsSlave(st.ID)
	}
}

// CanRepeat is false for openat2, whose flags are in memory, and under a debugger.
func (c *call) CanRepeat() bool {
	return c.Number != unix.SYS_OPENAT2 && c.source.tracer.CanRespell(c.Thread())
}

func (c *call) means() operation.Means {
	m := c.sandbox.Means()
	m.Caller = c
	return m
}

// run puts an operation that has been built to the authorizer. An allowed operation runs as operation.How says:
// perform is the supervisor's own call, and pathArg is the argument that is replaced if the caller repeats its call.
func (c *call) run(pathArg int, perform func(*call) trap.Reply) error {
	switch c.Decide(c.means()) {
	case operation.Kernel:
		return c.Authorize(c.Kind, nil)
	case operation.Perform:
		return c.Perform(c.Kind, func() trap.Reply {
			if c.isInLayer() {
				return c.performInLayer(perform)
			}
			return perform(c)
		})
	case operation.Repeat:
		return c.Authorize(c.Kind, func() trap.Reply { return c.repeat(pathArg) })
	}
	return c.refuseForObstacle()
}

// refuseForObstacle fails the call even if its denial is not enforced, as while learning.
func (c *call) refuseForObstacle() error {
	return c.Authorize(c.Kind, func() trap.Reply { return trap.Failure(c.Event.Errno) })
}

// supply runs a call to which the supervisor has an answer of its own.
func (c *call) supply(answer func() trap.Reply) error {
	c.IsSupplied = true
	return c.run(absent, func(*call) trap.Reply { return answer() })
}
