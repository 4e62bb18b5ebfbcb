package undo

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/lib/gitstate"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/recorder"
	"github.com/contain/contain/internal/room/journal/store"
)

// This file carries out the plans for repositories.

// markRepositories notes the repositories that are restored as bytes, so that a redo does the same.
func (a *actor) markRepositories() error {
	var steps []format.Step
	for _, r := range a.Repositories {
		if !r.GoesByFacts && !r.IsMade && !r.Dir.IsGone() {
			steps = append(steps, format.Step{Op: format.Git, Path: disk.Name(r.Path())})
		}
	}
	return a.noteGit(steps)
}

func (a *actor) noteGit(steps []format.Step) error {
	return a.recorder.Do(func(c *recorder.Change) error { c.Git(steps); return nil }, func() error { return nil })
}

func (a *actor) moveRefs(r *repositoryPlan, message string) error {
	repository, err := gitstate.Open(r.Path())
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(r.changes, repository.Lacks); i >= 0 {
		return pruned(r.changes[i].Name)
	}
	toApply, toNote := r.changes, r.changes
	if a.isResumed {
		// The attempt that was killed may have left lock files for the changes that it made, and may not have noted
		// them.
		toNote = slices.Concat(r.done, r.changes)
		for _, c := range r.done {
			toApply = append(slices.Clip(toApply), gitstate.Change{Key: c.Key, Old: c.New, New: c.New})
		}
	}
	began := time.Now().Add(-store.ClockTick)
	if err := repository.Apply(toApply, message); err != nil {
		return err
	}
	return a.noteGit(append(format.GitSteps(r.Path(), toNote), claimsOf(r.Path(), repository, began)...))
}

// forgetDestroyedCommits deals with the commits that the session made and then deleted, which nothing can bring back.
func (a *actor) forgetDestroyedCommits() error {
	for _, r := range a.Repositories {
		if a.options.IsRedo || r.IsMade || r.Dir.IsGone() || !a.namesRepository(r) {
			continue
		}
		repository, err := gitstate.Open(r.Path())
		if err != nil {
			continue // git cannot use it either
		}
		// A commit that is in one of the session's packs is not gone, so only the loose ones need a look.
		began := time.Now().Add(-store.ClockTick)
		hasWritten, err := repository.ForgetDestroyed(r.LoggedRefs(), a.HasWrittenLoose)
		if hasWritten && err == nil {
			err = a.noteGit(claimsOf(r.Path(), repository, began))
		}
		if err != nil {
			return fmt.Errorf("cannot take deleted commits out of the reflogs in %s: %w", r.Path(), err)
		}
	}
	return nil
}

// claimIndexes notes the entries of each index that has been restored as bytes, so that a mere git status is no
// conflict for a redo. It comes last, since an index can be read only once its git directory is whole.
func (a *actor) claimIndexes() error {
	var steps []format.Step
	for _, it := range a.chosen {
		if it.Name != "index" || !it.isChosen || it.Was == nil || a.failures[it] != nil {
			continue
		}
		facts := factsOf(it.Path())
		// An index that git has written since it was restored has a newer time.
		if s, _ := disk.Look(it.Path()); facts != "" && s.Modified == it.Was.Before.Modified {
			s.Facts = facts
			steps = append(steps, format.Step{Op: format.Claim, Path: disk.Name(it.Path()), State: &s})
		}
	}
	return a.noteGit(steps)
}

// claimsOf is claimsIn for a git directory and for its common directory.
func claimsOf(gitDir string, repository *gitstate.Repository, since time.Time) (steps []format.Step) {
	for _, dir := range slices.Compact([]string{gitDir, repository.CommonDir()}) {
		steps = append(steps, claimsIn(dir, since)...)
	}
	return steps
}

// claimsIn returns a step for each of a git directory's refs, reflogs and indexes that has changed since a time.
func claimsIn(gitDir string, since time.Time) (steps []format.Step) {
	_ = filepath.WalkDir(gitDir, func(path string, entry fs.DirEntry, err error) error {
		role := gitstate.RoleOf(strings.TrimPrefix(path, gitDir+"/"))
		if err != nil || path == gitDir {
			return nil //nolint:nilerr // a file that is not claimed passes for someone else's
		} else if role != gitstate.Carried && role != gitstate.Reflog {
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		if s, _ := disk.Look(path); s.Changed >= since.UnixNano() {
			if entry.Name() == "index" {
				s.Facts = factsOf(path)
			}
			steps = append(steps, format.Step{Op: format.Claim, Path: disk.Name(path), State: &s})
		}
		return nil
	})
	return steps
}
