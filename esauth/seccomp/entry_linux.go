package seccomp

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/linux/landlock"
	"github.com/contain/contain/internal/linux/procfs"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/internal/room/guard"
)

// Landlock holds every call that adds or removes a name, so the kernel runs
// them. In a private directory, and under guards, they are performed here.

// entryChange acts on a name in a directory.
type entryChange func(dir int, name string) error

func (c *call) changeEntry(op esauth.Operation, change entryChange) error {
	if v := c.source.view; v != nil && op == esauth.Rename && (v.CarriesMounts(c.Object.Path) || v.CarriesMounts(c.Second.Path)) {
		c.Event.Obstacle, c.Event.Errno = "a granted path is mounted beneath it", unix.EBUSY
	}
	if c.isHeld(landlock.ChangeName, c.Event.Object) && c.isHeld(landlock.ChangeName, c.Event.Second) && !c.crossesMounts() {
		return c.Authorize(op, nil)
	}
	guards := c.Session.Policy.AllGuards
	apply := func() error { return c.UnderOwnRules(func() error { return inParent(&c.Object, change) }) }
	return c.Perform(op, func() trap.Reply {
		switch op {
		case esauth.Create:
			return trap.Done(guards.Make(&c.Object, apply))
		case esauth.Delete:
			return trap.Done(guards.Delete(&c.Object, apply))
		}
		if op == esauth.Rename && c.crossesMounts() {
			c.source.view.NoteMove(c.Object.Stat().ID, c.Second.Path)
		}
		return trap.Done(guards.Put(&c.Second, apply))
	})
}

// crossesMounts reports whether only the view could keep a rename or link from working. A descriptor may be of either side's mounts.
func (c *call) crossesMounts() bool {
	from, to := c.Event.Object, c.Event.Second
	return c.source.view != nil && to != nil && (from.ByDescriptor || !c.source.view.Joins(from.Path, to.Path))
}

// inParent applies a change at the path that was checked.
func inParent(o *resolve.Object, change entryChange) error {
	if o.CutShort {
		return o.Missing
	}
	if o.EndsInDots() {
		return change(o.Handle(), path.Base(o.Requested)) // the kernel refuses these, with an errno for each call
	}
	dir, err := o.OpenParent()
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	name := path.Base(o.Path)
	if o.WantsDir {
		name += "/"
	}
	return change(dir, name)
}

// changeAt handles a call that names one entry.
func (c *call) changeAt(p place, op esauth.Operation, change entryChange) error {
	c.ExcludeChanges()
	if err := c.resolve(p.with(resolve.Entry)); err != nil {
		return err
	}
	return c.changeEntry(op, change)
}

func mkdir(p place) handler {
	return func(c *call) error {
		c.Event.Change.Kind = unix.S_IFDIR
		return c.changeAt(p, esauth.Create, func(dir int, name string) error {
			return unix.Mkdirat(dir, name, c.newMode(procfs.OwnDescriptor(dir), uint32(c.Args[p.path+1])))
		})
	}
}

func mknod(p place) handler {
	return func(c *call) error {
		mode := uint32(c.Args[p.path+1])
		if kind := mode & unix.S_IFMT; kind == unix.S_IFCHR || kind == unix.S_IFBLK {
			return c.Refuse()
		}
		c.Event.Change.Kind = mode & unix.S_IFMT
		return c.changeAt(p, esauth.Create, func(dir int, name string) error {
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
		c.Event.Change = guard.Change{Kind: unix.S_IFLNK, Target: target}
		return c.changeAt(p, esauth.Create, func(dir int, name string) error { return unix.Symlinkat(target, dir, name) })
	}
}

func unlink(p place, flags func(*call) int) handler {
	return func(c *call) error {
		return c.changeAt(p, esauth.Delete, func(dir int, name string) error { return unix.Unlinkat(dir, name, flags(c)) })
	}
}

func rename(from, to place, flagsArg int) handler {
	return func(c *call) error {
		flags := c.option(flagsArg)
		if flags&unix.RENAME_WHITEOUT != 0 {
			return c.Refuse() // makes a device node
		}
		if err := c.resolveBoth(from.with(resolve.Entry), to); err != nil {
			return err
		}
		if c.Object.Stat().Links > 1 && !c.Object.IsDir() {
			c.noteNames()
		}
		c.Event.NoReplace = flags&unix.RENAME_NOREPLACE != 0
		c.Event.Change = guard.Change{Exchanges: flags&unix.RENAME_EXCHANGE != 0, Contents: c.contentsToJudge()}
		return c.changeEntry(esauth.Rename, func(fromDir int, fromName string) error {
			if text := c.Event.Change.Contents; text != nil {
				// The writer may still have the file open, and could change it after it was judged.
				if err := guard.Replace(c.Object.Path, *text); err != nil {
					return err
				}
			}
			return inParent(&c.Second, func(toDir int, toName string) error {
				return unix.Renameat2(fromDir, fromName, toDir, toName, uint(flags))
			})
		})
	}
}

// contentsToJudge reads a file that is being renamed to where the guards go by its contents. Otherwise it returns nil.
func (c *call) contentsToJudge() *string {
	// A copy of a file that has other names could carry in what is outside the grant.
	if c.Object.Stat().Links != 1 || !c.Session.Policy.AllGuards.JudgesContents(c.Second.Path) {
		return nil
	}
	text, err := gitdir.Read(&c.Object)
	if err != nil {
		return nil
	}
	return &text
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
		if err := c.resolveBoth(source, to); err != nil {
			return err
		}
		c.noteNames()
		o := &c.Object
		return c.changeEntry(esauth.Link, func(int, string) error {
			if !o.Exists() {
				return o.Missing
			}
			return inParent(&c.Second, c.linkObject)
		})
	}
}

func (c *call) linkObject(dir int, name string) error {
	o := &c.Object
	err := unix.Linkat(unix.AT_FDCWD, o.HandlePath(), dir, name, unix.AT_SYMLINK_FOLLOW)
	if !errors.Is(err, unix.EXDEV) || !o.Unlinked || c.source.view == nil {
		return err
	}
	// A file with no name cannot be found among the host's mounts, so it is given one in the view's.
	id, _ := resolve.Identify(dir)
	twin, viewErr := c.source.view.Find(resolve.Dir(c.Second.Path), id)
	if viewErr != nil {
		return err
	}
	defer unix.Close(twin)
	return unix.Linkat(unix.AT_FDCWD, o.HandlePath(), twin, name, unix.AT_SYMLINK_FOLLOW)
}

func (c *call) noteNames() {
	if c.Object.Exists() {
		c.Session.Policy.NoteName(c.Object.Stat().ID, c.Object.Path, c.Second.Path)
	}
}
