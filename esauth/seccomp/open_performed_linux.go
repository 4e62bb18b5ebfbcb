package seccomp

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/trap"
)

func (c *call) openForCaller() trap.Reply {
	r, o := c.Flags, &c.Object
	flags := int(r & (operation.Changing | statusFlags | unix.O_EXCL))
	var fd int
	var isCrowded bool
	var err error
	if r&(unix.O_CREAT|unix.O_TRUNC) != 0 || o.Stat().Is(unix.S_IFIFO) {
		if isCrowded, err = c.NeedRoom(1); err != nil {
			return trap.Failure(err)
		}
	}
	switch {
	case o.CutShort:
		err = o.Missing
	case r.Has(unix.O_CREAT|unix.O_EXCL) && o.Exists() && (!o.WantsDir || o.EndsInDots()):
		err = unix.EEXIST
	case r.Has(unix.O_CREAT) && (o.WantsDir || o.IsDir()):
		err = unix.EISDIR
	case r.Has(unix.O_CREAT) && (o.Missing == unix.ENOENT || r.Has(unix.O_EXCL)):
		return c.giveNewFile(flags)
	case !o.Exists():
		err = o.Missing
	case c.isPlanted():
		err = unix.EACCES
	case r.Has(operation.Unnamed):
		mode := c.newMode(o.HandlePath(), c.mode)
		fd, err = c.openUnderOwnRules(func() (int, error) { return unix.Openat(o.Handle(), ".", flags|unix.O_CLOEXEC, mode) })
	case isCrowded && c.canEmptyLater():
		return c.giveAndEmpty(flags &^ (unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC))
	default:
		fd, err = c.reopen(flags &^ (unix.O_CREAT | unix.O_EXCL))
	}
	return c.Give(fd, err, c.closesOnExec())
}

// giveNewFile removes the file again if it cannot be handed over, as when another thread has just taken the caller's last descriptor.
func (c *call) giveNewFile(flags int) trap.Reply {
	fd, err := c.create(flags | unix.O_EXCL)
	if errors.Is(err, unix.EEXIST) && flags&unix.O_EXCL == 0 {
		fd, err = c.create(flags) // someone else was first, so it is not ours to remove
		return c.Give(fd, err, c.closesOnExec())
	} else if err != nil {
		return c.Give(fd, err, false)
	}
	defer unix.Close(fd)
	number, err := c.Listener.Install(c.ID, fd, c.closesOnExec())
	if err != nil {
		_ = inParent(&c.Object, func(dir int, name string) error { return removeIfUnused(dir, name, fd) })
	}
	return trap.Result(number, err)
}

// removeIfUnused leaves a file that a process outside has written to or replaced.
func removeIfUnused(dir int, name string, fd int) error {
	var made, now unix.Stat_t
	err := errors.Join(unix.Fstat(fd, &made), unix.Fstatat(dir, name, &now, unix.AT_SYMLINK_NOFOLLOW))
	if err != nil || now.Dev != made.Dev || now.Ino != made.Ino || now.Size != 0 {
		return err
	}
	return unix.Unlinkat(dir, name, 0)
}

// canEmptyLater reports whether the open empties a file, and ftruncate would be allowed just where O_TRUNC is.
// That is not so for a file that may only be appended to, or under a program's own Landlock rules.
func (c *call) canEmptyLater() bool {
	r, mode := c.Flags, c.Flags&unix.O_ACCMODE
	ownRules, err := c.OwnRules.Of(c.Thread())
	return r.Has(unix.O_TRUNC) && !r.Has(unix.O_APPEND) && (mode == unix.O_WRONLY || mode == unix.O_RDWR) &&
		c.Object.Stat().Is(unix.S_IFREG) && !c.Object.Anonymous && ownRules == nil && err == nil
}

// giveAndEmpty empties the file once the caller has its descriptor, and before the call returns. It is
// not the usual way, since some filesystems copy or fetch all of a file that is opened without O_TRUNC.
func (c *call) giveAndEmpty(flags int) trap.Reply {
	fd, err := c.reopen(flags)
	if err != nil {
		return c.Give(fd, err, false)
	}
	defer unix.Close(fd)
	number, err := c.Listener.Install(c.ID, fd, c.closesOnExec())
	if err == nil {
		err = unix.Ftruncate(fd, 0)
	}
	return trap.Result(number, err)
}

// ifRoom guards an open that leaves a trace even if its descriptor is closed at once.
func (c *call) ifRoom(open func() trap.Reply) func() trap.Reply {
	return func() trap.Reply {
		if _, err := c.NeedRoom(1); err != nil {
			return trap.Failure(err)
		}
		return open()
	}
}

func (c *call) create(flags int) (int, error) {
	if c.Event.MustCreate {
		flags |= unix.O_EXCL
	}
	mode := c.newMode(resolve.Dir(c.Object.Path), c.mode&0o7777)
	return c.openUnderOwnRules(func() (int, error) { return create(&c.Object, flags, mode) })
}

func (c *call) isPlanted() bool { return c.Flags.Has(unix.O_CREAT) && c.Object.RefusesCreate() }

func create(o *resolve.Object, flags int, mode uint32) (fd int, err error) {
	name := o.Path
	if resolve.IsDeep(name) {
		err = inParent(o, func(dir int, name string) (err error) {
			fd, err = unix.Openat(dir, name, flags|unix.O_EXCL|unix.O_CLOEXEC, mode)
			return err
		})
		return fd, err
	}
	fd, err = resolve.OpenCanonical(name, flags|unix.O_EXCL, mode)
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

// reopen opens the very file that was checked.
func (c *call) reopen(flags int) (int, error) {
	reopen := c.Object.Reopen
	if mounts := c.source.mounts; mounts != nil {
		if inMounts := mounts.Reopener(c.Call, flags); inMounts != nil {
			reopen = inMounts
		}
	}
	return c.openUnderOwnRules(func() (int, error) { return reopen(flags) })
}

func (c *call) openUnderOwnRules(open func() (int, error)) (fd int, err error) {
	err = c.UnderOwnRules(func() (err error) {
		fd, err = open()
		return err
	})
	return fd, err
}

// newMode returns the mode to ask for a file that is made in a directory.
func (c *call) newMode(dir string, mode uint32) uint32 {
	if resolve.InheritsMode(dir) {
		return mode
	}
	return mode &^ c.Umask()
}
