package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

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
	return c.Int(arg)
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
		s.dirfd = c.Int(p.dir)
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
	s.untrustedPath, err = c.Text(p.path, unix.PathMax)
	s.isDescriptor = mayBeEmpty && s.untrustedPath == ""
	return s, err
}

func (c *call) resolveSpelling(into *resolve.Object, s spelling) error {
	if s.isDescriptor {
		return c.View().Descriptor(into, s.dirfd)
	}
	err := c.View().Lookup(into, s.dirfd, s.untrustedPath, s.lookup)
	if err == nil && s.lookup&resolve.Entry == 0 && c.fetchSeed(into) {
		into.Close()
		return c.View().Lookup(into, s.dirfd, s.untrustedPath, s.lookup)
	}
	return err
}

// resolve finds the event's object.
func (c *call) resolve(p place) error {
	s, err := c.spelling(p)
	if err != nil {
		return err
	}
	c.Event.Object = &c.Object
	return c.resolveSpelling(&c.Object, s)
}

// resolveBoth finds the old name and the new one in a rename or link.
func (c *call) resolveBoth(from, to place) error {
	c.ExcludeChanges()
	if err := c.resolve(from); err != nil {
		return err
	}
	s, err := c.spelling(to.with(resolve.Entry))
	if err != nil {
		return err
	}
	c.Event.Second = &c.Second
	return c.resolveSpelling(&c.Second, s)
}
