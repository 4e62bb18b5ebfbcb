package accept

import (
	"errors"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/room/journal/recorder"
	"github.com/contain/contain/internal/room/overlay/held"
	"github.com/contain/contain/internal/room/overlay/output"
)

// Copy is a path in one of the project's private directories, and what came of copying it to the real place.
type Copy struct {
	Path string
	output.Result

	// name leads from store to the source, and from dir to Path.
	store, dir, name string
}

// findCopy looks in the innermost private directory that has a path. It returns nil if none has.
func findCopy(root string, spellings []string) *Copy {
	for _, named := range spellings {
		// A private directory around the project has only the empty directories that lead to the project.
		for dir := path.Dir(named); dir != "/" && (dir != root || !resolve.Within(named, root)); dir = path.Dir(dir) {
			c := &Copy{dir: resolve.Canonical(dir), name: named[len(dir)+1:]}
			c.Path = c.dir + "/" + c.name
			c.store = resolve.Canonical(project.States()) + project.Store(root, dir)[len(project.States()):]
			if held.Lstat(c.store+"/"+c.name).Mode != 0 && !resolve.Within(root, c.Path) {
				return c
			}
		}
	}
	return nil
}

var errReserved = errors.New("contain keeps its own settings or journals there")

func (c *Copy) run(r *recorder.Recorder) {
	reserved, _ := project.Reserved()
	if output.Overlaps(c.Path, reserved) {
		c.leave(c.name, errReserved)
		return
	}
	record := output.LoadRecord(c.store)
	if c.copy(r, record, c.name); c.HasArrived {
		_ = record.Save(c.store, c.dir) // without the record, a later copy does not replace this one
	}
}

func (c *Copy) leave(name string, err error) {
	c.Left = append(c.Left, &fs.PathError{Op: "copy", Path: c.dir + "/" + name, Err: err})
}

var errNoneArrived = errors.New("nothing has arrived")

// copy goes down the directories that exist on both sides, since the journal must know where each new tree starts.
func (c *Copy) copy(r *recorder.Recorder, record *output.Record, name string) {
	source, real := held.Lstat(c.store+"/"+name), held.Lstat(c.dir+"/"+name)
	if source.Is(unix.S_IFDIR) && real.Is(unix.S_IFDIR) {
		names, err := held.List(c.store + "/" + name)
		if err != nil {
			c.leave(name, err)
		}
		for _, each := range names {
			c.copy(r, record, name+"/"+each)
		}
		return
	}
	top, kind := name, source.Kind()
	for path.Dir(top) != "." && held.Lstat(c.dir+"/"+path.Dir(top)).Mode == 0 {
		top, kind = path.Dir(top), unix.S_IFDIR
	}
	arrival := recorder.Path{Name: c.dir + "/" + top}
	err := r.Do(func(change *recorder.Change) error {
		if real.Mode == 0 {
			return change.Link(recorder.Path{IsUnseen: true}, arrival, kind)
		} else if !real.Is(unix.S_IFREG) {
			return fs.ErrExist
		}
		return change.Replace(arrival)
	}, func() error {
		result := output.Copy(c.store, c.dir, name, record)
		if c.Left = append(c.Left, result.Left...); !result.HasArrived {
			return errNoneArrived
		}
		c.HasArrived = true
		return nil
	})
	if err != nil && !errors.Is(err, errNoneArrived) {
		c.leave(name, err)
	}
}
