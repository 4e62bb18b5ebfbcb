// Package recorder writes a journal: it saves what a change is about to destroy, logs the change, and then notes the
// state in which the change has left the file. A session's supervisor and undo both record through it.
package recorder

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/room/journal/store"
)

// Recorder is safe for concurrent use.
type Recorder struct {
	// Limit bounds the bytes that the journal adds to the disk, if it is positive.
	Limit int64

	dir    string
	header format.Header
	store  store.Store
	// isUndo says that the recorder has the turn throughout, and that no call can be put off.
	isUndo bool
	// isBesideSession says that the session which is being undone is still running.
	isBesideSession bool
	// addedBytes is the size of the objects that the recorder has put in the store.
	addedBytes atomic.Int64

	// mu is held from the start of a change to its finish. It is taken after the supervisor's lock on changes.
	// The turn at the log, and then the store's lock, are taken under it.
	mu          sync.Mutex
	log         *format.Log // nil until there is something to record
	live        *history.Live
	firstSize   int64
	isClosed    bool
	storeLock   store.Lock
	sharesStore bool
	checkpoints int
	// added has the objects that can go if the journal comes to nothing.
	added map[disk.Sum]int64
	// covered has the files whose contents need no saving, because they have been saved since the last checkpoint, or
	// are the session's own since then.
	covered map[disk.ID]disk.Version
	// coveredEarlier has those that were covered before. Only an undo of a part of the session needs their contents.
	coveredEarlier map[disk.ID]disk.Version
	// seenDirs has the directories whose state has been noted since the last checkpoint.
	seenDirs map[string]bool
	copies   map[disk.ID]*backgroundCopy
	follower
}

// ForSession returns a recorder that makes its journal in dir at the first change.
func ForSession(dir string, h format.Header) *Recorder {
	j := format.Journal{Dir: dir}
	return &Recorder{
		dir: dir, header: h, store: j.Store(), storeLock: -1, added: map[disk.Sum]int64{},
		covered: map[disk.ID]disk.Version{}, seenDirs: map[string]bool{}, copies: map[disk.ID]*backgroundCopy{},
		coveredEarlier: map[disk.ID]disk.Version{}, live: new(history.Live),
		follower: follower{
			byName: map[string]*unsettled{}, byID: map[disk.ID]*unsettled{}, watcher: new(watcher),
		},
	}
}

// ForUndo returns a recorder that appends to a log whose turn the caller has, and keeps.
func ForUndo(log *format.Log) (r *Recorder, err error) {
	r = ForSession(log.Dir, log.Header)
	r.isUndo, r.isBesideSession, r.log, r.firstSize = true, log.IsRunning(), log, log.Size()
	r.storeLock, err = r.store.OpenLock()
	return r, err
}

// Later is the error of a change that cannot be recorded yet. It is to be tried again once Ready is closed.
type Later struct{ Ready <-chan struct{} }

func (Later) Error() string { return "the journal is not ready" }

// ErrFull refuses a change that would take the journal past its limit.
var ErrFull = fmt.Errorf("the journal is at its limit: %w", unix.EDQUOT)

var errClosed = errors.New("the session is over")

// repeatTime bounds how long it takes a call that was put off to come again, once it may.
const repeatTime = time.Second

// retryPause is how long a change waits before it asks for the turn again, while an undo has the turn.
const retryPause = 5 * time.Millisecond

// begin takes mu and the turn at the log. Unless it fails, end must follow.
func (r *Recorder) begin() error {
	r.mu.Lock()
	err := r.takeTurn()
	if err != nil {
		r.end()
	}
	return err
}

func (r *Recorder) beginWhenReady() error {
	_, err := whenReady(func() (struct{}, error) { return struct{}{}, r.begin() })
	return err
}

func (r *Recorder) takeTurn() error {
	if r.isClosed {
		return errClosed
	} else if r.isUndo {
		return nil
	} else if r.log == nil {
		if err := r.create(); err != nil {
			return fmt.Errorf("cannot start the journal: %w", err)
		}
	}
	hasGrown, err := r.log.TakeTurn()
	if errors.Is(err, format.ErrInUse) {
		ready := make(chan struct{})
		time.AfterFunc(retryPause, func() { close(ready) })
		return Later{ready}
	} else if err != nil || !hasGrown {
		return err
	}
	// An undo has changed the files, and it may have been killed.
	r.forget()
	r.forgiveUndo()
	r.live.Abandon()
	own := r.log.Size() - r.firstSize
	if err := catchUp(r.log); err != nil {
		return err
	}
	r.firstSize = r.log.Size() - own
	if _, err = r.log.Append(format.Mark{Kind: format.Resume, Time: time.Now().UTC()}); err != nil {
		return err
	}
	// The call may have found a file that the undo has since replaced, so it must look again.
	now := make(chan struct{})
	close(now)
	return Later{now}
}

func (r *Recorder) create() (err error) {
	r.store.MakeRoom()
	r.store.KeepReserve()
	if r.log, err = format.Create(r.dir, r.header); err != nil {
		return err
	}
	if !r.isBlind() { // a blind recorder learns only later that a change has failed
		r.live = history.NewLive(r.log.Journal)
	}
	r.storeLock, err = r.store.OpenLock()
	return err
}

func (r *Recorder) end() {
	if r.sharesStore {
		r.storeLock.Release()
		r.sharesStore = false
	}
	if r.log != nil && !r.isUndo && !r.isClosed {
		r.log.EndTurn()
	}
	r.mu.Unlock()
}

// forget has each file saved again at its next change.
func (r *Recorder) forget() {
	maps.Copy(r.coveredEarlier, r.covered)
	clear(r.covered)
	clear(r.seenDirs)
}

// ownBytes is what this recorder has added to the disk. The caller holds mu.
func (r *Recorder) ownBytes() int64 { return r.addedBytes.Load() + r.log.Size() - r.firstSize }

// room returns how much more the recorder may add to the disk. The caller holds mu.
func (r *Recorder) room() int64 {
	if r.Limit <= 0 {
		return 1 << 62
	}
	return r.Limit - r.ownBytes()
}

// Change collects the steps of one call that is about to be made.
type Change struct {
	*Recorder
	steps []format.Step
	// ifMade and ifNot follow the call.
	ifMade, ifNot []func()
	// later is set once a part of the change has had to be put off.
	later error
	// keepsFree is the part of the limit that the file which is being saved may not use.
	keepsFree int64
	// began is when the change was first tried, as far as that is known. An older copy is out of date.
	began time.Time
}

func (c *Change) add(op format.Op, p Path, s *disk.State) {
	c.steps = append(c.steps, format.Step{Op: op, Path: disk.Name(p.Name), State: s, IsAlias: p.IsUnseen})
}

// Record returns once a SIGKILL could no longer lose what the change will destroy. If it fails, the call must not be
// made. Otherwise finish must follow the call, and no other change is recorded until then.
func (r *Recorder) Record(describe func(*Change) error) (finish func(wasMade bool), err error) {
	if err := r.begin(); err != nil {
		return nil, err
	}
	c, offset := &Change{Recorder: r, began: time.Now().Add(-repeatTime)}, int64(0)
	if err = describe(c); err == nil {
		err = c.later
	}
	if err == nil && c.steps != nil {
		if err = ErrFull; r.room() > 0 {
			offset, err = r.log.Append(c.steps)
		}
	}
	finish = func(wasMade bool) {
		defer r.end()
		follow := c.ifMade
		if !wasMade {
			if follow = c.ifNot; offset != 0 && r.log.Retract(offset) != nil {
				_, _ = r.log.Append(format.Mark{Kind: format.Failed, Offset: offset})
			}
		} else if r.isBlind() && offset != 0 {
			r.verifyLater(offset, c.steps)
		} else {
			r.live.Add(c.steps)
		}
		for _, each := range follow {
			each()
		}
	}
	if err != nil {
		finish(false)
		return nil, err
	}
	return finish, nil
}

// isBlind reports whether the recorder is never told what came of a call.
func (r *Recorder) isBlind() bool { return !IsToldOutcomes && !r.isUndo }

// Do records a change, and makes it.
func (r *Recorder) Do(describe func(*Change) error, act func() error) error {
	finish, err := whenReady(func() (func(bool), error) { return r.Record(describe) })
	if err != nil {
		return err
	}
	err = act()
	finish(err == nil)
	return err
}

// whenReady calls try until it is no longer put off.
func whenReady[T any](try func() (T, error)) (T, error) {
	for {
		result, err := try()
		later, isLater := errors.AsType[Later](err)
		if !isLater {
			return result, err
		}
		<-later.Ready
	}
}
