package seccomp

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/operation"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/trap"
)

// A call that meets a file of the session's layer, or whose change the layer takes, is performed by the layer.

func (c *call) isInLayer() bool { return c.Event.IsTaken || c.Object.Stored != "" }

func (c *call) performInLayer(perform func(*call) trap.Reply) trap.Reply {
	if err := c.tryOwnRules(); err != nil {
		return trap.Failure(err)
	}
	return c.Session.Policy.Layer.(Performer).Perform(c.Call, func() trap.Reply { return perform(c) })
}

// UnderOwnRules leaves out the rules that a program has put on itself if the file is the layer's, since they cannot
// name that file. tryOwnRules has then applied them.
func (c *call) UnderOwnRules(syscall func() error) error {
	if c.isInLayer() {
		return syscall()
	}
	return c.Call.UnderOwnRules(syscall)
}

// tryOwnRules asks a program's own Landlock rules about the real place of each file, by an open that leaves no trace.
func (c *call) tryOwnRules() error {
	ownRules, err := c.OwnRules.Of(c.Thread())
	if ownRules == nil || c.Form == operation.Inspection || c.Form == operation.Alteration {
		return err
	}
	for _, o := range []*resolve.Object{c.Event.Object, c.Event.Second} {
		if o == nil {
			continue
		}
		name, _ := o.NearestDir()
		flags := unix.O_TMPFILE | unix.O_WRONLY
		if c.Kind.IsRead() {
			flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY
			if _, _, err := resolve.LstatEntry(o.Path); err == nil {
				name = o.Path
			}
		}
		err := c.Call.UnderOwnRules(func() error {
			fd, err := resolve.OpenCanonical(name, flags, 0)
			if err == nil {
				_ = unix.Close(fd)
			}
			return err
		})
		if errors.Is(err, unix.EACCES) {
			return err
		}
	}
	return nil
}
