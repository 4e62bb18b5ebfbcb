package undo

import (
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal"
)

// work is one undo or redo.
type work struct {
	from     *journal.Journal
	options  Options
	recorder *journal.Recorder // nil in a dry run, unless a killed attempt left a journal

	items  []*item // by path, so that a directory comes before what is in it
	byPath map[string]*item
	// movedTo has, by the number of a file whose contents were never saved, the item at whose path it ended.
	movedTo map[uint64]*item
	// anchors has a path of each restored file, by its number. The file's other names become hard links to the path.
	anchors map[uint64]string
	// lent has the earlier mode of each directory that lendRights changed.
	lent        map[*item]uint32
	done, steps int
}

type item struct {
	journal.Original
	path string
	end  *journal.End
	// isChosen says that the path is to be restored, and isListed that more than its times will change.
	isChosen, isListed bool
	err                error
}

// fits reports whether a path is as the session left it. It ignores the inode, which undoing a later run changes.
func fits(end *journal.End, now *journal.State) bool {
	hasSameTime := end.Modified == now.Modified || !now.IsFile()
	return end.IsUnknown || end.Mode == now.Mode && end.Size == now.Size && end.Target == now.Target && hasSameTime
}

func (w *work) load() error {
	w.byPath, w.movedTo = map[string]*item{}, map[uint64]*item{}
	w.anchors, w.lent = map[uint64]string{}, map[*item]uint32{}
	err := w.from.Each(func(e *journal.Original, end *journal.End) error {
		if name := string(e.Path); path.IsAbs(name) && path.Clean(name) == name && end != nil {
			it := &item{Original: *e, path: name, end: end}
			w.items, w.byPath[name] = append(w.items, it), it
		}
		return nil
	})
	slices.SortFunc(w.items, func(a, b *item) int { return strings.Compare(a.path, b.path) })
	return err
}

func (w *work) choose() {
	for _, it := range w.items {
		contains := func(dir string) bool { return resolve.Within(it.path, dir) }
		it.isChosen = !it.end.IsSame && (w.options.Paths == nil || slices.ContainsFunc(w.options.Paths, contains))
	}
	w.lendRights()
	w.findMoved()
	// Either name of a renamed file means both.
	for _, it := range w.items {
		to := w.movedTo[it.File]
		if to != nil && !to.Exists() && !it.end.Exists() && (it.isChosen || to.isChosen) {
			it.isChosen, to.isChosen = true, true
		}
	}
	for _, it := range slices.Backward(w.items) {
		above := w.byPath[path.Dir(it.path)]
		if it.isChosen && it.Exists() && above != nil && above.IsDir() && !above.end.IsDir() {
			above.isChosen = true
		}
	}
	for _, it := range w.items {
		if it.isChosen {
			w.judge(it)
		}
	}
}

// lendRights gives the owner back the rights on each directory, if the session took them. finishDirs resets the modes.
func (w *work) lendRights() {
	const ownersRights = 0o700
	for _, it := range w.items {
		isLockedDir := it.end.IsDir() && it.end.Mode&ownersRights != ownersRights
		if w.options.DryRun || !isLockedDir && !it.end.IsUnknown {
			continue
		}
		now, _ := journal.Look(it.path)
		if !now.IsDir() || now.Mode&ownersRights == ownersRights || !w.leadsToWork(it) {
			continue
		}
		_ = journal.At(it.path, func(p journal.Place) error { // a failure shows in the steps beneath the directory
			if err := w.recorder.Note(it.path); err != nil {
				return err
			}
			w.lent[it] = now.Mode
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
		if it.IsFile() && !it.end.IsSame && !w.from.HasContents(it.File) {
			unsaved[it.ID()] = it.File
		}
	}
	for _, it := range w.items {
		id := it.end.ID()
		if it.end.IsUnknown {
			now, _ := journal.Look(it.path)
			id = now.ID()
		}
		if number, found := unsaved[id]; found && (w.movedTo[number] == nil || it.File == number) {
			w.movedTo[number] = it
		}
	}
}

// judge leaves a path alone if it is restored already, or if somebody has changed it since the session.
func (w *work) judge(it *item) {
	now, _ := journal.Look(it.path)
	hasSameContents := w.from.HasSameContents(&it.Original, &now)
	it.isListed = journal.EffectOf(&it.Original, &now, hasSameContents) != journal.Unchanged
	wasBegun := w.recorder != nil && w.recorder.Has(it.path)
	if it.isListed && !fits(it.end, &now) && !wasBegun && !w.options.Force {
		it.err = ErrChanged
	}
}

func (w *work) outcomes() (all []Outcome) {
	for _, it := range w.items {
		if it.isChosen && it.isListed || it.err != nil {
			isDir := it.IsDir() || !it.Exists() && it.end.IsDir()
			all = append(all, Outcome{Path: it.path, IsRemoved: !it.Exists(), IsDir: isDir, Err: it.err})
		}
	}
	return all
}
