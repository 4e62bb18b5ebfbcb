package migrate

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/store"
)

// inner is the journal of an undo or a redo. Version 1 keeps these in the session's directory as undo-N and redo-N, and
// renames undo-N to redone-N once that undo has been wholly redone.
type inner struct {
	*format.Journal
	kind format.MarkKind
	// number is that of the undo, which a redo's own name does not give.
	number int
	// redone is when an undo was wholly redone, or zero.
	redone time.Time
}

// standingUndos returns the undos that have not been wholly redone, and their partial redos, in the order of time.
func standingUndos(dir string) (standing []inner, err error) {
	all, err := readInner(dir)
	for i, each := range all {
		undo := &each
		if each.kind == format.Redo {
			undo = latestUndo(all[:i], each.Started)
		}
		if undo != nil && undo.redone.IsZero() {
			each.number = undo.number
			standing = append(standing, each)
		}
	}
	return standing, err
}

// latestUndo returns the undo that a redo at some time was for, or nil.
func latestUndo(earlier []inner, at time.Time) *inner {
	for _, each := range slices.Backward(earlier) {
		if each.kind == format.Undo && (each.redone.IsZero() || at.Before(each.redone.Add(store.ClockTick))) {
			return &each
		}
	}
	return nil
}

func readInner(dir string) (all []inner, err error) {
	kinds := map[string]format.MarkKind{"undo": format.Undo, "redone": format.Undo, "redo": format.Redo}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		prefix, digits, _ := strings.Cut(entry.Name(), "-")
		number, err := strconv.Atoi(digits)
		if err != nil || kinds[prefix] == "" {
			continue
		}
		each := inner{kind: kinds[prefix], number: number}
		if each.Journal, err = format.Open(filepath.Join(dir, entry.Name())); err != nil {
			return nil, err
		}
		if prefix == "redone" {
			s, _ := disk.Look(each.Dir)
			each.redone = time.Unix(0, s.Changed) // the rename has set this time
		}
		all = append(all, each)
	}
	slices.SortFunc(all, func(a, b inner) int { return a.Started.Compare(b.Started) })
	return all, nil
}
