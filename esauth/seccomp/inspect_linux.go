package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// inspection reads the metadata of an existing object for the caller. It is
// needed only in a private directory, where the kernel would look elsewhere.
// It is nil for a call that the supervisor cannot make in the caller's place.
type inspection func(*call) trap.Reply

// inspect handles a call that reads metadata.
func inspect(p place, op esauth.Operation, redirected inspection) handler {
	return func(c *call) error {
		if answered, err := c.resolveInspected(p); answered || err != nil {
			return err
		}
		return c.authorizeInspection(p, op, redirected)
	}
}

// ofHostsFile handles a call that reads what the view's skeleton does not pass on.
func ofHostsFile(p place, redirected inspection) handler {
	return func(c *call) error {
		if answered, err := c.resolveInspected(p); answered || err != nil {
			return err
		}
		c.Object.Strays = c.Object.Strays || c.isServed(&c.Object)
		return c.authorizeInspection(p, esauth.MetadataRead, redirected)
	}
}

func (c *call) resolveInspected(p place) (answered bool, err error) {
	s, err := c.spelling(p)
	if err != nil {
		return false, err
	}
	if s.isDescriptor || s.untrustedPath == "" {
		// This is fstat, as some C libraries spell it, or a call that will fail.
		return true, c.Reply(trap.PassOn)
	}
	if err := c.resolveMetadata(s); err != nil {
		return false, err
	}
	const knownFlags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH | unix.AT_NO_AUTOMOUNT | unix.AT_EACCESS |
		unix.AT_STATX_FORCE_SYNC | unix.AT_STATX_DONT_SYNC
	if c.Object.Strays && c.option(p.flags)&^knownFlags != 0 {
		return false, unix.EINVAL // the call is performed here, so the kernel will not check its flags
	}
	return false, nil
}

// resolveMetadata fills in the event of a metadata read.
func (c *call) resolveMetadata(s spelling) error {
	o := &c.Object
	c.Event.Object = o
	if err := c.resolveSpelling(o, s); err != nil {
		return err
	}
	c.describeOwnership(o)
	c.Event.NoFollow = s.lookup&resolve.NoFollow != 0
	if c.Event.NoFollow && !c.Session.Policy.Reach(o.Path).Visible() && o.Stat().Is(unix.S_IFLNK) {
		s.lookup &^= resolve.NoFollow
		if c.resolveSpelling(&c.Second, s) == nil {
			c.Event.Second = &c.Second
			c.describeOwnership(&c.Second)
		}
	}
	return nil
}

// describeOwnership notes what makes an object the caller's to look at, grant or no grant.
func (c *call) describeOwnership(o *resolve.Object) {
	if o.ByDescriptor {
		c.Event.Held = policy.ReadAccess
	} else if resolve.Within(o.Path, "/dev") {
		c.Event.Own = c.sandbox.ownsTerminalNode(o)
	}
}

func (c *call) authorizeInspection(p place, op esauth.Operation, redirected inspection) error {
	switch o := &c.Object; {
	case !o.Strays:
		return c.Authorize(op, nil)
	case !o.Exists():
		return c.Authorize(op, func() trap.Reply { return trap.Failure(o.Missing) })
	case redirected == nil:
		return c.authorizeRespelled(op, p.path)
	}
	c.Repeatable = true
	return c.Perform(op, func() trap.Reply { return redirected(c) })
}

// copyOut serves a call that fills in a structure.
func copyOut[T any](c *call, bufferArg int, read func(handle int, into *T) error) trap.Reply {
	var value T
	if err := read(c.Object.Handle(), &value); err != nil {
		return trap.Failure(err)
	}
	return trap.Done(c.Write(bufferArg, filter.Bytes(&value)))
}

func statInto(bufferArg int) inspection {
	return func(c *call) trap.Reply { return copyOut(c, bufferArg, unix.Fstat) }
}

func statx(c *call) trap.Reply {
	return copyOut(c, 4, func(handle int, st *unix.Statx_t) error {
		return unix.Statx(handle, "", unix.AT_EMPTY_PATH, c.Int(3), st)
	})
}

func statfs(c *call) trap.Reply { return copyOut(c, 1, unix.Fstatfs) }

func readlink(p place) handler {
	p = p.with(resolve.NoFollow)
	return func(c *call) error {
		if answered, err := c.resolveInspected(p); answered || err != nil {
			return err
		}
		if resolve.Within(c.Object.Path, "/usr") && c.Object.Stat().Is(unix.S_IFLNK) {
			c.Session.Policy.NoteLink(c.Object.Path) // realpath goes on to the target by its own name
		}
		c.Object.Strays = c.Object.Strays || c.linksIntoStore()
		return c.authorizeInspection(p, esauth.MetadataRead, readlinkInto(p.path+1))
	}
}

func readlinkInto(bufferArg int) inspection {
	return func(c *call) trap.Reply {
		size := c.Int(bufferArg + 1)
		if size <= 0 || !c.Object.Stat().Is(unix.S_IFLNK) {
			return trap.Failure(unix.EINVAL)
		}
		target, err := procfs.Readlink(c.Object.Handle(), "")
		if err != nil {
			return trap.Failure(err)
		}
		if c.Object.Owner == resolve.SessionProcess {
			target = c.Session.Policy.Name(target)
		}
		target = target[:min(size, len(target))]
		return trap.Result(len(target), c.Write(bufferArg, []byte(target)))
	}
}

// attributesInto serves getxattr and listxattr, whose buffer is followed by its size.
func attributesInto(bufferArg int, read func(c *call, into []byte) (int, error)) inspection {
	return func(c *call) trap.Reply {
		buffer := make([]byte, min(c.Args[bufferArg+1], maxAttributeSize))
		size, err := read(c, buffer)
		if err == nil && len(buffer) > 0 {
			err = c.Write(bufferArg, buffer[:size])
		}
		return trap.Result(size, err)
	}
}

var (
	getAttribute = attributesInto(2, func(c *call, into []byte) (int, error) {
		name, err := c.attributeName()
		if err != nil {
			return 0, err
		}
		return unix.Getxattr(c.Object.HandlePath(), name, into)
	})
	listAttributes = attributesInto(1, func(c *call, into []byte) (int, error) { return unix.Listxattr(c.Object.HandlePath(), into) })
)

// attributes handles a call that reads extended attributes.
func attributes(p place, redirected inspection) handler {
	ask := metadata(p, redirected)
	return func(c *call) error {
		c.Event.Attributes = true
		return ask(c)
	}
}

func checkAccess(p place, modeArg int) handler {
	ask := ofHostsFile(p, func(c *call) trap.Reply {
		return trap.Done(unix.Faccessat(unix.AT_FDCWD, c.Object.HandlePath(), uint32(c.Args[modeArg]), unix.AT_EACCESS))
	})
	return func(c *call) error {
		c.Event.TestsWrite = c.Int(modeArg)&unix.W_OK != 0
		return ask(c)
	}
}

// watch handles inotify_add_watch.
func watch(c *call) error {
	p := byPath(1)
	if c.Int(2)&unix.IN_DONT_FOLLOW != 0 {
		p = p.with(resolve.NoFollow)
	}
	if answered, err := c.resolveInspected(p); answered || err != nil {
		return err
	}
	op := esauth.MetadataRead
	if c.Object.IsDir() && c.Session.Policy.AllGuards.Hides() {
		c.Event.NoFollow = false // it shows more of a directory than lstat does
	}
	if reach := c.Session.Policy.Reach(c.Object.Path); reach.Root == nil && c.Object.IsDir() && (reach.Ancestor || c.Object.ByDescriptor) {
		// A watch reports the names in the directory, so it takes the right to list that.
		op, c.Event.Held = esauth.DirectoryEnumerate, policy.NoAccess
	}
	return c.authorizeInspection(p, op, nil)
}
