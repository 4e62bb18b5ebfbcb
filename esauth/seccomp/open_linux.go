package seccomp

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/landlock"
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
		return c.openAs(p, openRequest{c.int(flagsArg), uint32(c.Args[flagsArg+1])})
	}
}

func openWithHow(c *call) error {
	var how unix.OpenHow
	if c.Args[3] < unix.SizeofOpenHow {
		return unix.EINVAL
	}
	if err := c.read(2, filter.Bytes(&how)); err != nil {
		return err
	}
	p := at(0, 1)
	if how.Resolve&unix.RESOLVE_IN_ROOT != 0 {
		p = p.with(resolve.InRoot)
	}
	return c.openAs(p, openRequest{int(how.Flags), uint32(how.Mode)})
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
	if err := c.resolve(p); err != nil {
		return err
	}
	o := &c.object
	if r.has(unix.O_PATH) && o.Redirected {
		// An O_PATH descriptor cannot be handed over. A readable one serves as
		// well, but must be judged as one: a symlink may have led anywhere.
		r.flags = r.flags&^unix.O_PATH | unix.O_NONBLOCK
	}
	// Handing a descriptor over holds the caller, and a failed open can be tried again.
	c.open, c.repeatable = r, true
	op := c.openOperation()
	if op == esauth.Read {
		if text, isVirtual := c.resolverFile(); isVirtual {
			return c.serveText(text)
		}
	}
	switch {
	case op == esauth.Open:
		c.describeOwnership(o)
	case r.has(tmpfileBit):
		c.event.Unnamed = true
		if err := c.redirectTmpfile(); err != nil {
			return err
		}
	case op == esauth.Create:
	case o.ByDescriptor && c.reopenDescriptor(op):
		return nil
	case o.Stat().IsTerminal():
		return c.openTerminal(op)
	case o.Owner == resolve.SessionProcess && r.writes() && c.mayWriteMemory(o):
		c.event.Held = policy.WriteAccess
	}
	return c.authorize(op, (*call).finishOpen)
}

func (c *call) openOperation() esauth.Operation {
	r, o := c.open, &c.object
	switch {
	case r.has(unix.O_PATH):
		return esauth.Open
	case r.has(tmpfileBit), r.has(unix.O_CREAT) && (r.has(unix.O_EXCL) || !o.Exists()):
		return esauth.Create
	case r.writes():
		return esauth.Write
	case r.has(unix.O_CREAT) && !c.sandbox.session.Policy.Reach(o.Path).Visible():
		return esauth.Create // it must fail alike whether or not the file exists
	case o.IsDir() && o.Owner != resolve.ForeignProcess:
		return esauth.DirectoryEnumerate
	}
	return esauth.Read
}

// redirectTmpfile serves tmpfile(3), which asks for /tmp whatever TMPDIR says.
func (c *call) redirectTmpfile() error {
	b, o := c.sandbox, &c.object
	if o.Path != "/tmp" || b.tempDir == "" || b.session.Policy.Reach(o.Path).Allows(policy.WriteAccess) {
		return nil
	}
	o.Close()
	err := c.view().Lookup(o, unix.AT_FDCWD, b.tempDir, 0)
	o.Redirected = true
	return err
}

func (c *call) finishOpen(v event.Verdict) reply {
	if !c.mustOpenForCaller(v.Root) {
		return passOn
	}
	if v.Root == nil && c.object.Redirected {
		return failure(unix.EACCES)
	}
	if o := &c.object; o.Stat().Is(unix.S_IFIFO) && !o.Anonymous && c.open.waitsForPeer() {
		return c.openFIFO()
	}
	return c.asCaller(c.openForCaller)
}

// slipsPast reports whether Landlock would let an open with these flags do what
// it should not, were the path changed after the check.
func (r openRequest) slipsPast(abi landlock.ABI) bool {
	// The first asks neither to read nor to write, and so may open anything. The
	// second could empty any file that can be read.
	return r.has(unix.O_ACCMODE) || r.has(unix.O_TRUNC) && r.flags&unix.O_ACCMODE == unix.O_RDONLY && abi < landlock.Truncate
}

// mustOpenForCaller reports whether Landlock's answer would differ from ours.
func (c *call) mustOpenForCaller(root *policy.Root) bool {
	r, o := c.open, &c.object
	switch {
	case o.Redirected:
		return true
	case r.has(unix.O_PATH) || c.sandbox.session.Advisory:
		return false
	case r.slipsPast(c.source.config.ABI):
		return true
	case root == nil:
		return r.writes() // the session's own entry in /proc
	case root.Anchor == nil:
		return true
	}
	// A rule is tied to an inode, and editors save by replacing it.
	return o.Exists() && !root.Anchor.IsDir() && root.Anchor.Stat().ID != o.Stat().ID
}

func (c *call) openForCaller() reply {
	r, o := c.open, &c.object
	flags := r.flags & (changingFlags | statusFlags | unix.O_EXCL)
	var fd int
	var err error
	switch {
	case o.CutShort:
		err = o.Missing
	case r.has(unix.O_CREAT|unix.O_EXCL) && o.Exists() && (!o.WantsDir || endsInDots(o)):
		err = unix.EEXIST
	case r.has(unix.O_CREAT) && (o.WantsDir || o.IsDir()):
		err = unix.EISDIR
	case r.has(unix.O_CREAT) && (o.Missing == unix.ENOENT || r.has(unix.O_EXCL)):
		fd, err = c.createForCaller(flags)
	case !o.Exists():
		err = o.Missing
	case r.has(tmpfileBit):
		fd, err = unix.Openat(o.Handle(), ".", flags|unix.O_CLOEXEC, r.mode&^c.umask())
	default:
		fd, err = o.Reopen(flags &^ (unix.O_CREAT | unix.O_EXCL))
	}
	return c.give(fd, err, r.has(unix.O_CLOEXEC))
}

func (c *call) createForCaller(flags int) (int, error) {
	name, mode := c.object.Path, c.open.mode&0o7777&^c.umask()
	fd, err := resolve.OpenCanonical(name, flags|unix.O_EXCL, mode)
	if !errors.Is(err, unix.EEXIST) || flags&unix.O_EXCL != 0 {
		return fd, err
	}
	// Someone else was first, and what they made could be a FIFO.
	fd, err = resolve.OpenCanonical(name, flags|unix.O_NOCTTY|unix.O_NONBLOCK, mode)
	if err == nil && flags&unix.O_NONBLOCK == 0 {
		_ = unix.SetNonblock(fd, false)
	}
	return fd, err
}
