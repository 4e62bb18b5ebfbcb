package seccomp

import (
	"bytes"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/account"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/trap"
)

const (
	// tmpfileBit is O_TMPFILE without the O_DIRECTORY that it includes.
	tmpfileBit = unix.O_TMPFILE &^ unix.O_DIRECTORY
	// changingFlags are those of an open that is not read-only.
	changingFlags = unix.O_ACCMODE | unix.O_CREAT | unix.O_TRUNC | tmpfileBit
	// statusFlags carry over when the supervisor opens a file for the caller.
	statusFlags = unix.O_APPEND | unix.O_NONBLOCK | unix.O_SYNC | unix.O_DIRECT | unix.O_NOATIME | unix.O_DIRECTORY
)

// openRequest is the flags and mode of an open.
type openRequest struct {
	flags int
	mode  uint32
}

func (r openRequest) has(flags int) bool { return r.flags&flags == flags }

func (r openRequest) writes() bool { return r.flags&(changingFlags&^unix.O_CREAT) != 0 }

func openFile(p place, flagsArg int) handler {
	return func(c *call) error {
		return c.openAs(p, openRequest{c.Int(flagsArg), uint32(c.Args[flagsArg+1])})
	}
}

func openWithHow(c *call) error {
	switch size := c.Args[3]; {
	case c.Session.Policy.AllGuards.Hides():
		// With O_PATH it must be left to the kernel, and a racing thread could then clear that flag.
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
	if newer := raw[copy(filter.Bytes(&how), raw):]; len(bytes.Trim(newer, "\x00")) > 0 {
		return unix.E2BIG
	}
	// The kernel checks the flags before it finds that the path is empty.
	if _, err := unix.Openat2(-1, "", &how); errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EAGAIN) {
		return err
	}
	return c.openAs(at(0, 1).with(resolve.FlagsOf(how.Resolve)), openRequest{int(how.Flags), uint32(how.Mode)})
}

func (c *call) openAs(p place, r openRequest) error {
	if r.has(unix.O_PATH) {
		r.flags &= unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	}
	if r.has(unix.O_CREAT) {
		p = p.with(resolve.Creating)
	}
	switch {
	case r.has(unix.O_CREAT | tmpfileBit):
		return unix.EINVAL
	case r.has(unix.O_CREAT | unix.O_EXCL):
		p = p.with(resolve.Entry)
	case r.has(unix.O_NOFOLLOW):
		p = p.with(resolve.NoFollow)
	}
	if r.flags&changingFlags != 0 {
		c.ExcludeChanges()
	}
	if err := c.resolve(p); err != nil {
		return err
	}
	o := &c.Object
	if r.has(unix.O_PATH) && o.Strays {
		// An O_PATH descriptor cannot be handed over. Openat2 cannot be repeated, since its flags are in memory.
		if c.Number != unix.SYS_OPENAT2 && c.source.tracer.CanRespell(c.Thread()) {
			return c.authorizeRespelled(esauth.Open, p.path)
		}
		// A readable one serves nearly as well, but must be judged as one: a symlink may have led anywhere.
		r.flags = r.flags&^unix.O_PATH | unix.O_NONBLOCK
	}
	// Safe to repeat: a failed open changes nothing, and a successful one is never restarted.
	c.open, c.Repeatable = r, true
	op := c.openOperation()
	if served := c.Session.Policy.Served(o); served != nil && op == esauth.Read {
		c.Event.Object = served
		return c.source.network.Serve(c.Call, r.has(unix.O_CLOEXEC))
	}
	switch {
	case op == esauth.Open:
		c.describeOwnership(o)
	case r.has(tmpfileBit):
		c.Event.Unnamed = true
		if err := c.redirectTmpfile(); err != nil {
			return err
		}
	case c.wantsDraft(op):
		return c.Perform(op, c.ifRoom(c.openDraft))
	case op == esauth.Create:
	case op == esauth.DirectoryEnumerate && !o.ByDescriptor:
		c.fillSeed(o)
	case op == esauth.Read && !o.Exists():
		c.noteShadowed()
	case op == esauth.Read && account.Completed(o.Path) != "":
		return c.Authorize(op, func() trap.Reply { return c.GiveText(account.Completed(o.Path), r.has(unix.O_CLOEXEC)) })
	case o.ByDescriptor && c.reopenDescriptor(op):
		return nil
	case o.Stat().IsTerminal():
		return c.openTerminal(op)
	case o.Owner == resolve.SessionProcess && r.writes() && c.mayWriteMemory(o):
		c.Event.Held = policy.WriteAccess
	}
	return c.authorizeOpen(op)
}

func (c *call) openOperation() esauth.Operation {
	r, o := c.open, &c.Object
	switch {
	case r.has(unix.O_PATH):
		return esauth.Open
	case r.has(tmpfileBit), r.has(unix.O_CREAT) && (r.has(unix.O_EXCL) || !o.Exists()):
		return esauth.Create
	case r.writes():
		return esauth.Write
	case r.has(unix.O_CREAT) && !c.Session.Policy.Reach(o.Path).Visible():
		return esauth.Create // it must fail alike whether or not the file exists
	case o.IsDir() && o.Owner != resolve.ForeignProcess:
		return esauth.DirectoryEnumerate
	}
	return esauth.Read
}

// redirectTmpfile serves tmpfile(3), which asks for /tmp whatever TMPDIR says.
func (c *call) redirectTmpfile() error {
	b, o := c.sandbox, &c.Object
	if o.Path != "/tmp" || b.tempDir == "" || b.session.Policy.CanWrite(o.Path) {
		return nil
	}
	o.Close()
	err := c.View().Lookup(o, unix.AT_FDCWD, b.tempDir, 0)
	o.Strays = true
	return err
}

// isHeld reports whether the kernel can be left a call. If not, it notes whether the supervisor may not make it either.
func (c *call) isHeld(use landlock.Use, o *resolve.Object) bool {
	if o == nil || landlock.Holds(c.Session, use, o) {
		return true
	}
	if landlock.Withholds(c.Session, use, o) {
		c.Event.Obstacle, c.Event.Errno = "the kernel's rules leave it out, whatever the grant", unix.EACCES
	}
	return false
}

func (c *call) authorizeOpen(op esauth.Operation) error {
	o := &c.Object
	waitsForPeer := o.Stat().Is(unix.S_IFIFO) && !o.Anonymous && c.open.waitsForPeer() && !c.isPlanted()
	isHeld := c.isHeld(c.open.use(op), o)
	if s := c.seedOfCopy(op); s != nil {
		return c.Perform(op, func() trap.Reply { return c.openCopy(s) })
	}
	if isHeld && !c.guardsNeedOpen(op) {
		if waitsForPeer {
			c.MayBlock()
		}
		return c.Authorize(op, nil)
	}
	if o.Strays && (o.Owner == resolve.SessionProcess || o.Path == "/proc") {
		// Opened here, it would escape the kernel's checks on who opens it.
		c.Event.Obstacle, c.Event.Errno = "a symlink in a private directory leads into /proc", unix.EACCES
	}
	if waitsForPeer {
		return c.Perform(op, c.ifRoom(c.openFIFO))
	}
	return c.Perform(op, c.openForCaller)
}

// guardsNeedOpen reports whether an open must be performed under guards, though its use alone would not say so.
func (c *call) guardsNeedOpen(op esauth.Operation) bool {
	guards := c.Session.Policy.AllGuards
	if op == esauth.DirectoryEnumerate {
		return guards.Hides() && !c.open.has(unix.O_DIRECTORY) // it could be raced to a hidden file
	}
	return op == esauth.Create && c.Session.Policy.OrdersChanges() // the floor would refuse to make the file, even for reading
}

// use is what the floor has to govern, for the kernel to be left this open.
func (r openRequest) use(op esauth.Operation) landlock.Use {
	switch mode := r.flags & unix.O_ACCMODE; {
	case op == esauth.Open:
		return 0
	case op == esauth.DirectoryEnumerate:
		return landlock.List
	case mode == unix.O_ACCMODE:
		return landlock.Write | landlock.Unchecked
	case mode != unix.O_RDONLY:
		return landlock.Write
	case r.has(unix.O_TRUNC):
		return landlock.Shorten
	}
	return landlock.Read
}
