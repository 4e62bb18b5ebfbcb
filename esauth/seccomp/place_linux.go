package seccomp

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
)

// absent marks a part that a call does not have.
const absent = -1

// place says which arguments of a call name its file.
type place struct {
	dir, path int
	flags     int // the argument with AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH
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

// name copies the arguments that name a file.
func (c *call) name(p place) (name operation.Name, err error) {
	name = operation.Name{Dir: unix.AT_FDCWD, Lookup: p.lookup}
	if p.dir != absent {
		name.Dir = c.Int(p.dir)
	}
	flags := c.option(p.flags)
	if flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		name.Lookup |= resolve.NoFollow
	}
	mayBeEmpty := flags&unix.AT_EMPTY_PATH != 0
	if p.path == absent || mayBeEmpty && c.Args[p.path] == 0 {
		name.IsDescriptor = true
		if p.path == absent && name.Dir < 0 {
			err = unix.EBADF
		}
		return name, err
	}
	name.UntrustedPath, err = c.Text(p.path, unix.PathMax)
	name.IsDescriptor = mayBeEmpty && name.UntrustedPath == ""
	return name, err
}

func (c *call) buildChange(p place, build func(operation.Viewer, operation.Name) error) error {
	name, err := c.name(p)
	if err != nil {
		return err
	}
	c.ExcludeChanges()
	return build(c, name)
}

func (c *call) buildMove(from, to place, build func(v operation.Viewer, from, to operation.Name) error) error {
	newName, err := c.name(to)
	if err != nil {
		return err
	}
	return c.buildChange(from, func(v operation.Viewer, old operation.Name) error { return build(v, old, newName) })
}
