package landlock

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/descriptors"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/linux/procfs"
)

// pins are handles that keep rules alive. A rule is tied to an inode. 9p makes a new one for a
// file that nobody holds open, and an automounter unmounts a filesystem that nobody uses.
type pins struct {
	handles []int
	is9P    map[uint64]bool // of each device seen
}

// keepIfFleeting holds each granted file on 9p, and one file on each other mount that could expire.
func (p *pins) keepIfFleeting(o *resolve.Object) {
	device := o.Stat().ID.Dev
	keep, seen := p.is9P[device]
	if !seen {
		var fs unix.Statfs_t
		if p.is9P == nil {
			p.is9P = map[uint64]bool{}
		}
		p.is9P[device] = unix.Fstatfs(o.Handle(), &fs) == nil && fs.Type == unix.V9FS_MAGIC
		keep = p.is9P[device] || !resolve.Within(o.Path, "/dev") && !resolve.Within(o.Path, "/proc")
	}
	if !keep || descriptors.Pins.Take(1) != nil {
		return
	}
	if handle, err := procfs.Dup(o.Handle()); err == nil {
		p.handles = append(p.handles, handle)
	} else {
		descriptors.Pins.Release(1)
		descriptors.Pins.NoteShortage()
	}
}

func (p *pins) release() {
	for _, handle := range p.handles {
		_ = unix.Close(handle)
	}
	descriptors.Pins.Release(len(p.handles))
	p.handles = nil
}
