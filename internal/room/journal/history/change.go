package history

import (
	"slices"
	"strings"
)

// Effect is the net result of a session's changes to a path.
type Effect string

const (
	Added    Effect = "added"
	Modified Effect = "modified"
	Deleted  Effect = "deleted"
	Renamed  Effect = "renamed"
)

// Change is the net effect on one slot, or on the two slots of a rename.
type Change struct {
	Effect Effect
	Slot   *Slot
	// From is the slot that had the earlier file. It is nil for Added, and differs from Slot only for Renamed.
	From *Slot
}

// Path returns where the file is, or where a deleted file was.
func (c Change) Path() string {
	if c.Effect == Deleted {
		return c.Slot.OldPath()
	}
	return c.Slot.Path()
}

// IsDir reports whether only directories are involved.
func (c Change) IsDir() bool {
	return (c.Effect == Deleted || c.Slot.Is.IsDir()) && (c.Effect == Added || c.From.Was.IsDir())
}

// Changes lists the changes in the order of their paths. It leaves out a path that has only a new time.
func (h *History) Changes() []Change {
	var changed []*Slot
	h.Root.Walk(func(s *Slot) {
		if s.HasChanged() {
			changed = append(changed, s)
		}
	})
	sources, isSource := map[*Slot]*Slot{}, map[*Slot]bool{}
	for _, s := range changed {
		if from := s.renamedFrom(isSource); from != nil {
			sources[s], isSource[from] = from, true
		}
	}
	type named struct {
		Change
		path string
	}
	var all []named
	add := func(c Change) { all = append(all, named{c, c.Path()}) }
	for _, s := range changed {
		hasOriginal := s.Was != nil && !isSource[s]
		switch {
		case sources[s] != nil:
			add(Change{Renamed, s, sources[s]})
			if hasOriginal {
				add(Change{Deleted, s, s})
			}
		case hasOriginal && s.Is != nil:
			add(Change{Modified, s, s})
		case hasOriginal:
			add(Change{Deleted, s, s})
		case s.Is != nil:
			add(Change{Added, s, nil})
		}
	}
	slices.SortStableFunc(all, func(a, b named) int { return strings.Compare(a.path, b.path) })
	changes := make([]Change, len(all))
	for i := range all {
		changes[i] = all[i].Change
	}
	return changes
}

// renamedFrom returns the slot that the file has come from. A file that replaced another, or was itself replaced, is
// listed by its paths instead, as a patch would have it.
func (s *Slot) renamedFrom(isTaken map[*Slot]bool) *Slot {
	f := s.Is
	if f == nil || f == s.Was || s.Was != nil && !f.IsDir() {
		return nil
	}
	for _, home := range f.Homes {
		if !isTaken[home] && (home.Is == nil || f.IsDir()) {
			return home
		}
	}
	return nil
}

// Count returns the number of changed real paths, refs, stashes and index entries.
func (h *History) Count() (count int) {
	h.Root.Walk(func(s *Slot) {
		if s.HasChanged() && !h.IsInStore(s.Path()) {
			count++
		}
	})
	for _, r := range h.Repositories {
		count += len(r.Facts)
	}
	return count
}
