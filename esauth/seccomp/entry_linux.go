package seccomp

import (
	"crypto/rand"
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
)

type entryChange func(dir int, name string) error

// changeEntry runs an operation that adds or removes a name. Under a layer the lookup decides whether the name is
// taken, since the host may have a file whose deletion is held.
func (c *call) changeEntry(change entryChange) error {
	return c.run(absent, func(c *call) trap.Reply {
		if o := &c.Object; c.Event.IsLayered && c.Kind == esauth.Create && o.Exists() {
			return trap.Failure(unix.EEXIST)
		} else if c.Event.IsLayered && c.Kind != esauth.Create && !o.Exists() {
			return trap.Failure(errorWithout(o, change))
		}
		return trap.Done(c.UnderOwnRules(func() error { return inParent(&c.Object, change) }))
	})
}

// errorWithout returns the error of a change to a missing file. The kernel may first find fault with a second path, so
// the change is tried on a name that no file has.
func errorWithout(o *resolve.Object, change entryChange) error {
	if o.Missing != unix.ENOENT && o.Missing != unix.ENAMETOOLONG {
		return o.Missing
	}
	return inParent(o, func(dir int, name string) error {
		if o.Missing == unix.ENOENT || len(name) <= unix.NAME_MAX {
			name = rand.Text()
		}
		return change(dir, name)
	})
}

// makeEntry handles a call that makes a directory, a symlink or a node.
func (c *call) makeEntry(p place, made event.Change, change entryChange) error {
	build := func(v operation.Viewer, name operation.Name) error { return c.BuildCreate(v, name, made) }
	if err := c.buildChange(p, build); err != nil {
		return err
	}
	return c.changeEntry(change)
}

// inParent applies a change at the path that was checked.
func inParent(o *resolve.Object, change entryChange) error {
	if o.CutShort {
		return o.Missing
	}
	if o.EndsInDots() {
		return change(o.Handle(), path.Base(o.Requested)) // fails, with the errno that this call gives
	}
	dir, err := o.OpenParent()
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	name := path.Base(o.OnHost())
	if o.WantsDir {
		name += "/"
	}
	return change(dir, name)
}

func mkdir(p place) handler {
	return func(c *call) error {
		made := event.Change{Kind: unix.S_IFDIR}
		if c.Session.Policy.Performs.Changes && c.findsTaken(p, made) {
			return c.run(absent, func(*call) trap.Reply { return trap.Failure(unix.EEXIST) })
		}
		return c.makeEntry(p, made, func(dir int, name string) error {
			return unix.Mkdirat(dir, name, c.newMode(procfs.OwnDescriptor(dir), uint32(c.Args[p.path+1])))
		})
	}
}

// findsTaken builds a call that makes an entry, if the name is taken. Many programs call mkdir before each file that
// they write. Such a call changes nothing, so it need not wait for the lock on changes, nor have its mode worked out.
func (c *call) findsTaken(p place, made event.Change) bool {
	name, err := c.name(p)
	if err == nil {
		err = c.BuildCreate(c, name, made)
	}
	if err == nil && c.Object.Exists() && errors.Is(inParent(&c.Object, probeName), unix.EEXIST) {
		return true
	}
	c.Close()
	return false
}

// probeName tries to link a directory, which never succeeds, and fails with EEXIST if the name is taken. Unlike stat,
// that does not trust what a network filesystem has cached, and does not enter a mount point.
func probeName(dir int, name string) error { return unix.Linkat(dir, ".", dir, name, 0) }

func mknod(p place) handler {
	return func(c *call) error {
		mode := uint32(c.Args[p.path+1])
		if kind := mode & unix.S_IFMT; kind == unix.S_IFCHR || kind == unix.S_IFBLK {
			return c.Refuse()
		} else if kind == unix.S_IFDIR {
			return unix.EPERM // the kernel says so before it looks at the path
		}
		return c.makeEntry(p, event.Change{Kind: mode & unix.S_IFMT}, func(dir int, name string) error {
			return unix.Mknodat(dir, name, c.newMode(procfs.OwnDescriptor(dir), mode), 0)
		})
	}
}

func symlink(p place) handler {
	return func(c *call) error {
		target, err := c.Text(0, unix.PathMax)
		if err != nil {
			return err
		}
		made := event.Change{Kind: unix.S_IFLNK, Target: target}
		return c.makeEntry(p, made, func(dir int, name string) error { return unix.Symlinkat(target, dir, name) })
	}
}

func unlink(p place, flags func(*call) int) handler {
	return func(c *call) error {
		if err := c.buildChange(p, c.BuildDelete); err != nil {
			return err
		}
		if c.RemovesDir = flags(c) == unix.AT_REMOVEDIR; !c.RemovesDir && flags(c) != 0 {
			return unix.EINVAL
		}
		return c.changeEntry(func(dir int, name string) error { return unix.Unlinkat(dir, name, flags(c)) })
	}
}

func rename(from, to place, flagsArg int) handler {
	return func(c *call) error {
		flags := c.option(flagsArg)
		if flags&unix.RENAME_WHITEOUT != 0 {
			return c.Refuse() // makes a device node
		}
		if err := c.buildMove(from, to, c.BuildRename); err != nil {
			return err
		}
		if c.Object.Stat().Links > 1 && !c.Object.IsDir() {
			c.noteNames()
		}
		c.Event.NoReplace = flags&unix.RENAME_NOREPLACE != 0
		c.Event.Change.Exchanges = flags&unix.RENAME_EXCHANGE != 0
		return c.changeEntry(func(fromDir int, fromName string) error {
			if c.source.mounts != nil {
				c.source.mounts.NoteMove(&c.Object, &c.Second)
			}
			return inParent(&c.Second, func(toDir int, toName string) error {
				return unix.Renameat2(fromDir, fromName, toDir, toName, uint(flags))
			})
		})
	}
}

func link(from, to place) handler {
	return func(c *call) error {
		if c.option(from.flags)&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
			return unix.EINVAL
		}
		source := from
		if c.option(from.flags)&unix.AT_SYMLINK_FOLLOW == 0 {
			source = from.with(resolve.NoFollow)
		}
		if err := c.buildMove(source, to, c.BuildLink); err != nil {
			return err
		}
		c.noteNames()
		return c.changeEntry(func(int, string) error {
			if !c.Object.Exists() {
				return c.Object.Missing
			}
			return inParent(&c.Second, c.linkObject)
		})
	}
}

func (c *call) linkObject(dir int, name string) error {
	o := &c.Object
	err := unix.Linkat(unix.AT_FDCWD, o.HandlePath(), dir, name, unix.AT_SYMLINK_FOLLOW)
	if errors.Is(err, unix.EXDEV) && o.Unlinked && c.source.mounts != nil {
		return c.source.mounts.LinkUnnamed(o, dir, c.Second.Path)
	}
	return err
}

// noteNames spares the rule on hard links a search for the two names of a link or a rename.
func (c *call) noteNames() {
	if c.Object.Exists() {
		c.Session.Policy.NoteName(c.Object.Stat().ID, c.Object.Path, c.Second.Path)
	}
}
