package undo

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal"
)

// work is one undo or redo.
type work struct {
	from     *journal.Journal
	options  Options
	recorder *journal.Recorder // nil in a dry run, unless an earlier try left one

	items  []*item // by path, so that a directory comes before what is in it
	byPath map[string]*item
	// movedTo has the item under whose path a file that was never saved was left.
	movedTo map[uint64]*item
	// anchors has, for each file that is back, one of its names.
	anchors     map[uint64]string
	lent        []lent
	done, steps int
}

// lent is a directory that was opened up for the work, and its state before that.
type lent struct {
	*item
	before journal.State
}

type item struct {
	journal.Entry
	path string
	end  mark
	// isChosen says that it is to be restored, and isListed that more than its times will change.
	isChosen, isListed bool
	err                error
}

// mark is enough of a state to tell that it has changed.
type mark struct {
	mode              uint32
	isSame, isUnknown bool
	size, modified    int64
	target            journal.Name
	id                resolve.ID
}

// fits ignores the inode, since undoing a later session gives a file a new one.
func (m mark) fits(now *journal.State) bool {
	return m.isUnknown || m.mode == now.Mode && m.size == now.Size && m.target == now.Target && (m.modified == now.Modified || !now.IsFile())
}

func (w *work) load() error {
	w.byPath, w.movedTo, w.anchors = map[string]*item{}, map[uint64]*item{}, map[uint64]string{}
	err := w.from.Each(func(e *journal.Entry, end *journal.End) error {
		if name := string(e.Path); path.IsAbs(name) && path.Clean(name) == name && end != nil {
			it := &item{Entry: *e, path: name, end: mark{end.Mode, end.IsSame, end.IsUnknown, end.Size, end.Modified, end.Target, end.ID()}}
			w.items, w.byPath[name] = append(w.items, it), it
		}
		return nil
	})
	slices.SortFunc(w.items, func(a, b *item) int { return strings.Compare(a.path, b.path) })
	return err
}

func (w *work) choose() {
	for _, it := range w.items {
		isNamed := w.options.Paths == nil || slices.ContainsFunc(w.options.Paths, func(dir string) bool { return resolve.Within(it.path, dir) })
		it.isChosen = isNamed && !it.end.isSame
	}
	w.openWays()
	w.findMoved()
	// Either name of a renamed file means both.
	for _, it := range w.items {
		if to := w.movedTo[it.File]; to != nil && !to.Exists() && it.end.mode == 0 && (it.isChosen || to.isChosen) {
			it.isChosen, to.isChosen = true, true
		}
	}
	for _, it := range slices.Backward(w.items) {
		if above := w.byPath[path.Dir(it.path)]; it.isChosen && it.Exists() && above != nil && above.IsDir() && above.Kind() != above.end.mode&unix.S_IFMT {
			above.isChosen = true
		}
	}
	for _, it := range w.items {
		if it.isChosen {
			w.judge(it)
		}
	}
}

// openWays lends the owner's rights on each directory, which the session may have taken away. The last step sets the modes.
func (w *work) openWays() {
	const ownersRights = 0o700
	for _, it := range w.items {
		if w.options.DryRun || it.end.mode&unix.S_IFMT == unix.S_IFDIR && it.end.mode&ownersRights == ownersRights || it.end.mode&unix.S_IFMT != unix.S_IFDIR && !it.end.isUnknown {
			continue
		}
		now, _ := journal.Look(it.path)
		if !now.IsDir() || now.Mode&ownersRights == ownersRights || !w.leadsToWork(it) {
			continue
		}
		_ = at(it.path, func(p journal.Place) error { // if it fails, so do the steps beneath it
			if err := w.recorder.Note(it.path); err != nil {
				return err
			}
			w.lent = append(w.lent, lent{it, now})
			return p.Chmod(now.Mode | ownersRights)
		})
	}
}

func (w *work) leadsToWork(dir *item) bool {
	return w.options.Paths == nil || slices.ContainsFunc(w.options.Paths, func(named string) bool {
		return resolve.Within(named, dir.path) || resolve.Within(dir.path, named)
	})
}

// findMoved looks for the files that were never saved, because they only changed their names or their metadata.
func (w *work) findMoved() {
	unsaved := map[resolve.ID]uint64{}
	for _, it := range w.items {
		if it.IsFile() && !it.end.isSame && !w.from.HasContents(it.File) {
			unsaved[it.ID()] = it.File
		}
	}
	for _, it := range w.items {
		id := it.end.id
		if it.end.isUnknown {
			now, _ := journal.Look(it.path)
			id = now.ID()
		}
		if number, found := unsaved[id]; found && (w.movedTo[number] == nil || it.File == number) {
			w.movedTo[number] = it
		}
	}
}

// judge leaves a path alone if it is back already, or if somebody has changed it since.
func (w *work) judge(it *item) {
	now, _ := journal.Look(it.path)
	hasSameContents := w.from.HasSameContents(&it.Entry, &now)
	it.isListed = journal.EffectOf(&it.Entry, &now, hasSameContents) != journal.Unchanged
	wasBegun := w.recorder != nil && w.recorder.Has(it.path)
	if it.isListed && !it.end.fits(&now) && !wasBegun && !w.options.Force {
		it.err = ErrChanged
	}
}

func (w *work) outcomes() (all []Outcome) {
	for _, it := range w.items {
		if it.isChosen && it.isListed || it.err != nil {
			isDir := it.IsDir() || !it.Exists() && it.end.mode&unix.S_IFMT == unix.S_IFDIR
			all = append(all, Outcome{Path: it.path, IsRemoved: !it.Exists(), IsDir: isDir, Err: it.err})
		}
	}
	return all
}

func at(canonical string, act func(journal.Place) error) error {
	p, err := journal.At(canonical)
	if err != nil {
		return err
	}
	defer p.Close()
	return act(p)
}
