// Package changes finds a project's journals, and shows what they record.
package changes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/scratch"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/room/journal"
	"github.com/contain/contain/internal/room/journal/undo"
)

const (
	// DefaultLimit bounds one journal, and what a project's earlier ones keep in all.
	DefaultLimit = 8 << 30
	maxAge       = 14 * 24 * time.Hour
	maxJournals  = 50
)

// Dir returns the canonical directory of a project's journals, or "".
func Dir(key string) string {
	if project.Journals() == "" {
		return ""
	}
	return filepath.Join(resolve.Canonical(project.Journals()), key)
}

// names returns the directories of some journals, the newest first.
func names(dir string) (all []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range slices.Backward(entries) {
		if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			all = append(all, filepath.Join(dir, entry.Name()))
		}
	}
	return all, err
}

// Of returns a project's journals, the newest first.
func Of(root string) (all []*journal.Journal, err error) {
	dirs, err := names(Dir(project.Key(root)))
	for _, dir := range dirs {
		if j, err := journal.Open(dir); err == nil {
			all = append(all, j)
		} else if all == nil {
			return nil, err // an older journal must not be taken for the newest
		}
	}
	return all, err
}

// ProjectOf returns the root of the project whose journals are meant in a canonical directory. That is project.Root,
// unless a later session has destroyed the repository that the directory was in, which undo must be able to bring back.
func ProjectOf(dir string) string {
	root := project.Root(dir)
	chosen, started := root, lastStart(root)
	for ; project.Check(dir) == nil && gitdir.DirOf(dir) == ""; dir = filepath.Dir(dir) {
		if last := lastStart(dir); last.After(started) && wasRepository(dir) {
			chosen, started = dir, last
		}
	}
	return chosen
}

// lastStart returns when a project's newest journal began, or zero if it has none that can be read.
func lastStart(root string) time.Time {
	if all, _ := Of(root); all != nil {
		return all[0].Started
	}
	return time.Time{}
}

// wasRepository reports whether a session found a .git at the project's root, and changed it.
func wasRepository(root string) (found bool) {
	all, _ := Of(root)
	for _, j := range all {
		// As much of a damaged log counts as can be read.
		_ = j.Each(func(e *journal.Original, _ *journal.End) error {
			found = found || e.Exists() && resolve.Within(string(e.Path), root+"/.git")
			return nil
		})
	}
	return found
}

// Find returns the journal of the session whose id has a prefix, in any project, or else this project's newest.
func Find(id, root string) (*journal.Journal, error) {
	if id == "" {
		all, err := Of(root)
		if err == nil && all == nil {
			err = fmt.Errorf("no session has left a journal for %s; -P and --journal keep one", root)
		} else if err == nil && all[0].IsOfEarlierProject() {
			err = fmt.Errorf("the newest journal is of an earlier directory at %s; --session %s uses it all the same",
				root, all[0].Session)
		}
		if err != nil {
			return nil, err
		}
		return all[0], nil
	}
	projects, err := names(Dir(""))
	var found []string
	for _, dir := range projects {
		dirs, _ := names(dir)
		found = append(found, slices.DeleteFunc(dirs, func(dir string) bool {
			_, session, _ := strings.Cut(filepath.Base(dir), "-")
			return !strings.HasPrefix(session, id)
		})...)
	}
	switch {
	case err != nil:
		return nil, err
	case len(found) != 1:
		return nil, fmt.Errorf("%d journals have a session whose id starts with %q; "+
			"contain changes --sessions lists them", len(found), id)
	}
	return journal.Open(found[0])
}

// HasAny reports whether one of a project's journals may record something.
func HasAny(key string) bool {
	dirs, err := names(Dir(key))
	return err != nil || slices.ContainsFunc(dirs, func(dir string) bool {
		summary, isSealed := (&journal.Journal{Dir: dir}).Summary()
		return !isSealed || summary.Paths > 0
	})
}

// IsRunning reports whether a journal's session is still running.
func IsRunning(j *journal.Journal) bool {
	if _, isSealed := j.Summary(); isSealed {
		return false
	}
	lock, err := j.Lock()
	if err == nil {
		lock.Close()
	}
	return errors.Is(err, journal.ErrInUse)
}

// Prune removes a project's journals that are too old, too many or empty. The newest stays unless it is too old.
func Prune(key string, now time.Time, isDry bool) (removed int, err error) {
	dirs, err := names(Dir(key))
	var kept, bytes int64
	for i, dir := range dirs {
		j := &journal.Journal{Dir: dir}
		summary, isSealed := j.Summary()
		if info, err := os.Stat(dir); !isSealed && err == nil {
			summary = journal.Summary{Ended: info.ModTime(), Paths: 1}
		}
		isOverLimit := kept >= maxJournals || kept > 0 && bytes+summary.Bytes > DefaultLimit
		isSurplus := i > 0 && (summary.Paths == 0 || isOverLimit)
		if !isSurplus && now.Sub(summary.Ended) < maxAge {
			kept, bytes = kept+int64(min(summary.Paths, 1)), bytes+summary.Bytes
		} else if wasRemoved, failure := remove(j, isDry); wasRemoved {
			removed++
		} else {
			err = errors.Join(err, failure)
		}
	}
	return removed, err
}

// remove spares a journal that is in use.
func remove(j *journal.Journal, isDry bool) (bool, error) {
	lock, err := j.Lock()
	if errors.Is(err, journal.ErrInUse) {
		return false, nil
	} else if err == nil {
		defer lock.Close()
	}
	if isDry {
		return true, nil
	}
	// The rename comes first, so that a half-removed directory is never taken for a journal.
	parent, name := filepath.Dir(j.Dir), ".removed-"+filepath.Base(j.Dir)
	if err := os.Rename(j.Dir, filepath.Join(parent, name)); err != nil {
		return false, err
	}
	err = scratch.RemoveTree(parent, name)
	return err == nil, err
}

// Restore undoes or redoes a session's changes at and beneath some paths. Its error names each path that is kept.
func Restore(id, root string, isRedo bool, paths []string) error {
	j, err := Find(id, root)
	if err != nil {
		return err
	}
	restore := undo.Undo
	if isRedo {
		restore = undo.Redo
	}
	result, err := restore(j, undo.Options{Paths: paths})
	for _, outcome := range result.Outcomes {
		if outcome.Err != nil {
			err = errors.Join(err, fmt.Errorf("%s is kept: %w", outcome.Path, outcome.Err))
		}
	}
	return err
}
