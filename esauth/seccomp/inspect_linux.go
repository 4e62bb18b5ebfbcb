package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
)

// inspection reads the metadata of an existing object for the caller. It is
// needed only in the private /dev/shm, where the kernel would look elsewhere.
type inspection func(*call) reply

// inspect handles a call that reads metadata.
func inspect(p place, op esauth.Operation, redirected inspection) handler {
	proceed := func(c *call, _ event.Verdict) reply { return c.finishInspection(redirected) }
	return func(c *call) error {
		if answered, err := c.resolveInspected(p); answered || err != nil {
			return err
		}
		return c.authorize(op, proceed)
	}
}

func (c *call) resolveInspected(p place) (answered bool, err error) {
	s, err := c.spelling(p)
	if err != nil {
		return false, err
	}
	if s.isDescriptor || s.untrustedPath == "" {
		// This is fstat, as some C libraries spell it, or a call that will fail.
		return true, c.answer(passOn)
	}
	o := &c.object
	c.event.Object = o
	if err := c.resolveSpelling(o, s); err != nil {
		return false, err
	}
	const knownFlags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH | unix.AT_NO_AUTOMOUNT | unix.AT_EACCESS |
		unix.AT_STATX_FORCE_SYNC | unix.AT_STATX_DONT_SYNC
	if o.Redirected && c.option(p.flags)&^knownFlags != 0 {
		return false, unix.EINVAL // the kernel will not see them
	}
	c.describeOwnership(o)
	if s.lookup&resolve.NoFollow != 0 && !c.sandbox.session.Policy.Reach(o.Path).Visible() && o.Stat().Is(unix.S_IFLNK) {
		s.lookup &^= resolve.NoFollow
		if c.resolveSpelling(&c.second, s) == nil {
			c.event.Second = &c.second
			c.describeOwnership(&c.second)
		}
	}
	return false, nil
}

// describeOwnership notes what makes an object the caller's to look at, grant or no grant.
func (c *call) describeOwnership(o *resolve.Object) {
	if o.ByDescriptor {
		c.event.Held = policy.ReadAccess
	} else if resolve.Within(o.Path, "/dev") {
		c.event.Own = c.sandbox.ownsTerminalNode(o)
	}
}

func (c *call) finishInspection(redirected inspection) reply {
	switch o := &c.object; {
	case !o.Redirected || redirected == nil:
		return passOn
	case !o.Exists():
		return failure(o.Missing)
	}
	c.repeatable = true
	return c.asCaller(func() reply { return redirected(c) })
}

func statInto(bufferArg int) inspection {
	return func(c *call) reply {
		var st unix.Stat_t
		if err := unix.Fstat(c.object.Handle(), &st); err != nil {
			return failure(err)
		}
		return done(c.write(bufferArg, filter.Bytes(&st)))
	}
}

func statx(c *call) reply {
	var st unix.Statx_t
	if err := unix.Statx(c.object.Handle(), "", unix.AT_EMPTY_PATH, c.int(3), &st); err != nil {
		return failure(err)
	}
	return done(c.write(4, filter.Bytes(&st)))
}

func statfs(c *call) reply {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(c.object.Handle(), &fs); err != nil {
		return failure(err)
	}
	return done(c.write(1, filter.Bytes(&fs)))
}

func readlinkInto(bufferArg int) inspection {
	return func(c *call) reply {
		size := c.int(bufferArg + 1)
		if size <= 0 || !c.object.Stat().Is(unix.S_IFLNK) {
			return failure(unix.EINVAL)
		}
		target, err := procfs.Readlink(c.object.Handle(), "")
		if err != nil {
			return failure(err)
		}
		target = target[:min(size, len(target))]
		return result(len(target), c.write(bufferArg, []byte(target)))
	}
}

// attributesInto serves getxattr and listxattr, whose buffer is followed by its size.
func attributesInto(bufferArg int, read func(c *call, into []byte) (int, error)) inspection {
	return func(c *call) reply {
		buffer := make([]byte, min(c.Args[bufferArg+1], maxAttributeSize))
		size, err := read(c, buffer)
		if err == nil && len(buffer) > 0 {
			err = c.write(bufferArg, buffer[:size])
		}
		return result(size, err)
	}
}

var (
	getAttribute = attributesInto(2, func(c *call, into []byte) (int, error) {
		name, err := c.attributeName()
		if err != nil {
			return 0, err
		}
		return unix.Getxattr(c.object.HandlePath(), name, into)
	})
	listAttributes = attributesInto(1, func(c *call, into []byte) (int, error) { return unix.Listxattr(c.object.HandlePath(), into) })
)

// unsupported is for what the supervisor cannot do in the caller's place.
func unsupported(*call) reply { return failure(unix.EOPNOTSUPP) }

// checkAccess answers for the grant as well as for the file's mode, so that a
// program does not choose a directory that it will be unable to write.
func checkAccess(p place, modeArg int) handler {
	redirected := func(c *call) reply {
		return done(unix.Faccessat(unix.AT_FDCWD, c.object.HandlePath(), uint32(c.Args[modeArg]), unix.AT_EACCESS))
	}
	proceed := func(c *call, v event.Verdict) reply {
		o, s := &c.object, c.sandbox.session
		isOwn := c.event.Own || o.ByDescriptor || o.Owner != resolve.NoProcess
		if c.int(modeArg)&unix.W_OK != 0 && o.Exists() && !isOwn && !s.Advisory && (v.Root == nil || v.Root.Access < policy.WriteAccess) {
			return failure(unix.EACCES)
		}
		return c.finishInspection(redirected)
	}
	return func(c *call) error {
		if answered, err := c.resolveInspected(p); answered || err != nil {
			return err
		}
		return c.authorize(esauth.MetadataRead, proceed)
	}
}

// watch handles inotify_add_watch.
func watch(c *call) error {
	p := byPath(1)
	if c.int(2)&unix.IN_DONT_FOLLOW != 0 {
		p = p.with(resolve.NoFollow)
	}
	if answered, err := c.resolveInspected(p); answered || err != nil {
		return err
	}
	op := esauth.MetadataRead
	if reach := c.sandbox.session.Policy.Reach(c.object.Path); reach.Root == nil && c.object.IsDir() && (reach.Ancestor || c.object.ByDescriptor) {
		// Its events would name the hidden entries, which an O_PATH descriptor does not show.
		op, c.event.Held = esauth.DirectoryEnumerate, policy.NoAccess
	}
	return c.authorize(op, func(c *call, _ event.Verdict) reply { return c.finishInspection(unsupported) })
}
