// Package undo restores what a journal has saved. It runs outside the sandbox, on a tree that a session has arranged,
// so it follows no symlink. The files that it replaces go into a journal of their own, which redo undoes in turn.
package undo

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/contain/contain/internal/room/journal"
)

type Options struct {
	// Paths are canonical, and each selects what lies beneath it too. Nil selects every path.
	Paths []string
	// Force restores a path that has changed since the journal was sealed.
	Force, DryRun bool
	// Progress, if not nil, is told how many steps are done.
	Progress func(done, all int)
}

type Outcome struct {
	Path string
	// IsRemoved says that the path did not exist before the session.
	IsRemoved, IsDir bool
	// Err is the reason why the path was left as it is, or nil.
	Err error
}

// Result has the paths in order. It leaves out each path that only got its times back.
type Result struct {
	Outcomes []Outcome
	// IsLate says that the session's end was noted only afterwards, so that changes in between pass for its own.
	IsLate bool
	// Repositories are the .git directories whose new objects stay, because they have been used since.
	Repositories []string
}

// ErrChanged refuses a path that has changed since the journal was sealed.
var ErrChanged = errors.New("it has changed since")

// The journals inside a session's journal are numbered. An undo's journal is renamed once the undo has been redone.
const (
	undoPrefix   = "undo-"
	redoPrefix   = "redo-"
	redonePrefix = "redone-"
)

// Undo restores a session's paths.
func Undo(j *journal.Journal, o Options) (Result, error) {
	lock, err := j.Lock()
	if err != nil {
		return Result{}, err
	}
	defer lock.Close()
	summary, err := sealLate(j)
	if err != nil {
		return Result{}, err
	}
	result, err := restore(j, next(j, undoPrefix, lastNumber(j, redonePrefix)+1), o)
	result.IsLate = summary.IsLate
	return result, err
}

var errNoUndo = errors.New("nothing of this session has been undone")

// Redo takes back the latest undo.
func Redo(j *journal.Journal, o Options) (Result, error) {
	lock, err := j.Lock()
	if err != nil {
		return Result{}, err
	}
	defer lock.Close()
	number := lastNumber(j, undoPrefix)
	if number == 0 {
		return Result{}, errNoUndo
	}
	undone, err := journal.Open(inner(j, undoPrefix, number))
	if err == nil {
		_, err = sealLate(undone)
	}
	if err != nil {
		return Result{}, err
	}
	result, err := restore(undone, next(j, redoPrefix, 1), o)
	hasFailed := func(o Outcome) bool { return o.Err != nil }
	if err == nil && !o.DryRun && o.Paths == nil && !slices.ContainsFunc(result.Outcomes, hasFailed) {
		err = os.Rename(undone.Dir, inner(j, redonePrefix, number))
	}
	return result, err
}

func inner(j *journal.Journal, prefix string, number int) string {
	return filepath.Join(j.Dir, prefix+strconv.Itoa(number))
}

// next returns the directory for a new inner journal, or the last inner journal's if its writer was killed.
func next(j *journal.Journal, prefix string, lowest int) string {
	number := max(lowest, lastNumber(j, prefix))
	if last, err := journal.Open(inner(j, prefix, number)); err == nil {
		if _, isSealed := last.Summary(); isSealed {
			number++
		}
	}
	return inner(j, prefix, number)
}

func lastNumber(j *journal.Journal, prefix string) (last int) {
	entries, _ := os.ReadDir(j.Dir) // the journal has just been locked, so it is readable
	for _, entry := range entries {
		if text, ok := strings.CutPrefix(entry.Name(), prefix); ok {
			number, _ := strconv.Atoi(text)
			last = max(last, number)
		}
	}
	return last
}

// sealLate seals a journal whose writer was killed. The caller holds the session's Journal.Lock.
func sealLate(j *journal.Journal) (journal.Summary, error) {
	if summary, isSealed := j.Summary(); isSealed {
		return summary, nil
	}
	r, err := j.Resume()
	if err == nil {
		err = r.Seal(true, nil)
	}
	if err != nil {
		return journal.Summary{}, fmt.Errorf("cannot take up the journal: %w", err)
	}
	return journal.Summary{IsLate: true}, nil
}

// restore undoes a journal. It saves the replaced files in dir, which has a journal already if an attempt was killed.
func restore(from *journal.Journal, dir string, o Options) (result Result, err error) {
	w := &work{from: from, options: o}
	if err := w.load(); err != nil {
		return result, err
	}
	earlier, err := journal.Open(dir)
	switch {
	case err == nil:
		w.recorder, err = earlier.Resume()
	case o.DryRun:
		err = nil
	default:
		h := from.Header
		h.Started = time.Now().UTC()
		w.recorder, err = journal.Create(dir, h)
	}
	if err != nil {
		return result, err
	}
	w.choose()
	result.Repositories = w.spareObjects()
	if !o.DryRun {
		w.run()
	}
	result.Outcomes = w.outcomes()
	switch {
	case o.DryRun:
		w.recorder.Abandon()
		return result, nil
	case w.recorder.IsEmpty():
		w.recorder.Abandon()
		return result, os.RemoveAll(dir) // or redo would find this empty journal
	}
	return result, w.recorder.Seal(false, nil)
}
