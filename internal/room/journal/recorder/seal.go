package recorder

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/room/journal/store"
)

// Seal ends a session's journal, and returns the session's changes. It returns nil, and leaves no journal, if the
// session has changed nothing.
func (r *Recorder) Seal() (*history.History, error) {
	r.mu.Lock()
	hasLog := r.log != nil && !r.isClosed
	r.isClosed = !hasLog
	r.mu.Unlock()
	if !hasLog {
		return nil, nil
	}
	r.store.MakeRoom()
	if err := r.beginWhenReady(); err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.stopCopies()
		r.close()
		return nil, err
	}
	defer r.end()
	defer r.close()
	r.stopCopies()
	r.settle(r.allUnsettled(), always)
	r.verify(true)
	r.covered, r.coveredEarlier, r.seenDirs = nil, nil, nil
	h, err := seal(r.log, r.live.Conclude(), time.Now().UTC(), false)
	if bytes := r.ownBytes(); h != nil || err != nil {
		r.store.AddUsed(bytes)
	} else if kept := r.addedBytes.Load() - r.discardAdded(); kept > 0 {
		r.store.AddUsed(kept)
	}
	return h, err
}

func (r *Recorder) close() {
	r.isClosed = true
	r.watcher.close()
	r.storeLock.Close()
	r.log.Close()
}

// Close ends an undo's recording, and leaves its log open.
func (r *Recorder) Close() {
	r.store.AddUsed(r.ownBytes())
	r.storeLock.Close()
}

// discardAdded removes the objects of a journal that has come to nothing, unless another session has come to need them.
// It returns the bytes that it has freed.
func (r *Recorder) discardAdded() (freed int64) {
	if len(r.added) == 0 {
		return 0
	}
	_ = r.store.Exclusively(func() error { // what stays is counted, and so is removed later
		dirs, err := format.Dirs(r.store)
		for _, dir := range dirs {
			j := &format.Journal{Dir: dir}
			if err == nil && j.LastWritten().After(r.header.Started.Add(-store.ClockTick)) {
				err = j.EachSum(func(sum disk.Sum) { delete(r.added, sum) })
			}
		}
		for sum, bytes := range r.added {
			if err == nil && r.store.Remove(sum) == nil {
				freed += bytes
			}
		}
		return err
	})
	return freed
}

// seal writes the end of a log whose turn the caller has. It removes a journal that records no change, and returns nil.
// The history h of all of the log may be nil.
func seal(log *format.Log, h *history.History, ended time.Time, isLate bool) (_ *history.History, err error) {
	var o *format.Outline
	if h == nil || h.Open != nil {
		o, h, err = adopt(log, ended)
	} else {
		o, err = log.Outline()
	}
	if err != nil {
		return nil, err
	}
	if isEmpty, err := history.IsEmpty(o, h); err != nil {
		return nil, err
	} else if isEmpty {
		return nil, log.Remove()
	}
	if o.Ending == nil {
		if _, err := log.Append(format.Mark{Kind: format.End, Time: ended, IsLate: isLate}); err != nil {
			return nil, err
		}
	}
	summary := format.Summary{Ended: ended, Paths: h.Count(), IsLate: isLate}
	summary.ProjectMade = resolve.MadeAt(string(log.Project))
	return h, log.WriteSummary(summary)
}

// adopt notes the present state of each file that a writer has left unsettled, and returns the whole history.
// A change after the writer's last sign of life is someone else's.
func adopt(log *format.Log, lastAlive time.Time) (*format.Outline, *history.History, error) {
	o, h, err := replayAll(log)
	if err != nil || h.Open == nil {
		return o, h, err
	}
	var steps []format.Step
	for _, open := range h.Open {
		s := &open.Now
		isDraft := strings.HasPrefix(path.Base(open.Path), format.DraftPrefix)
		if open.IsWritten && s.IsFile() && !isDraft && time.Unix(0, s.Changed).After(lastAlive.Add(store.ClockTick)) {
			s = &disk.State{Mode: s.Kind(), IsUnknown: true}
		} else if s.IsFile() && s.Used <= maxInline && open.IsWritten {
			s.Sum = disk.SumOf(open.Path)
		}
		left := format.Step{Op: format.Left, Path: disk.Name(open.Path), State: s, IsWritten: open.IsWritten}
		steps = append(steps, left)
	}
	if _, err := log.Append(steps); err != nil {
		return nil, nil, err
	}
	return replayAll(log)
}

func replayAll(log *format.Log) (*format.Outline, *history.History, error) {
	o, err := log.Outline()
	if err != nil {
		return nil, nil, err
	}
	h, err := history.Since(o, 0)
	return o, h, err
}

// Recover finishes what a killed writer has left in a log whose turn the caller has. It returns the log's outline, or
// nil if it has removed a journal that came to nothing.
func Recover(log *format.Log) (*format.Outline, error) {
	lastAlive := log.LastWritten()
	o, err := log.Outline()
	if err != nil {
		return nil, err
	}
	summary, isSealed := log.Summary()
	isCutOff := !o.Last().IsSessions() && o.Last().Ending == nil
	isAbandoned := !isSealed && !log.IsRunning()
	if !isCutOff && !isAbandoned {
		_, _, err := log.CatchUp()
		return o, err
	}
	log.Store().MakeRoom()
	log.Store().ForgetUsed()
	if err := catchUp(log); err != nil {
		return nil, err
	}
	if isCutOff {
		if err := endUndo(log, lastAlive); err != nil {
			return nil, err
		}
	}
	if isAbandoned {
		if h, err := sealLate(log, o, lastAlive); h == nil {
			return nil, err
		}
	} else if isSealed {
		err = log.WriteSummary(summary)
	}
	if err != nil {
		return nil, err
	}
	return log.Outline()
}

func endUndo(log *format.Log, lastAlive time.Time) error {
	if !log.IsRunning() { // or the files that the session has open would be settled too
		if _, _, err := adopt(log, lastAlive); err != nil {
			return err
		}
	}
	_, err := log.Append(format.Mark{Kind: format.Done, IsLate: true})
	return err
}

func sealLate(log *format.Log, o *format.Outline, lastAlive time.Time) (*history.History, error) {
	if o.Ending != nil {
		return seal(log, nil, o.Ending.Time, o.Ending.IsLate)
	}
	if !o.Last().IsSessions() {
		if _, err := log.Append(format.Mark{Kind: format.Resume, Time: lastAlive.UTC()}); err != nil {
			return nil, err
		}
	}
	return seal(log, nil, lastAlive.UTC(), true)
}

// catchUp moves to the end of a log whose last writer may have been killed between logging a change and making it.
func catchUp(log *format.Log) error {
	offset, steps, err := log.CatchUp()
	if err != nil || !hasFailed(steps) {
		return err
	}
	for _, step := range steps {
		if step.Op == format.Remove {
			log.Store().Disown(step.State)
		}
	}
	_, err = log.Append(format.Mark{Kind: format.Failed, Offset: offset})
	return err
}

// hasFailed reports whether the names are still as a change found them.
func hasFailed(steps []format.Step) bool {
	for _, step := range slices.Backward(steps) {
		switch step.Op {
		case format.Remove, format.Move, format.Swap:
			now, _ := disk.Look(string(step.Path))
			return now.Exists() && now.ID == step.State.ID && now.Kind() == step.State.Kind()
		case format.Link:
			now, _ := disk.Look(string(step.To))
			return !now.Exists()
		default:
		}
	}
	return false
}

// unverified is a change that was allowed, and that may have failed unseen.
type unverified struct {
	offset int64
	steps  []format.Step
	due    time.Time
}

// verifyTime is enough for the kernel to make a call that has been allowed.
const verifyTime = 50 * time.Millisecond

func (r *Recorder) verifyLater(offset int64, steps []format.Step) {
	r.unverified = append(r.unverified, unverified{offset, steps, time.Now().Add(verifyTime)})
	r.wake()
}

// verify marks the changes that have failed, and reports whether any is still to be verified.
func (r *Recorder) verify(areAllDue bool) bool {
	r.unverified = slices.DeleteFunc(r.unverified, func(u unverified) bool {
		isDue := areAllDue || time.Now().After(u.due)
		if isDue && hasFailed(u.steps) {
			_, _ = r.log.Append(format.Mark{Kind: format.Failed, Offset: u.offset})
		}
		return isDue
	})
	return len(r.unverified) > 0
}
