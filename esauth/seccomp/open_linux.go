package seccomp

import (
	"bytes"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/trap"
)

// statusFlags carry over when the supervisor opens a file for the caller.
const statusFlags = unix.O_APPEND | unix.O_NONBLOCK | unix.O_SYNC | unix.O_DIRECT | unix.O_NOATIME | unix.O_DIRECTORY

func openFile(p place, flagsArg int) handler {
	return func(c *call) error {
		return c.open(p, operation.OpenFlags(c.Int(flagsArg)), uint32(c.Args[flagsArg+1]))
	}
}

func openWithHow(c *call) error {
	switch size := c.Args[3]; {
	case c.Session.Policy.Performs.Reads:
		// An openat2 with O_PATH must be left to the kernel, and a racing thread could then clear that flag.
		return unix.ENOSYS
	case size < unix.SizeofOpenHow:
		return unix.EINVAL
	case size > uint64(os.Getpagesize()):
		return unix.E2BIG
	}
	raw := make([]byte, c.Args[3])
	if err := c.Read(2, raw); err != nil {
		return err
	}
	var how unix.OpenHow
	newerFields := raw[copy(filter.Bytes(&how), raw):]
	if len(bytes.Trim(newerFields, "\x00")) > 0 {
		return unix.E2BIG
	}
	// The kernel checks the flags before it finds that the path is empty.
	if _, err := unix.Openat2(-1, "", &how); errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EAGAIN) {
		return err
	}
	return c.open(at(0, 1).with(resolve.FlagsOf(how.Resolve)), operation.OpenFlags(how.Flags), uint32(how.Mode))
}

func (c *call) open(p place, flags operation.OpenFlags, mode uint32) error {
	flags = flags.Effective()
	if flags.Has(unix.O_CREAT | operation.Unnamed) {
		return unix.EINVAL
	}
	name, err := c.name(p)
	if err != nil {
		return err
	}
	if flags&(unix.O_CREAT|unix.O_APPEND) == unix.O_CREAT && c.Session.Policy.Performs.Changes {
		c.Umask() // it will most likely be needed, and reading it is slow, so other changes should not wait for that
	}
	if flags&operation.Changing != 0 {
		c.ExcludeChanges()
	}
	if err := c.BuildOpen(c, name, flags); err != nil {
		return err
	}
	// Safe to repeat: a failed open changes nothing, and a successful open is never restarted.
	c.mode, c.Repeatable = mode, true
	if c.Kind == esauth.Open {
		if way, _ := operation.How(&c.Op, c.means()); way != operation.Never {
			return c.run(p.path, (*call).openForCaller)
		}
		// A readable descriptor serves nearly as well, but must be judged as a read: a symlink may have led anywhere.
		c.SetOpenFlags(c, flags&^operation.PathOnly|unix.O_NONBLOCK)
	}
	return c.openContents()
}

// openContents handles an open that is not O_PATH, once it has been built.
func (c *call) openContents() error {
	o := &c.Object
	if c.Event.Object.Served {
		return c.source.network.Serve(c.Call, c.closesOnExec())
	}
	if filler := c.sandbox.filler; filler != nil && c.Kind == esauth.DirectoryEnumerate && !o.ByDescriptor {
		filler.Fill(c.Session, o)
	}
	if action := c.askOpeners(); action != nil {
		return c.supply(action)
	}
	switch {
	case c.Event.Unnamed:
		if err := c.redirectTmpfile(); err != nil {
			return err
		}
	case c.Kind == esauth.Create, c.Kind == esauth.DirectoryEnumerate && !o.ByDescriptor:
	case c.Kind == esauth.Read && !o.Exists():
		c.amend()
	case c.Kind == esauth.Read && c.source.Substitute(o.Path) != "":
		return c.supply(func() trap.Reply { return c.GiveText(c.source.Substitute(o.Path), c.closesOnExec()) })
	case o.ByDescriptor && c.reopenDescriptor():
		return nil
	case o.Stat().IsTerminal():
		return c.openTerminal(int(c.Flags&(unix.O_ACCMODE|statusFlags)), c.closesOnExec())
	case o.Owner == resolve.SessionProcess && c.Flags.Writes() && c.mayWriteMemory(o):
		c.Event.FDAccess = policy.WriteAccess
	}
	if o.Stat().Is(unix.S_IFIFO) && !o.Anonymous && waitsForPeer(c.Flags) && !c.isPlanted() {
		if way, _ := operation.How(&c.Op, c.means()); way == operation.Kernel {
			c.MayBlock()
		}
		return c.run(absent, (*call).openFIFO)
	}
	return c.run(absent, (*call).openForCaller)
}

func (c *call) closesOnExec() bool { return c.Flags.Has(unix.O_CLOEXEC) }

func (c *call) askOpeners() (action func() trap.Reply) {
	if c.Kind == esauth.Read {
		return nil
	}
	for _, opener := range c.sandbox.openers {
		if action = opener(Opening{c.Call, c}); action != nil {
			break
		}
	}
	return action
}

// Opening is an open, as an Opener has it. The methods below are for the action that the Opener returns.
type Opening struct {
	*trap.Call
	handling *call
}

// AsUsual performs the open as the caller asked for it.
func (o Opening) AsUsual() trap.Reply { return o.handling.openForCaller() }

// Reopen opens the very file that was checked, and returns a descriptor of the supervisor's.
func (o Opening) Reopen(flags int) (int, error) { return o.handling.reopen(flags) }

// redirectTmpfile serves tmpfile(3), which asks for /tmp whatever TMPDIR says.
func (c *call) redirectTmpfile() error {
	b, o := c.sandbox, &c.Object
	if o.Path != "/tmp" || b.tempDir == "" || b.session.Policy.CanWrite(o.Path) {
		return nil
	}
	o.Close()
	c.IsSupplied = true
	return c.View().Lookup(o, unix.AT_FDCWD, b.tempDir, 0)
}
