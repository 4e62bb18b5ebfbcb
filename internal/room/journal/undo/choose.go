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
	recorder *journal.Recorder // nil in a dry run, unless a killed attempt left a journal

	items  []*item // by path, so that a directory comes before what is in it
	byPath map[string]*item
	// movedTo has, by the number of a file whose contents were never saved, the item at whose path it ended.
	movedTo map[uint64]*item
	// anchors has a path of each restored file, by its number. The file's other names become hard links to the path.
	anchors     map[uint64]string
	lent        []lent
	done, steps int
}

// lent is a directory whose owner's rights were added for the work, and its state before.
type lent struct {
	*item
	before journal.State
}

type item struct {
	journal.Original
	path string
	end  mark
	// isChosen says that the path is to be restored, and isListed that more than its times will change.
	isChosen, isListed bool
	err                error
}

// mark is enough of a path's end state to tell whether the path has changed since.
type mark struct {
	mode              uint32
	isSame, isUnknown bool
	size, modified    int64
	target            journal.Name
	id                resolve.ID
}

func (m mark) kind() uint32 { return m.mode & unix.S_IFMT }

// fits ignores the inode, since undoing a later session gives a file a new inode.
func (m mark) fits(now *journal.State) bool {
	hasSameTime := m.modified == now.Modified || !now.IsFile()
	return m.isUnknown || m.mode == now.Mode && m.size == now.Size && m.target == now.Target && hasSameTime
}

func (w *work) load() error {
	w.byPath, w.movedTo, w.anchors = map[string]*item{}, map[uint64]*item{}, map[uint64]string{}
	err := w.from.Each(func(e *journal.Original, end *journal.End) error {
		if name := string(e.Path); path.IsAbs(name) && path.Clean(name) == name && end != nil {
			it := &item{Original: *e, path: name}
			it.end = mark{end.Mode, end.IsSame, end.IsUnknown, end.Size, end.Modified, end.Target, end.ID()}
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
		it.isChosen = !it.end.isSame && (w.options.Paths == nil || slices.ContainsFunc(w.options.Paths, contains))
	}
	w.lendRights()
	w.findMoved()
	// Either name of a renamed file means both.
	for _, it := range w.items {
		to := w.movedTo[it.File]
		if to != nil && !to.Exists() && it.end.mode == 0 && (it.isChosen || to.isChosen) {
			it.isChosen, to.isChosen = true, true
		}
	}
	for _, it := range slices.Backward(w.items) {
		above := w.byPath[path.Dir(it.path)]
		if it.isChosen && it.Exists() && above != nil && above.IsDir() && above.end.kind() != unix.S_IFDIR {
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
		isLockedDir := it.end.kind() == unix.S_IFDIR && it.end.mode&ownersRights != ownersRights
		if w.options.DryRun || !isLockedDir && !it.end.isUnknown {
			continue
		}
		now, _ := journal.Look(it.path)
		if !now.IsDir() || now.Mode&ownersRights == ownersRights || !w.leadsToWork(it) {
			continue
		}
		_ = at(it.path, func(p journal.Place) error { // after a failure, the steps beneath the directory fail too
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

// judge leaves a path alone if it is restored already, or if somebody has changed it since the session.
func (w *work) judge(it *item) {
	now, _ := journal.Look(it.path)
	hasSameContents := w.from.HasSameContents(&it.Original, &now)
	it.isListed = journal.EffectOf(&it.Original, &now, hasSameContents) != journal.Unchanged
	wasBegun := w.recorder != nil && w.recorder.Has(it.path)
	if it.isListed && !it.end.fits(&now) && !wasBegun && !w.options.Force {
		it.err = ErrChanged
	}
}

func (w *work) outcomes() (all []Outcome) {
	for _, it := range w.items {
		if it.isChosen && it.isListed || it.err != nil {
			isDir := it.IsDir() || !it.Exists() && it.end.kind() == unix.S_IFDIR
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
