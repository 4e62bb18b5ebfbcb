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

// inspection reads the metadata of an existing object in the caller's place.
// It is nil for a call that only the caller can make.
type inspection func(*call) trap.Reply

// inspect handles a call that reads metadata. The function adjust, if not nil, completes the operation.
func inspect(p place, kind esauth.Operation, perform inspection, adjust func(*call)) handler {
	performIfValid := func(c *call) trap.Reply {
		if c.option(p.flags)&^inspectionFlags != 0 {
			return trap.Failure(unix.EINVAL)
		} else if !c.Object.Exists() {
			return trap.Failure(c.Object.Missing)
		}
		return perform(c)
	}
	return func(c *call) error {
		name, err := c.name(p)
		if err != nil {
			return err
		} else if name.IsDescriptor || name.UntrustedPath == "" {
			return c.Reply(trap.PassOn) // this is fstat, as some C libraries spell it, or a call that will fail
		}
		if err := c.BuildInspection(c, kind, name); err != nil {
			return err
		}
		c.NeedsCaller, c.Repeatable = perform == nil, true
		if adjust != nil {
			adjust(c)
		}
		return c.run(p.path, performIfValid)
	}
}

// inspectionFlags are all that the kernel accepts. The kernel never sees the flags of a call that is performed.
const inspectionFlags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH | unix.AT_NO_AUTOMOUNT | unix.AT_EACCESS |
	unix.AT_STATX_FORCE_SYNC | unix.AT_STATX_DONT_SYNC

func metadata(p place, perform inspection) handler {
	return inspect(p, esauth.MetadataRead, perform, nil)
}

// copyOut serves a call that fills in a structure.
func copyOut[T any](c *call, bufferArg int, read func(handle int, into *T) error) trap.Reply {
	var value T
	if err := read(c.Object.Handle(), &value); err != nil {
		return trap.Failure(err)
	}
	return trap.Done(c.Write(bufferArg, filter.Bytes(&value)))
}

// A merged directory has one link, which tells a program that walks a tree not to count on the subdirectories.

func statInto(bufferArg int) inspection {
	return func(c *call) trap.Reply {
		return copyOut(c, bufferArg, func(handle int, st *unix.Stat_t) error {
			err := unix.Fstat(handle, st)
			if c.Object.IsMerged {
				st.Nlink = 1
			}
			return err
		})
	}
}

func statx(c *call) trap.Reply {
	return copyOut(c, 4, func(handle int, st *unix.Statx_t) error {
		err := unix.Statx(handle, "", unix.AT_EMPTY_PATH, c.Int(3), st)
		if c.Object.IsMerged {
			st.Nlink = 1
		}
		return err
	})
}

func statfs(p place) handler {
	perform := func(c *call) trap.Reply { return copyOut(c, 1, unix.Fstatfs) }
	return inspect(p, esauth.MetadataRead, perform, func(c *call) { c.ReadsFilesystem = true })
}

func readlink(p place) handler {
	return inspect(p.with(resolve.NoFollow), esauth.MetadataRead, readlinkInto(p.path+1), func(c *call) {
		if resolve.Within(c.Object.Path, "/usr") && c.Object.Stat().Is(unix.S_IFLNK) {
			c.Session.Policy.NoteLink(c.Object.Path) // realpath goes on to the target by its own name
		}
		if c.Object.Owner == resolve.SessionProcess {
			c.amend()
		}
	})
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
	listAttributes = attributesInto(1, func(c *call, into []byte) (int, error) {
		return unix.Listxattr(c.Object.HandlePath(), into)
	})
)

func attributes(p place, perform inspection) handler {
	return inspect(p, esauth.MetadataRead, perform, func(c *call) { c.Event.Attributes = true })
}

func checkAccess(p place, modeArg int) handler {
	perform := func(c *call) trap.Reply {
		return trap.Done(unix.Faccessat(unix.AT_FDCWD, c.Object.HandlePath(), uint32(c.Args[modeArg]), unix.AT_EACCESS))
	}
	testsWrite := func(c *call) bool { return c.Int(modeArg)&unix.W_OK != 0 }
	handle := inspect(p, esauth.MetadataRead, perform, func(c *call) {
		c.ReadsFilesystem, c.Event.TestsWrite = true, testsWrite(c)
	})
	return func(c *call) error {
		if testsWrite(c) && c.Session.Policy.Layer != nil {
			c.ExcludeChanges() // the layer may copy the file
		}
		return handle(c)
	}
}

// watch handles inotify_add_watch.
func watch(c *call) error {
	p := byPath(1)
	if c.Int(2)&unix.IN_DONT_FOLLOW != 0 {
		p = p.with(resolve.NoFollow)
	}
	return inspect(p, esauth.MetadataRead, nil, watchesDirectory)(c)
}

// watchesDirectory judges a watch on a directory more strictly than an lstat, since a watch reports the names in it.
func watchesDirectory(c *call) {
	o, p := &c.Object, c.Session.Policy
	if !o.IsDir() {
		return
	}
	if p.Performs.Reads {
		c.Event.NoFollow = false
	}
	reach := p.Reach(o.Path)
	if reach.Root == nil && (reach.Ancestor || o.ByDescriptor) {
		c.Kind, c.Event.FDAccess = esauth.DirectoryEnumerate, policy.NoAccess
	}
}
