package recorder

import (
	"context"
	"errors"
	"time"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/store"
)

// Path is a canonical path that a call changes.
type Path struct {
	Name string
	// IsUnseen says that the path is not journalled.
	IsUnseen bool
}

// danger is what a change does to a file's contents.
type danger int

const (
	none danger = iota
	overwritten
	// A file that is movedOut loses its journalled name, and lives on where it can be changed unseen.
	movedOut
	removed
)

// maxInline is the largest file that is read while other changes wait.
const maxInline = 1 << 20

// look returns the state of a path, once its contents are safe from the danger. If the session still has the file open,
// look saves nothing, and returns what follows the file.
func (c *Change) look(p Path, isFile bool, d danger) (*disk.State, *unsettled, error) {
	f, s, err := disk.File(-1), disk.State{}, error(nil)
	if isFile && d != none {
		if f, s, err = disk.Open(p.Name); err == nil {
			defer f.Close()
		}
	}
	if f < 0 {
		openErr := err
		if s, err = disk.Look(p.Name); err != nil {
			return nil, nil, err
		} else if s.IsFile() && d != none && !isFile {
			return c.look(p, true, d)
		} else if s.IsFile() && d != none {
			return nil, nil, openErr
		}
	}
	if u := c.stillOpen(p, &s, d >= movedOut); u != nil {
		return &s, u, nil
	} else if f >= 0 && c.covered[s.ID] != s.Version() {
		save := c.save
		if c.coveredEarlier[s.ID] == s.Version() {
			save = c.saveIfRoom
		}
		err = save(p.Name, f, &s, d == removed && s.Links == 1)
	} else if left, isKnown := c.covered[s.ID]; isKnown && left != s.Version() && s.Used <= maxInline {
		s.Sum = disk.SumOf(p.Name) // someone may only have given the file a new time
	}
	return &s, nil, err
}

// saveIfRoom is save for contents that only a checkpoint needs. Each turn of a long session can rewrite a large build,
// which must not use up the limit and so stop the session's work. Large files give way first.
func (c *Change) saveIfRoom(name string, f disk.File, s *disk.State, isLast bool) error {
	if c.keepsFree = c.Limit / 4; s.Used > maxInline {
		c.keepsFree = c.Limit / 2
	}
	err := c.save(name, f, s, isLast)
	if c.keepsFree = 0; errors.Is(err, ErrFull) {
		s.Sum, err = "", nil
	}
	return err
}

// save puts a file's contents in the store, and gives the state their sum. With isLast the file is about to go for
// good, so the store can take the file itself, unless a process could yet write to it.
func (c *Change) save(name string, f disk.File, s *disk.State, isLast bool) (err error) {
	canAdopt := func() bool { return isLast && !c.isBlind() && f.Writing() == disk.NotWriting }
	if c.isBesideSession && s.Used <= maxInline && !c.store.IsDiskFull() {
		isLast = false // a session is refused a file that has a hard link outside its grant, as it would for a moment
	}
	isLarge := s.Used > maxInline && !c.isUndo
	if isLarge {
		if isReady, err := c.readLarge(name, s, canAdopt); !isReady {
			return err
		}
	}
	if s.Sum == "" {
		if s.Sum, err = f.Sum(s); err != nil {
			return err
		}
	}
	if !c.sharesStore {
		c.storeLock.Share()
		c.sharesStore = true
	}
	isNew := true
	switch {
	case c.store.Has(s):
		return nil
	case s.Used > c.room()-c.keepsFree:
		return ErrFull
	case canAdopt() && c.store.Adopt(name, s.Sum) == nil:
		c.ifNot = append(c.ifNot, func() {
			c.store.Disown(s)
			c.addedBytes.Add(-s.Used)
		})
	case isLarge && c.startCopy(name, s, false):
		return nil
	default:
		if s.Sum, isNew, err = c.store.Copy(context.Background(), f, s); err != nil {
			return err
		}
	}
	if isNew {
		c.addedBytes.Add(s.Used)
		c.added[s.Sum] = s.Used
	}
	return nil
}

// backgroundCopy reads a large file while other changes go on.
type backgroundCopy struct {
	done  chan struct{}
	stop  context.CancelCauseFunc
	tries int
	// The fields below are set once done is closed. The state is the one from before the file was read.
	state      disk.State
	wasWritten bool
	addedBytes int64
	err        error
	ended      time.Time
}

// maxTries is how often a file that keeps changing is read in the background, before it is read while others wait.
const maxTries = 3

// readLarge gives the state of a large file its sum, or else puts the change off.
func (c *Change) readLarge(name string, s *disk.State, canAdopt func() bool) (isReady bool, err error) {
	if job := c.copies[s.ID]; job != nil {
		select {
		case <-job.done:
		default:
			c.later = Later{job.done}
			return false, nil
		}
		id := s.ID
		c.ifMade = append(c.ifMade, func() { delete(c.copies, id) })
		if job.err != nil && job.ended.After(c.began) {
			if c.keepsFree == 0 {
				delete(c.copies, id) // the change is refused, and the next one tries for itself
			}
			return false, job.err
		} else if job.state.Version() == s.Version() || job.wasWritten && job.ended.After(c.began) {
			*s = job.state // no copy of a file that is being written can be of one moment
			return true, nil
		}
	}
	if s.Sum = c.store.Recall(s); s.Sum != "" {
		return true, nil
	}
	return !c.startCopy(name, s, canAdopt()), nil
}

// startCopy puts the change off until a file has been copied or, with onlySum, read. It reports false if it has given
// up.
func (c *Change) startCopy(name string, s *disk.State, onlySum bool) bool {
	job := &backgroundCopy{done: make(chan struct{}), tries: 1}
	if earlier := c.copies[s.ID]; earlier != nil && earlier.ended.After(c.began) {
		job.tries += earlier.tries
	}
	if job.tries > maxTries {
		return false
	}
	c.copies[s.ID], c.later = job, Later{job.done}
	r, room, reserved := c.Recorder, c.room()-c.keepsFree, int64(0)
	if !onlySum && s.Used <= room {
		reserved = s.Used
	}
	r.addedBytes.Add(reserved)
	ctx, stop := context.WithCancelCause(context.Background())
	job.stop = stop
	go func() {
		select {
		case copying <- struct{}{}:
			job.err = r.copyLarge(ctx, job, name, onlySum, room)
			<-copying
		case <-ctx.Done():
			job.err = context.Cause(ctx)
		}
		// The copy's size replaces its reservation in one step. If both counted for a moment, another change could be
		// refused for lack of room.
		r.addedBytes.Add(job.addedBytes - reserved)
		job.ended = time.Now()
		close(job.done)
	}()
	return true
}

// stopCopies returns once no copy can write to the store any more. The caller holds mu.
func (r *Recorder) stopCopies() {
	for _, job := range r.copies {
		job.stop(errClosed)
	}
	for _, job := range r.copies {
		<-job.done
	}
}

// copying bounds the copies that are made at once.
var copying = make(chan struct{}, 4)

// copyLarge runs without mu.
func (r *Recorder) copyLarge(ctx context.Context, job *backgroundCopy, name string, onlySum bool, room int64) error {
	f, s, err := disk.Open(name)
	if err != nil {
		return nil //nolint:nilerr // the path has changed meanwhile, which the repeated change will find
	}
	defer f.Close()
	// A second change within the same tick of the clock would leave the version as it is.
	time.Sleep(min(store.ClockTick, time.Until(time.Unix(0, s.Changed).Add(store.ClockTick))))
	job.wasWritten = f.Writing() == disk.IsWriting
	// A file that is open at each checkpoint is often unchanged, and reading costs less than copying.
	if onlySum || s.Used > room || job.wasWritten {
		if s.Sum, err = f.SumContext(ctx, &s); err != nil {
			return err
		}
	}
	switch {
	case onlySum || r.store.Has(&s):
	case s.Used > room:
		return ErrFull
	default:
		var isNew bool
		if s.Sum, isNew, err = r.store.Copy(ctx, f, &s); err != nil {
			return err
		} else if isNew {
			job.addedBytes = s.Used
		}
	}
	if job.state = s; !onlySum && !job.wasWritten && !f.HidesMappedWrites() {
		if after := f.State(); after.Version() == s.Version() {
			r.store.Remember(&s)
		}
	}
	return nil
}

// NameOf comes before a change of a file that was reached by a descriptor, and whose name has been removed. It returns
// another name of the file, or "". If the store had taken the file, the store gets a copy in its place.
func (c *Change) NameOf(f disk.File) (name string, err error) {
	if wasAdopted, err := c.store.Detach(f); wasAdopted || err != nil {
		return "", err
	}
	return c.otherName(f.State().ID, ""), nil
}

func (r *Recorder) otherName(id disk.ID, except string) (name string) {
	disk.FindNames(r.header.Roots, []disk.ID{id}, func(canonical string, _ *disk.State) bool {
		if canonical != except {
			name = canonical
		}
		return name != ""
	})
	return name
}
