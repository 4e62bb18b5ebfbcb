package seccomp

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/filter"
)

// errUnreadable is a caller that the supervisor may not inspect, as after it
// starts a program that can be executed but not read.
var errUnreadable = errors.New("the supervisor cannot read the caller's memory")

func (c *call) tid() int { return int(c.TID) }

// int returns an argument as the kernel reads a C int.
func (c *call) int(arg int) int { return int(int32(c.Args[arg])) }

func (c *call) memory() filter.Memory { return filter.Memory(c.TID) }

func unreadable(err error) error {
	if errors.Is(err, unix.EPERM) {
		return errUnreadable
	}
	return err
}

// text copies the string that an argument points to.
func (c *call) text(arg, limit int) (string, error) {
	text, err := c.memory().String(c.Args[arg], limit)
	return text, unreadable(err)
}

// read copies the bytes that an argument points to.
func (c *call) read(arg int, into []byte) error {
	return unreadable(c.memory().Read(c.Args[arg], into))
}

// write copies a result to where an argument points.
func (c *call) write(arg int, from []byte) error {
	return c.memory().Write(c.Args[arg], from)
}

func (c *call) view() resolve.View { return resolve.View{TID: c.tid(), Surroundings: c.sandbox} }

// absent marks a part that a call does not have.
const absent = -1

// place says which arguments of a call name its file.
type place struct {
	dir, path int
	flags     int // holds AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH
	lookup    resolve.Flags
}

func byPath(path int) place  { return place{dir: absent, path: path, flags: absent} }
func byDescriptor() place    { return place{dir: 0, path: absent, flags: absent} }
func at(dir, path int) place { return place{dir: dir, path: path, flags: absent} }

func (p place) withFlags(arg int) place {
	p.flags = arg
	return p
}

func (p place) with(lookup resolve.Flags) place {
	p.lookup |= lookup
	return p
}

// option returns an argument that only some forms of a call have.
func (c *call) option(arg int) int {
	if arg == absent {
		return 0
	}
	return c.int(arg)
}

// spelling is a file as the caller named it.
type spelling struct {
	dirfd         int
	untrustedPath string
	isDescriptor  bool
	lookup        resolve.Flags
}

func (c *call) spelling(p place) (s spelling, err error) {
	s = spelling{dirfd: unix.AT_FDCWD, lookup: p.lookup}
	if p.dir != absent {
		s.dirfd = c.int(p.dir)
	}
	flags := c.option(p.flags)
	if flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		s.lookup |= resolve.NoFollow
	}
	mayBeEmpty := flags&unix.AT_EMPTY_PATH != 0
	if p.path == absent || mayBeEmpty && c.Args[p.path] == 0 {
		s.isDescriptor = true
		if p.path == absent && s.dirfd < 0 {
			err = unix.EBADF
		}
		return s, err
	}
	s.untrustedPath, err = c.text(p.path, unix.PathMax)
	s.isDescriptor = mayBeEmpty && s.untrustedPath == ""
	return s, err
}

func (c *call) resolveSpelling(into *resolve.Object, s spelling) error {
	if s.isDescriptor {
		return c.view().Descriptor(into, s.dirfd)
	}
	return c.view().Lookup(into, s.dirfd, s.untrustedPath, s.lookup)
}

// resolve finds the event's object.
func (c *call) resolve(p place) error {
	s, err := c.spelling(p)
	if err != nil {
		return err
	}
	c.event.Object = &c.object
	return c.resolveSpelling(&c.object, s)
}

// resolveSecond finds the new name in a rename or link.
func (c *call) resolveSecond(p place) error {
	s, err := c.spelling(p.with(resolve.Entry))
	if err != nil {
		return err
	}
	c.event.Second = &c.second
	return c.resolveSpelling(&c.second, s)
}
