// Package accept publishes or drops a project's held changes, for the user. It works in two stages, so that the user
// can be asked in between: a plan copies what is held, and applying the plan publishes those copies.
package accept

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/room/overlay/held"
)

// Request says what to do in a project.
type Request struct {
	Root string
	// Paths are as changes.Spellings returns them. Nil selects all that is held.
	Paths            []string
	Discards, Forces bool
}

// Item is one path of a plan.
type Item struct {
	*changes.Snapshot
	Effect history.Effect
	IsDir  bool
	// Err says why the path is left as it is. Applying the plan may set it.
	Err error
	// IsSkipped marks a FIFO or a socket, which has no contents to publish.
	IsSkipped bool
	// IsStillHeld says that the copy was published, and that a session has changed the path since or still may.
	IsStillHeld bool

	stamp held.Stamp
	// restored is the text to publish, with its real values.
	restored string
}

// Plan is what a request comes to. It must be closed.
type Plan struct {
	Request
	Items []*Item
	// Copies are the named paths that lie in private directories.
	Copies []*Copy
	// IsInUse says that a session of the project is running.
	IsInUse bool

	store *held.Store
}

// A plan keeps every small file in memory, and larger ones as far as they fit.
const smallFile, maxMemory = 1 << 20, 256 << 20

// NewPlan changes nothing.
func NewPlan(r Request) (p *Plan, err error) {
	dir := project.HeldFor(r.Root)
	if supervisor.InSession() {
		return nil, errors.New("only the user can accept or discard changes, and not from inside a session")
	} else if project.Held() == "" {
		return nil, errors.New("nothing can be held without a home directory; set HOME or XDG_STATE_HOME")
	}
	p = &Plan{Request: r, store: held.Peek(dir)}
	if held.Lstat(dir).Mode != 0 {
		if p.store, err = held.Open(dir); err != nil {
			return nil, err
		}
		p.IsInUse = p.store.IsInUse()
		err = p.store.Edit(nil, func(held.Editor) error { return p.choose(p.store.Waiting()) })
	} else {
		err = p.choose(nil)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Plan) Close() { p.store.Close() }

func (p *Plan) choose(all []held.Waiting) error {
	all = slices.CompactFunc(all, func(a, b held.Waiting) bool { return a.Path == b.Path })
	isChosen, byPath := map[string]bool{}, map[string]held.Waiting{}
	for _, w := range all {
		byPath[w.Path] = w
	}
	for spellings := range slices.Chunk(p.Paths, changes.SpellingsOfEach) {
		isHeld := false
		for _, w := range all {
			if slices.ContainsFunc(spellings, func(top string) bool { return resolve.Within(w.Path, top) }) {
				isHeld, isChosen[w.Path] = true, true
				for dir := resolve.Dir(w.Path); p.needs(w, byPath[dir]); dir = resolve.Dir(dir) {
					isChosen[dir] = true
				}
			}
		}
		if isHeld {
			continue
		} else if c := findCopy(p.Root, spellings); c != nil && !p.Discards {
			p.Copies = append(p.Copies, c)
		} else {
			return fmt.Errorf("nothing is held at %s", spellings[0])
		}
	}
	room := int64(maxMemory)
	for _, w := range all {
		if p.Paths == nil || isChosen[w.Path] {
			it := p.itemOf(w, min(max(room, smallFile), held.MaxText))
			p.Items, room = append(p.Items, it), room-int64(len(it.Real.Text)+len(it.Own.Text))
		}
	}
	return nil
}

// needs reports whether a version cannot be dealt with unless what is held at an ancestor directory's path is too.
// A new file needs its new directory, and a file whose deletion is discarded needs its directory back.
func (p *Plan) needs(w, above held.Waiting) bool {
	if above.Path == "" {
		return false
	}
	real := held.Lstat(above.Path)
	if p.Discards {
		return !above.IsSetAside && above.Kind != unix.S_IFDIR && real.Is(unix.S_IFDIR)
	}
	return w.Kind != 0 && above.Kind == unix.S_IFDIR && !real.Is(unix.S_IFDIR)
}

func (p *Plan) itemOf(w held.Waiting, limit int64) *Item {
	it := &Item{Snapshot: &changes.Snapshot{Waiting: w}, stamp: p.store.StampOf(w.Path)}
	if it.Effect, it.IsDir = changes.EffectOf(w); p.Discards {
		return it
	}
	it.Snapshot = changes.Snap(p.store, w, limit)
	it.IsSkipped = !slices.Contains([]uint32{0, unix.S_IFREG, unix.S_IFDIR, unix.S_IFLNK}, it.Own.Kind())
	if !it.IsSkipped {
		it.Err = it.judge(p.store, p.Forces)
	}
	return it
}

// HasWork reports whether applying the plan would try to change anything.
func (p *Plan) HasWork() bool { return p.Copies != nil || slices.ContainsFunc(p.Items, (*Item).isDue) }

func (it *Item) isDue() bool { return it.Err == nil && !it.IsSkipped }

// Run makes a plan and applies it, without asking. It returns all that has failed.
func Run(r Request) []error {
	p, err := NewPlan(r)
	if err != nil {
		return []error{err}
	}
	defer p.Close()
	if err := p.Apply(); err != nil {
		return append(p.Failures(), err)
	}
	return p.Failures()
}

// Failures returns an error for each path that is left as it was.
func (p *Plan) Failures() (all []error) {
	for _, it := range p.Items {
		if it.Err != nil {
			all = append(all, option.Errorf("%s stays held: %v", it.Path, it.Err))
		}
	}
	for _, c := range p.Copies {
		for _, left := range c.Left {
			all = append(all, fmt.Errorf("%s was not copied: %w", left.Path, left.Err))
		}
	}
	return all
}
