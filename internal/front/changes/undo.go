package changes

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/undo"
	"github.com/contain/contain/internal/room/overlay/held"
)

// Undo is undo.Run in the user's terms. A path also selects what is held at and beneath it, and the result names a
// file of the store by the path that it stands for.
func Undo(ctx context.Context, j *format.Journal, options undo.Options) (*undo.Result, error) {
	store := string(j.Held)
	if store == "" {
		return undo.Run(ctx, j, options)
	}
	options.Paths = slices.Clone(options.Paths)
	for _, canonical := range options.Paths {
		options.Paths = append(options.Paths, held.NodeOf(store, canonical))
	}
	options.HeldAt = func(canonical string) string { return held.NodeOf(store, canonical) }
	result, err := undo.Run(ctx, j, options)
	if result == nil {
		return nil, err
	}
	result.Outcomes = asHeld(store, result.Outcomes)
	if options.DryRun || result.IsRefused {
		return result, err
	}
	var paths []string
	isRestored := map[string]bool{}
	for _, o := range result.Outcomes {
		if o.IsHeld {
			paths = append(paths, o.Path)
		} else if o.IsDir && o.Action == undo.Restore {
			isRestored[o.Path] = true
		}
	}
	return result, cmp.Or(err, held.Undone(store, paths, isRestored))
}

// asHeld gives each held path one outcome, or one trouble.
func asHeld(store string, outcomes []undo.Outcome) (all []undo.Outcome) {
	isStored := func(canonical string) bool { return resolve.Within(canonical, store) }
	places := map[string]int{}
	add := func(o undo.Outcome) {
		if !isStored(o.Path) {
			all = append(all, o)
			return
		}
		name := held.NameOf(store, o.Path)
		if name == "" && (o.Trouble == nil || !o.Trouble.IsConflict) {
			return
		}
		o.Path, o.IsHeld = cmp.Or(name, strings.TrimPrefix(o.Path, held.TreeOf(store))), true
		i, isKnown := places[o.Path]
		if !isKnown {
			places[o.Path], all = len(all), append(all, o)
			return
		}
		isDir := o.IsDir || all[i].IsDir
		if all[i].Trouble == nil && (o.Trouble != nil || o.Action == undo.Restore) {
			all[i] = o
		}
		all[i].IsDir = isDir
	}
	for _, o := range outcomes {
		if o.Action == undo.Rename && (isStored(o.Path) || isStored(o.To)) {
			add(undo.Outcome{Action: undo.Remove, Path: o.Path, IsDir: o.IsDir})
			o = undo.Outcome{Action: undo.Restore, Path: o.To, IsDir: o.IsDir}
		}
		add(o)
	}
	return all
}
