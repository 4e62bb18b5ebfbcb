package recorder

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
)

// urgency says how hard settle tries.
type urgency int

const (
	// inTime leaves a file that seems open for a second look, and urgently asks at once who has it open.
	inTime urgency = iota
	urgently
	// always settles a file even if it is open.
	always
)

// settle notes the states of the files that are closed, and returns the others.
func (r *Recorder) settle(all []*unsettled, how urgency) (open []*unsettled) {
	r.watcher.drain()
	closed := make([]*unsettled, 0, len(all))
	states := make([]disk.State, 0, len(all))
	for _, u := range all {
		if s, isClosed := r.examine(u, how); isClosed {
			closed, states = append(closed, u), append(states, s)
		} else {
			open = append(open, u)
		}
	}
	if len(closed) > 0 {
		r.watcher.drain() // a write that has come before a file was read shows now
	}
	var steps []format.Step
	for i, u := range closed {
		steps = append(steps, r.leftSteps(u, &states[i])...)
		if u.left = &states[i]; steps[len(steps)-1].State != u.left {
			u.left = new(disk.State) // someone else is at work, so the next change looks for itself
		}
		r.drop(u)
	}
	r.note(steps)
	return open
}

func (r *Recorder) examine(u *unsettled, how urgency) (s disk.State, isClosed bool) {
	name := u.names[0].Name
	isSure := how == always || u.opens == 0
	if u.closedState != nil {
		return *u.closedState, true
	} else if !u.isWrite || u.kind != unix.S_IFREG {
		s, _ = disk.Look(name)
		return s, true
	}
	f, s, err := disk.Open(name)
	if err != nil {
		s, _ = disk.Look(name)
		return s, true
	}
	defer f.Close()
	if !isSure && (r.isBlind() || s.ID == u.before.ID && u.isOpen(f, how)) {
		return s, false
	} else if !isSure && u.closes < u.opens {
		s = f.State() // the last write may have come after the first look
	}
	addSum(f, &s)
	u.hidesWrites = u.hidesWrites || s.Sum == "" && f.HidesMappedWrites()
	return s, true
}

func addSum(f disk.File, s *disk.State) {
	if s.Used <= maxInline {
		s.Sum, _ = f.Sum(s) // with no sum, the size and the time have to do
	}
}

// readAhead reads the files whose descriptors have all closed, while other changes go on. It returns their number.
func (r *Recorder) readAhead() (count int) {
	type closed struct {
		*unsettled
		name  string
		joins int
		state *disk.State
	}
	var all []closed
	r.mu.Lock()
	r.watcher.drain()
	for _, u := range r.allUnsettled() {
		if u.hasNewClose && u.closes >= u.opens {
			all = append(all, closed{u, u.names[0].Name, u.joins, nil})
		}
	}
	r.mu.Unlock()
	for i := range all {
		if f, s, err := disk.Open(all[i].name); err == nil {
			if s.Used <= maxInline && f.Writing() == disk.NotWriting {
				addSum(f, &s)
				all[i].state = &s
			}
			f.Close()
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range all {
		if c.state != nil && c.state.ID == c.before.ID && c.joins == c.unsettled.joins {
			c.closedState = c.state
		}
	}
	return len(all)
}

// isOpen reports whether the session still has the file open for writing.
func (u *unsettled) isOpen(f disk.File, how urgency) bool {
	hasCounted := u.watch != 0 && u.closes >= u.opens
	switch writing := f.Writing(); {
	case writing == disk.WritingUnknown:
		return !hasCounted
	case writing == disk.NotWriting:
		return false
	case !u.hasNewClose || how == urgently && !hasCounted:
		return true
	case how == inTime && !u.wasBusy:
		u.wasBusy = true
		return true
	}
	if u.holder = disk.OwnWriter(u.before.Inode, u.holder); u.holder == 0 {
		return false
	}
	if hasCounted { // so a close that was counted was someone else's
		u.isDisturbed, u.isModified, u.closes = true, true, u.opens-1
	}
	u.hasNewClose, u.wasBusy = false, false
	return true
}

// leftSteps returns the steps that note how a change has left a file, which now has the state s.
func (r *Recorder) leftSteps(u *unsettled, s *disk.State) []format.Step {
	p, id := u.names[0], u.before.ID
	left := format.Step{Op: format.Left, Path: disk.Name(p.Name), State: s, IsAlias: p.IsUnseen}
	hasChanged := u.isWrite && (u.isModified || s.Version() != u.before.Version())
	isAltered := u.watch != 0 && s.Mode&0o777 != u.rights
	isReplaced := s.IsUnknown || id != (disk.ID{}) && s.ID != id
	if isReplaced || isAltered || u.isDisturbed && hasChanged {
		delete(r.covered, id)
		if left.State = new(u.before); u.isModified || u.watch == 0 {
			left.State = &disk.State{Mode: u.kind, ID: id, IsUnknown: true}
		}
		return []format.Step{left}
	}
	left.IsWritten = hasChanged || s.Sum != "" || u.hidesWrites
	if !u.isWrite && !u.wasCovered {
		return []format.Step{left}
	}
	facts := u.carried.stepsTo(p.Name, s)
	// A new name with more links can be that of one of the user's files, which has not been saved.
	if s.IsFile() && (u.before.Exists() || s.Links <= uint64(len(u.names))) {
		r.covered[s.ID] = s.Version()
	}
	return append(facts, left)
}

// The follower lets events gather for batchTime, so that a busy session wakes it less often. It looks again after
// pollTime at a file that sends no events, and after idleTime at any file.
const (
	batchTime = 2 * time.Millisecond
	// After more than busyCount files in one batch it waits for busyTime.
	busyCount, busyTime = 4, 15 * time.Millisecond
	pollTime            = 10 * time.Millisecond
	idleTime            = time.Second
)

// wake starts the goroutine that settles files, which runs for as long as any is unsettled.
func (r *Recorder) wake() {
	if r.isFollowing {
		return
	}
	r.isFollowing = true
	go func() {
		for wait, pause := pollTime, batchTime; wait > 0; {
			hasEvents := r.watcher.wait(wait)
			time.Sleep(pause)
			if pause = batchTime; r.readAhead() > busyCount {
				pause = busyTime
			}
			wait = r.tick(!hasEvents)
		}
	}()
}

// tick returns how long the next one can wait, or zero if none is needed.
func (r *Recorder) tick(isQuiet bool) (wait time.Duration) {
	if err := r.begin(); errors.Is(err, errClosed) {
		return 0
	} else if err != nil {
		time.Sleep(pollTime)
		return pollTime
	}
	defer r.end()
	r.watcher.drain()
	due := slices.DeleteFunc(r.allUnsettled(), func(u *unsettled) bool {
		return u.opens > 0 && (r.isBlind() || u.watch != 0 && !u.hasNewClose && !isQuiet)
	})
	size := r.log.Size()
	r.settle(due, inTime)
	if !isQuiet && r.log.Size() == size {
		r.log.Touch() // after a kill, this time tells the session's writes from later ones
	}
	isPolled := func(u *unsettled) bool { return u.watch == 0 && !r.isBlind() || u.hasNewClose }
	switch open := r.allUnsettled(); {
	case r.verify(false) || slices.ContainsFunc(open, isPolled):
		return pollTime
	case len(open) > 0 && !r.isBlind():
		return idleTime
	}
	r.isFollowing = false
	return 0
}
