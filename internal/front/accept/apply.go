package accept

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/recorder"
	"github.com/contain/contain/internal/room/overlay/held"
	"github.com/contain/contain/session"
)

// Apply carries the plan out in a journal of its own, which contain undo can take back. What becomes of each path is
// noted in its item. A step that cannot be journalled is not taken.
func (p *Plan) Apply() (err error) {
	if !p.HasWork() {
		return nil
	}
	r, err := p.newRecorder()
	if err != nil {
		return fmt.Errorf("nothing was changed, since there is no place for the journal: %w", err)
	}
	if p.Items != nil {
		err = p.store.Edit(recordIn(r), func(e held.Editor) error {
			if p.Discards {
				p.discard(e)
				return nil
			}
			return p.publish(e)
		})
	}
	for _, c := range p.Copies {
		c.run(r)
	}
	_, sealErr := r.Seal()
	changes.Tidy(p.Root)
	return cmp.Or(err, sealErr)
}

var errRewritten = errors.New("a session has changed it since it was listed")

func (p *Plan) discard(e held.Editor) {
	for _, it := range slices.Backward(p.Items) {
		if it.Err = errRewritten; e.StampOf(it.Path) == it.stamp {
			it.Err = e.Forget(it.Path)
		}
	}
}

func (p *Plan) newRecorder() (*recorder.Recorder, error) {
	h := format.Header{
		Session: session.NewID(), Project: disk.Name(p.Root), Started: time.Now().UTC(),
		Command: []disk.Name{"contain", "accept"}, Roots: []disk.Name{disk.Name(p.Root)}, Held: disk.Name(p.store.Dir),
	}
	if p.Discards {
		h.Command[1] = "discard"
	}
	for _, it := range p.Items {
		if it.Mask != "" && !p.Discards {
			h.Masked = append(h.Masked, format.MaskedFile{Path: disk.Name(it.Path), Format: string(it.Mask)})
		}
	}
	dir := changes.Dir(project.Key(p.Root))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	_ = project.NoteUse(project.Journals(), p.Root) // the note serves only contain cache
	return recorder.ForSession(filepath.Join(dir, format.DirName(&h)), h), nil
}

// recordIn returns an editor's Record.
func recordIn(r *recorder.Recorder) func(held.Step, func() error) error {
	return func(step held.Step, act func() error) error {
		at := recorder.Path{Name: step.Path}
		return r.Do(func(c *recorder.Change) error {
			switch step.Action {
			case held.Make:
				return c.Make(at, step.Kind, false)
			case held.Put:
				return c.Replace(at)
			case held.Alter:
				return c.Alter(at)
			case held.Remove:
				return c.Remove(at, step.Kind == unix.S_IFREG)
			default:
				return c.Move(at, recorder.Path{Name: step.To}, step.Kind)
			}
		}, act)
	}
}
