package recorder

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
)

const (
	// MaxCheckpoints is where a session's own checkpoints are refused. The user's are at twice as many, so a session
	// cannot use those up.
	MaxCheckpoints = 1000
	// MaxNameSize bounds the bytes of a checkpoint's name.
	MaxNameSize = 200
)

// Checkpoint marks a point that undo can go back to, and returns its number. Each file that is open for writing is
// saved again, since its next write is not seen coming.
func (r *Recorder) Checkpoint(name string, isFromInside bool) (number int, err error) {
	if len(name) > MaxNameSize {
		return 0, fmt.Errorf("a checkpoint's name can have %d bytes at most", MaxNameSize)
	}
	mark := format.Mark{Kind: format.Checkpoint, Name: disk.Name(name), IsFromInside: isFromInside}
	began := time.Now()
	return whenReady(func() (int, error) { return r.tryCheckpoint(mark, began) })
}

func (r *Recorder) tryCheckpoint(mark format.Mark, began time.Time) (number int, err error) {
	if err := r.begin(); err != nil {
		return 0, err
	}
	defer r.end()
	if r.checkpoints >= 2*MaxCheckpoints || mark.IsFromInside && r.checkpoints >= MaxCheckpoints {
		return 0, fmt.Errorf("the session has %d checkpoints, and can make no more", r.checkpoints)
	}
	c := &Change{Recorder: r, began: began}
	open := r.settle(r.allUnsettled(), urgently)
	states := make([]disk.State, len(open))
	for i, u := range open {
		name := u.names[0].Name
		if states[i], err = c.saveOpen(name); err == nil {
			continue
		} else if pathErr, hasPath := errors.AsType[*fs.PathError](err); hasPath {
			err = pathErr.Err
		}
		if mark.IsFromInside {
			name = "a file" // a child session that asks may not be allowed to see it
		}
		return 0, fmt.Errorf("%s is open for writing, and cannot be saved: %w", name, err)
	}
	if c.later != nil {
		return 0, c.later
	}
	var lefts []format.Step
	for i, u := range open {
		lefts = append(lefts, r.leftSteps(u, &states[i])...)
		if states[i].Exists() {
			c.add(format.Write, u.names[0], &states[i])
		}
	}
	mark.Number, mark.Time = r.checkpoints+1, time.Now().UTC()
	if err := r.appendAll(lefts, mark, c.steps); err != nil {
		return 0, err
	}
	r.checkpoints++
	r.live.Add(lefts)
	r.live.Add(c.steps)
	r.forget()
	for i, u := range open {
		u.before, u.isModified, u.isDisturbed, u.rights = states[i], false, false, states[i].Mode&0o777
		u.hidesWrites, u.carried = true, r.carrierAt(u.names[0], &u.before)
	}
	for _, each := range c.ifMade {
		each()
	}
	return mark.Number, nil
}

func (c *Change) saveOpen(name string) (disk.State, error) {
	f, s, err := disk.Open(name)
	if errors.Is(err, fs.ErrNotExist) && c.isBlind() {
		return s, nil // the call that would have made the file has failed
	} else if err != nil {
		return s, err
	}
	defer f.Close()
	err = c.saveIfRoom(name, f, &s, false)
	return s, err
}

// appendAll appends a mark between two lines of steps, all or not at all.
func (r *Recorder) appendAll(before []format.Step, mark format.Mark, after []format.Step) (err error) {
	start := r.log.Size()
	if before != nil {
		_, err = r.log.Append(before)
	}
	if err == nil {
		_, err = r.log.Append(mark)
	}
	if err == nil && after != nil {
		_, err = r.log.Append(after)
	}
	if err != nil {
		return errors.Join(err, r.log.Retract(start))
	}
	return nil
}

// Settle brings the log up to date with the files that have been closed, for someone who is about to read it.
func (r *Recorder) Settle() {
	r.mu.Lock()
	isIdle := len(r.byName) == 0
	r.mu.Unlock()
	// After an undo the first try only catches up with the log. No try waits, since the reader may be an undo.
	for try := 0; try < 2 && !isIdle; try++ {
		if r.begin() == nil {
			r.settle(r.allUnsettled(), urgently)
			r.end()
			return
		}
	}
}
