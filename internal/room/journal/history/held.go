package history

import "github.com/contain/contain/internal/core/resolve"

// A journal also records the project's store of held changes. Undo restores its files, but they are not the user's.

// IsInStore reports whether a path lies in the store of held changes.
func (h *History) IsInStore(canonical string) bool {
	return h.held != "" && resolve.Within(canonical, h.held)
}

// IsStoreDir reports whether a slot has only gained or lost a directory of the store. Sessions share those directories,
// and make and remove them as they need them, so that is nobody's work.
func (h *History) IsStoreDir(s *Slot) bool {
	isDirOrNone := func(f *File) bool { return f == nil || f.IsDir() }
	return s.Was != s.Is && isDirOrNone(s.Was) && isDirOrNone(s.Is) && h.IsInStore(s.Path())
}

// RealChanges is Changes without the store. A move into the store is a deletion, and one out of it an addition.
func (h *History) RealChanges() (real []Change) {
	for _, c := range h.Changes() {
		isInStore := h.IsInStore(c.Path())
		switch wasInStore := c.Effect == Renamed && h.IsInStore(c.From.OldPath()); {
		case !isInStore && wasInStore:
			real = append(real, Change{Added, c.Slot, nil})
		case !isInStore:
			real = append(real, c)
		case c.Effect == Renamed && !wasInStore:
			real = append(real, Change{Deleted, c.From, c.From})
		}
	}
	return real
}

// StoreFiles returns the paths in the store that have changed, other than its shared directories.
func (h *History) StoreFiles() (paths []string) {
	if h.held == "" {
		return nil
	}
	h.Root.Walk(func(s *Slot) {
		if s.HasChanged() && h.IsInStore(s.Path()) && !h.IsStoreDir(s) {
			paths = append(paths, s.Path())
		}
	})
	return paths
}
