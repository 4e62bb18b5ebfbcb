package undo

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal"
)

// run restores the chosen paths. Every step can be repeated. A file is made under a draft's name and then renamed, so a
// path is never half restored.
func (w *work) run() {
	for _, it := range w.items {
		if it.isChosen && it.err == nil {
			w.steps += 2
		}
	}
	w.saveMoved()
	w.findSiblings()
	w.each(slices.Backward(w.items), w.clear)
	w.each(slices.All(w.items), w.put)
	w.keepOtherDirsTimes()
	w.finishDirs()
}

func (w *work) each(items iter.Seq2[int, *item], step func(*item) error) {
	for _, it := range items {
		if !it.isChosen || it.err != nil {
			continue
		}
		it.err = step(it)
		w.done++
		if w.options.Progress != nil {
			w.options.Progress(w.done, w.steps)
		}
	}
}

// saveMoved saves each moved file whose new path is about to be replaced, or which is to be copied back.
func (w *work) saveMoved() {
	for _, it := range w.items {
		to := w.movedTo[it.File]
		if to == nil || to == it || !it.isChosen && !to.isChosen || w.from.HasContents(it.File) {
			continue
		}
		now, err := journal.Look(to.path)
		if err == nil && (!now.IsFile() || !fits(to.end, &now)) {
			continue // the file no longer has its original contents
		}
		file, err := journal.OpenFile(to.path)
		if err == nil {
			err = w.from.SaveContents(it.File, file)
			file.Close()
		}
		if err != nil {
			it.err, to.err = err, err
		}
	}
}

// findSiblings finds the hard links that the session left alone, so that the restored names become links to them.
func (w *work) findSiblings() {
	names, wanted, firsts := map[uint64]uint64{}, map[resolve.ID]uint64{}, map[resolve.ID]*item{}
	for _, it := range w.items {
		if it.IsFile() && it.Links > 1 {
			names[it.File]++
			if it.end.IsSame {
				w.anchorIfIntact(it, it.path)
			}
		}
	}
	for _, it := range w.items {
		if it.isChosen && it.IsFile() && it.Links > 1 && names[it.File] < it.Links && w.anchors[it.File] == "" {
			wanted[it.ID()], firsts[it.ID()] = 1, it
		}
	}
	w.from.FindNames(wanted, func(canonical string, id resolve.ID) bool {
		return w.byPath[canonical] == nil && w.anchorIfIntact(firsts[id], canonical)
	})
}

func (w *work) anchorIfIntact(it *item, canonical string) bool {
	now, _ := journal.Look(canonical)
	isIntact := now.ID() == it.ID() && it.LooksLike(&now) && now.Modified == it.Modified
	if isIntact {
		w.anchors[it.File] = canonical
	}
	return isIntact
}

// release saves the file at a place, and then calls act to remove or replace the file.
func (w *work) release(p journal.Place, act func() error) error {
	done, err := w.recorder.Release(p.Path)
	if err != nil {
		return fmt.Errorf("what is there could not be saved: %w", err)
	}
	if done != nil {
		defer done()
	}
	return act()
}

var errNotEmpty = errors.New("it holds something that stays")

// clear removes a file that was not at its path before the session, or that a rename cannot replace.
func (w *work) clear(it *item) error {
	now, err := journal.Look(it.path)
	if err != nil || !now.Exists() || it.Exists() && it.IsDir() == now.IsDir() {
		return err
	}
	return journal.At(it.path, func(p journal.Place) error {
		flags := 0
		if now.IsDir() {
			flags = unix.AT_REMOVEDIR
		}
		err := w.release(p, func() error { return unix.Unlinkat(p.Dir, p.Name, flags) })
		if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EEXIST) {
			return errNotEmpty
		}
		return err
	})
}

func (w *work) put(it *item) error {
	if !it.Exists() {
		return nil
	}
	return journal.At(it.path, func(p journal.Place) error {
		now, err := p.Look()
		switch {
		case err != nil, it.IsDir() && now.IsDir():
			return err
		case it.IsDir():
			if err := w.recorder.NoteName(it.path); err != nil {
				return err
			}
			return unix.Mkdirat(p.Dir, p.Name, 0o700)
		case it.IsFile():
			return w.putFile(it, p, &now)
		case it.Kind() == now.Kind() && it.Target == now.Target && (now.Links == 1 || now.ID() == it.ID()):
			return w.setMetadata(it, p, &now)
		}
		return w.replace(p, func(draft journal.Place) error {
			if it.Kind() == unix.S_IFLNK {
				err = unix.Symlinkat(string(it.Target), draft.Dir, draft.Name)
			} else {
				err = draft.MakeNode(it.Kind())
			}
			if err != nil {
				return err
			}
			return draft.SetMetadata(&it.State)
		})
	})
}

var errGone = errors.New("its contents were only moved, and have since been changed or removed")

func (w *work) putFile(it *item, p journal.Place, now *journal.State) (err error) {
	if anchor := w.anchors[it.File]; anchor != "" {
		return journal.At(anchor, func(first journal.Place) error {
			if joined, err := first.Look(); err != nil || joined.ID() == now.ID() {
				return err
			}
			return w.replace(p, func(draft journal.Place) error {
				return unix.Linkat(first.Dir, first.Name, draft.Dir, draft.Name, 0)
			})
		})
	}
	// A file that has other names may be somebody else's too.
	isOwn := now.Links == 1 || now.ID() == it.ID() && !w.from.HasContents(it.File)
	switch {
	case isOwn && w.from.HasSameContents(&it.Original, now):
		err = w.setMetadata(it, p, now)
	case !w.from.HasContents(it.File):
		err = errGone
	default:
		err = w.replace(p, func(draft journal.Place) error { return w.copyBack(it, draft) })
	}
	if err == nil && it.Links > 1 {
		w.anchors[it.File] = it.path
	}
	return err
}

func (w *work) setMetadata(it *item, p journal.Place, now *journal.State) error {
	if it.LooksLike(now) && it.Modified == now.Modified {
		return nil
	}
	if err := errors.Join(w.recorder.Note(it.path), w.recorder.Touch(now.ID())); err != nil {
		return err
	}
	return p.SetMetadata(&it.State)
}

func (w *work) copyBack(it *item, draft journal.Place) error {
	from, err := journal.OpenFile(w.from.Contents(it.File))
	if err != nil {
		return err
	}
	defer from.Close()
	fd, err := unix.Openat(draft.Dir, draft.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	to := os.NewFile(uintptr(fd), it.path)
	if err := errors.Join(journal.Copy(to, from), to.Close()); err != nil {
		return err
	}
	return draft.SetMetadata(&it.State)
}

// replace makes a draft beside a place, and renames it there. The name is fixed, to replace a killed attempt's draft.
func (w *work) replace(p journal.Place, makeDraft func(journal.Place) error) error {
	if err := w.recorder.NoteName(p.Path); err != nil {
		return err
	}
	name := fmt.Sprintf(".contain-undo-%x", w.from.Started.UnixNano())
	draft := journal.Place{Dir: p.Dir, Name: name, Path: path.Join(path.Dir(p.Path), name)}
	_ = unix.Unlinkat(draft.Dir, draft.Name, 0)
	err := makeDraft(draft)
	if err == nil {
		err = w.release(p, func() error { return unix.Renameat(draft.Dir, draft.Name, p.Dir, p.Name) })
	}
	if err != nil {
		_ = unix.Unlinkat(draft.Dir, draft.Name, 0)
	}
	return err
}

// keepOtherDirsTimes restores the times of the directories that only undo's drafts have changed.
func (w *work) keepOtherDirsTimes() {
	_ = w.recorder.Each(func(e *journal.Original, _ *journal.End) error { // a time is not worth a failure
		if name := string(e.Path); e.IsDir() && w.byPath[name] == nil {
			_ = journal.At(name, func(p journal.Place) error { return p.SetTimes(&e.State) })
		}
		return nil
	})
}

// finishDirs comes last, since each other step changes a directory's time and needs its rights.
func (w *work) finishDirs() {
	for _, it := range slices.Backward(w.items) {
		isTouchedByUndo := it.end.IsSame && w.options.Paths == nil && w.recorder.Has(it.path)
		isRestored := it.IsDir() && it.err == nil && (it.isChosen || isTouchedByUndo)
		if !isRestored && w.lent[it] == 0 {
			continue
		}
		err := journal.At(it.path, func(p journal.Place) error {
			switch now, err := p.Look(); {
			case err != nil || !now.IsDir():
				return err
			case isRestored:
				return w.setMetadata(it, p, &now)
			}
			return p.Chmod(w.lent[it])
		})
		if isRestored {
			it.err = err
		}
	}
}
