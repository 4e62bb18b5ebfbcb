package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

// Landlock does not govern metadata. So each change is made here, on the handle
// that was checked, from values that were copied beforehand.

func (c *call) modify(p place, change func(*resolve.Object) error) error {
	if c.option(p.flags)&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return unix.EINVAL
	}
	if err := c.buildChange(p, c.BuildAlteration); err != nil {
		return err
	}
	o := &c.Object
	if p.path == absent {
		if info, _ := procfs.DescriptorInfo(o.PID, o.FD); info.Bits("flags", 8)&unix.O_PATH != 0 {
			return unix.EBADF // fchmod and its kin need an open file
		}
	}
	return c.run(absent, func(c *call) trap.Reply {
		if !o.Exists() {
			return trap.Failure(o.Missing)
		}
		return trap.Done(change(o))
	})
}

func chmod(p place, modeArg int) handler {
	return func(c *call) error {
		c.Repeatable = true
		return c.modify(p, func(o *resolve.Object) error {
			if o.Stat().Is(unix.S_IFLNK) {
				return unix.EOPNOTSUPP
			}
			return unix.Chmod(o.HandlePath(), uint32(c.Args[modeArg])&0o7777)
		})
	}
}

func chown(p place, userArg int) handler {
	return func(c *call) error {
		c.Repeatable = true
		return c.modify(p, func(o *resolve.Object) error {
			user, group := c.Int(userArg), c.Int(userArg+1)
			if c.source.mounts != nil {
				user, group = c.source.mounts.HostOwner(user, group)
			}
			return unix.Fchownat(o.Handle(), "", user, group, unix.AT_EMPTY_PATH)
		})
	}
}

// timeFormat reads the two timestamps that an argument points to.
type timeFormat func(c *call, arg int) ([]unix.Timespec, error)

func nanoseconds(c *call, arg int) ([]unix.Timespec, error) {
	var times [2]unix.Timespec
	err := c.Read(arg, filter.Bytes(&times))
	return times[:], err
}

func setTimes(p place, timesArg int, read timeFormat) handler {
	return func(c *call) (err error) {
		var times []unix.Timespec // nil means now
		if c.Args[timesArg] != 0 {
			if times, err = read(c, timesArg); err != nil {
				return err
			}
			if times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT {
				return c.Reply(trap.Done(nil)) // the kernel does not even look for the file
			}
		}
		file := p
		if p.dir != absent && c.Args[p.path] == 0 && c.Int(p.dir) != unix.AT_FDCWD {
			file = byDescriptor()
		}
		c.Event.TimesOnly, c.Repeatable = true, true
		return c.modify(file, func(o *resolve.Object) error {
			return unix.UtimesNanoAt(unix.AT_FDCWD, o.HandlePath(), times, 0)
		})
	}
}

// The kernel's bounds on an extended attribute.
const (
	maxAttributeName = 256
	maxAttributeSize = 64 << 10
)

func (c *call) attributeName() (string, error) {
	name, err := c.Text(1, maxAttributeName)
	if err == unix.ENAMETOOLONG {
		err = unix.ERANGE
	}
	return name, err
}

func setAttribute(p place) handler {
	return func(c *call) error {
		name, err := c.attributeName()
		if err != nil {
			return err
		}
		if c.Args[3] > maxAttributeSize {
			return unix.E2BIG
		}
		value := make([]byte, c.Args[3])
		if err := c.Read(2, value); err != nil {
			return err
		}
		flags := c.Int(4)
		return c.modify(p, func(o *resolve.Object) error { return unix.Setxattr(o.HandlePath(), name, value, flags) })
	}
}

func removeAttribute(p place) handler {
	return func(c *call) error {
		name, err := c.attributeName()
		if err != nil {
			return err
		}
		return c.modify(p, func(o *resolve.Object) error { return unix.Removexattr(o.HandlePath(), name) })
	}
}

// setInodeFlags handles the ioctls behind chattr, whose argument is size bytes.
func (c *call) setInodeFlags(size int) error {
	value := make([]byte, size)
	if err := c.Read(2, value); err != nil {
		return err
	}
	return c.modify(byDescriptor(), func(o *resolve.Object) error {
		if !o.IsDir() && !o.Stat().Is(unix.S_IFREG) {
			return unix.ENOTTY
		}
		fd, err := o.Reopen(unix.O_RDONLY | unix.O_NONBLOCK)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return unix.IoctlSetString(fd, uint(uint32(c.Args[1])), string(value))
	})
}

func truncate(c *call) error {
	if err := c.buildChange(byPath(0), c.BuildTruncation); err != nil {
		return err
	}
	o := &c.Object
	return c.run(absent, func(c *call) trap.Reply {
		if !o.Exists() {
			return trap.Failure(o.Missing)
		}
		length := int64(c.Args[1])
		if c.outgrowsLimit(length) {
			_ = unix.Tgkill(procfs.Leader(c.Thread()), c.Thread(), unix.SIGXFSZ)
			return trap.Failure(unix.EFBIG)
		}
		return trap.Done(c.UnderOwnRules(func() error { return unix.Truncate(o.HandlePath(), length) }))
	})
}

// outgrowsLimit reports whether the caller's RLIMIT_FSIZE is all that keeps the object from this length.
func (c *call) outgrowsLimit(length int64) bool {
	o := &c.Object
	var limit unix.Rlimit
	return o.Stat().Is(unix.S_IFREG) && length > o.Stat().Size &&
		unix.Prlimit(c.Thread(), unix.RLIMIT_FSIZE, nil, &limit) == nil && uint64(length) > limit.Cur &&
		unix.Faccessat(unix.AT_FDCWD, o.HandlePath(), unix.W_OK, unix.AT_EACCESS) == nil
}
