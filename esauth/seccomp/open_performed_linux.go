package seccomp

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/blocking"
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
		open := func() (int, error) { return unix.Openat(o.Handle(), ".", flags|unix.O_CLOEXEC, mode) }
		fd, err = c.openUnderOwnRules(open)
	case isCrowded && c.canEmptyLater():
		return c.giveAndEmpty(flags &^ (unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC))
	default:
		fd, err = c.reopen(flags &^ (unix.O_CREAT | unix.O_EXCL))
	}
	return c.Give(fd, err, c.closesOnExec())
}

// giveNewFile removes the file again if it cannot be handed over, as when another thread has just taken the caller's
// last descriptor.
func (c *call) giveNewFile(flags int) trap.Reply {
	fd, err := c.create(flags | unix.O_EXCL)
	if errors.Is(err, unix.EEXIST) && flags&unix.O_EXCL == 0 {
		fd, err = c.create(flags) // another process made the file first, so it must not be removed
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
// The two differ for a file that may only be appended to, or under a program's own Landlock rules.
func (c *call) canEmptyLater() bool {
	r, mode := c.Flags, c.Flags&unix.O_ACCMODE
	ownRules, err := c.OwnRules.Of(c.Thread())
	return r.Has(unix.O_TRUNC) && !r.Has(unix.O_APPEND) && (mode == unix.O_WRONLY || mode == unix.O_RDWR) &&
		c.Object.Stat().Is(unix.S_IFREG) && !c.Object.Anonymous && ownRules == nil && err == nil
}

// giveAndEmpty empties the file once the caller has its descriptor, and before the call returns. Only a caller near its
// limit on descriptors is served so, since some filesystems copy or fetch all of a file that is opened without O_TRUNC.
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

func (c *call) create(flags int) (int, error) {
	if c.Event.MustCreate {
		flags |= unix.O_EXCL
	}
	mode := c.newMode(resolve.Dir(c.Object.Path), c.mode&0o7777)
	return c.openUnderOwnRules(func() (int, error) { return create(&c.Object, flags, mode) })
}

// isPlanted reports whether the sysctls fs.protected_regular and fs.protected_fifos would refuse the open.
func (c *call) isPlanted() bool { return c.Flags.Has(unix.O_CREAT) && c.Object.RefusesCreate() }

func create(o *resolve.Object, flags int, mode uint32) (fd int, err error) {
	if resolve.IsDeep(o.Path) {
		err = inParent(o, func(dir int, name string) (err error) {
			fd, err = unix.Openat(dir, name, flags|unix.O_EXCL|unix.O_CLOEXEC, mode)
			return err
		})
		return fd, err
	}
	fd, err = resolve.OpenCanonical(o.OnHost(), flags|unix.O_EXCL, mode)
	if !errors.Is(err, unix.EEXIST) || flags&unix.O_EXCL != 0 {
		return fd, err
	}
	// Another process made the file first, and the file could be a FIFO.
	fd, err = resolve.OpenCanonical(o.OnHost(), flags|unix.O_NOCTTY|unix.O_NONBLOCK, mode)
	if err == nil && flags&unix.O_NONBLOCK == 0 {
		_ = unix.SetNonblock(fd, false)
	}
	return fd, err
}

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
	masked := mode &^ c.Umask()
	if masked != mode && resolve.InheritsMode(dir) {
		return mode
	}
	return masked
}

// Opening a FIFO waits for its other end. The supervisor must not wait in the
// kernel: the thread, and its end of the FIFO, would stay after the caller died.

func waitsForPeer(r operation.OpenFlags) bool {
	mode := r & unix.O_ACCMODE
	return (mode == unix.O_RDONLY || mode == unix.O_WRONLY) && r&(unix.O_NONBLOCK|unix.O_DIRECTORY) == 0 &&
		!r.Has(unix.O_CREAT|unix.O_EXCL)
}

func (c *call) openFIFO() trap.Reply {
	if _, err := c.NeedRoom(1); err != nil { // the other end would notice even an open that is closed at once
		return trap.Failure(err)
	}
	flags := int(c.Flags&(unix.O_ACCMODE|statusFlags)) | unix.O_NONBLOCK
	c.AdmitChanges() // the other end has yet to be opened
	wait := trap.Wait{Call: c.Call}
	var fd int
	var err error
	interruption := wait.Poll(func() bool {
		fd, err = c.reopen(flags)
		return !errors.Is(err, unix.ENXIO) // how a writer is told that nobody reads
	})
	if interruption != nil || err != nil {
		return trap.Failure(cmp.Or(interruption, err))
	}
	if flags&unix.O_ACCMODE == unix.O_RDONLY {
		// A writer that came just before the signal has written to this reader, so the open succeeds.
		err := wait.Poll(func() bool { return hasMetWriter(fd) })
		if err != nil && !hasMetWriter(fd) {
			_ = unix.Close(fd)
			return trap.Failure(err)
		}
	}
	_ = unix.SetNonblock(fd, false)
	return c.Give(fd, nil, c.closesOnExec())
}

// hasMetWriter reports whether a FIFO has had a writer since reader was opened.
func hasMetWriter(reader int) bool {
	if blocking.Ready(reader, unix.POLLIN, 0) != 0 {
		return true // a writer has written, or has left
	}
	// Only a read tells a silent writer from none, and tee is a read that consumes nothing.
	var sink [2]int
	if unix.Pipe2(sink[:], unix.O_CLOEXEC) != nil {
		return false
	}
	defer unix.Close(sink[0])
	defer unix.Close(sink[1])
	n, err := unix.Tee(reader, sink[1], 1, unix.SPLICE_F_NONBLOCK)
	return n > 0 || errors.Is(err, unix.EAGAIN)
}
