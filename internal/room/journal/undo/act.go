package undo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/room/journal/recorder"
)

// actor carries a plan out. Each step is recorded as a session's is, so an undo that is killed can be run again, and a
// redo is the undo of an undo. Every original is put in place before anything is removed.
type actor struct {
	*plan
	recorder *recorder.Recorder
	// failures has the error of each item or repository that could not be restored.
	failures map[any]error
	// aside has the slots that hold a file for the time being.
	aside map[*history.Slot]bool
	// touched has the files that the actor has changed, and rewritten those whose contents it has restored in place.
	touched, rewritten map[disk.ID]bool
	// given has the objects that the store has given up, since the disk had no room for a copy.
	given       map[disk.Sum]disk.State
	drafts      int
	done, steps int
}

func newActor(p *plan, r *recorder.Recorder) *actor {
	return &actor{
		plan: p, recorder: r, failures: map[any]error{}, aside: map[*history.Slot]bool{}, steps: len(p.chosen),
		touched: map[disk.ID]bool{}, rewritten: map[disk.ID]bool{}, given: map[disk.Sum]disk.State{},
	}
}

// run stops early if the context ends.
func (a *actor) run(ctx context.Context, message string) error {
	if err := a.markRepositories(); err != nil {
		return err
	}
	dirs := a.prepareDirs()
	for _, it := range a.chosen {
		if it.isChosen && it.Was != nil && ctx.Err() == nil {
			a.finish(it, a.place(it))
		}
	}
	var leaving []*history.Slot
	a.Root.Walk(func(s *history.Slot) {
		if s.Was == nil && s.Is != nil && a.isLeaving(s) {
			leaving = append(leaving, s)
		}
	})
	for _, s := range slices.Backward(leaving) {
		if ctx.Err() == nil {
			a.finish(a.itemOf(s), a.remove(s))
		}
	}
	for _, state := range a.given {
		a.Store.Disown(&state)
	}
	for _, r := range a.repositories {
		if !r.isKept && (r.changes != nil || a.isResumed) && ctx.Err() == nil {
			a.failures[r] = a.moveRefs(r, message)
		}
	}
	var err error
	if ctx.Err() == nil {
		err = cmp.Or(a.forgetDestroyedCommits(), a.claimIndexes())
	}
	a.finishDirs(dirs)
	return cmp.Or(context.Cause(ctx), err)
}

func (a *actor) finish(it *item, err error) {
	if isMoot := it.IsOptional && errors.Is(err, errNoDirectory); err != nil && !isMoot {
		a.failures[it] = err
	}
	if a.done++; a.options.Progress != nil {
		a.options.Progress(min(a.done, a.steps), a.steps)
	}
}

func (a *actor) isLeaving(s *history.Slot) bool { return a.aside[s] || a.itemOf(s).isChosen }

var (
	errNoDirectory = errors.New("its directory could not be restored")
	errMeanwhile   = errors.New("someone has changed it just now")
)

// place gives a slot its original.
func (a *actor) place(it *item) error {
	f := it.Was
	switch {
	case !it.IsReachable():
		return errNoDirectory
	case it.Is == f:
	case !it.isListed && it.Is != nil && !it.needsRelinking():
		return a.restoreMetadata(it.Slot, &f.Before)
	default:
		if err := a.bring(it.Slot, f); err != nil {
			return err
		}
	}
	if f.IsDir() {
		return nil
	} else if f.HasNewContents() {
		return a.restoreContents(it.Slot, f)
	}
	return a.restoreMetadata(it.Slot, &f.Before)
}

// bring puts a file in a slot: by renaming it if it has only moved, by a hard link if it has another name that stays,
// and otherwise from the store.
func (a *actor) bring(s *history.Slot, f *history.File) error {
	// A rename can neither replace a directory nor put one in a file's place.
	if s.Is != nil && (s.Is.IsDir() || f.IsDir() || isLastNameOfOriginal(s)) {
		aside := a.draftBeside(s)
		if err := a.move(s, aside); err != nil {
			return err
		}
		a.aside[aside] = true
	}
	isSpare := func(name *history.Slot) bool { return name.Was != f && a.isLeaving(name) }
	if i := slices.IndexFunc(f.Names, isSpare); i >= 0 {
		return a.move(f.Names[i], s)
	} else if f.IsDir() {
		return a.makeDir(s, f)
	}
	return a.replace(s, f, func(draft *history.Slot) error {
		if !f.IsGone() && a.link(f.Names[0], draft) == nil {
			return nil
		}
		f.IsWritten = f.IsWritten && !f.IsGone()
		return a.create(draft, &f.Before)
	})
}

// isLastNameOfOriginal reports whether a slot has the only name of a file that has yet to get back to its own.
func isLastNameOfOriginal(s *history.Slot) bool {
	f := s.Is
	return len(f.Names) == 1 && slices.ContainsFunc(f.Homes, func(home *history.Slot) bool { return home.Is != f })
}

// draftBeside returns a free slot in the same directory.
func (a *actor) draftBeside(s *history.Slot) *history.Slot {
	for {
		a.drafts++
		name := fmt.Sprintf("%s%.8s-%d", format.DraftPrefix, a.journal.Session, a.drafts)
		if s.Dir.Entries()[name] == nil {
			return s.Dir.Entry(name)
		}
	}
}

// replace makes a file under a draft's name, and renames it to a slot. So the slot is never half restored.
func (a *actor) replace(s *history.Slot, f *history.File, makeDraft func(*history.Slot) error) error {
	draft := a.draftBeside(s)
	defer delete(draft.Dir.Entries(), draft.Name)
	err := makeDraft(draft)
	if err != nil {
		return err
	}
	draft.Bind(f)
	if err = a.move(draft, s); err != nil {
		_ = a.unlink(draft, false)
	}
	return err
}

func (a *actor) restoreContents(s *history.Slot, f *history.File) error {
	now, err := a.check(s)
	switch {
	case err != nil || a.rewritten[now.ID]:
		return err
	case f.Before.Links > 1 || a.itemOf(s).writer != nil:
		// The file's other names, and a process that has it open, must get the contents too.
		return a.rewrite(s, &now, &f.Before)
	}
	return a.replace(s, f, func(draft *history.Slot) error { return a.create(draft, &f.Before) })
}

func (a *actor) remove(s *history.Slot) error {
	if isLastNameOfOriginal(s) {
		return errors.New("it could not be renamed back")
	}
	return a.unlink(s, s.Is.IsDir())
}

// check returns a slot's state, unless that is no longer the one that the plan was made for.
func (a *actor) check(s *history.Slot) (disk.State, error) {
	now, err := disk.Look(s.Path())
	it := a.items[s]
	switch {
	case err != nil:
		return now, err
	case !now.Exists():
		return now, errMeanwhile
	case it == nil || !it.now.Exists() && !it.now.IsUnknown || a.touched[now.ID] || now.IsDir() && s.Is.IsDir():
		return now, nil
	case it.now.IsUnknown && (a.options.Force || s.Is.Left.HasContentsOf(&now)):
		return now, nil
	case now.ID != it.now.ID || now.Size != it.now.Size || now.Modified != it.now.Modified:
		return now, errMeanwhile
	}
	return now, nil
}
