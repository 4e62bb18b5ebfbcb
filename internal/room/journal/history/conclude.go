package history

import (
	"slices"
	"strings"

	"github.com/contain/contain/internal/room/journal/disk"
)

// settle gives each slot the original that an undo should put there, where the steps alone do not say.
func (h *History) settle() {
	h.Root.Walk(func(s *Slot) {
		if s.Was.IsDir() && s.Was.IsGone() && s.Is.IsDir() && s.Is.IsNew {
			s.takeOverDir()
		}
		s.inherit()
	})
	for _, dir := range h.removedDirs {
		dir.Walk((*Slot).inherit)
	}
	for _, dir := range h.removedDirs {
		dir.findHome()
	}
	h.removedDirs, h.recentPath = nil, ""
	h.Root.Walk(func(s *Slot) {
		// A file that the session did not make, and that has no earlier place, must not be taken for its work.
		if f := s.Is; f != nil && !f.isSessions() && len(f.Homes) == 0 && s.Theirs == nil {
			if s.Was == nil {
				s.SetWas(f)
			} else {
				s.Theirs = f
			}
		}
	})
}

// forgetTheirs follows an undo back to a checkpoint. What someone else did to a slot since then has been given up by
// force, if the slot is now as it was at the start.
func (h *History) forgetTheirs(checkpoint int) {
	h.Root.Walk(func(s *Slot) {
		if s.Theirs != nil && s.theirsPart >= checkpoint && !s.HasChanged() {
			s.Theirs, s.Earlier = nil, nil
		}
	})
}

// startAfresh follows an undo of all since an earlier checkpoint. That undo has no step for what the stretch had only
// changed back, but has left nothing of it to undo either.
func (h *History) startAfresh() {
	var all []*Slot
	h.Root.Walk(func(s *Slot) { all = append(all, s) }) // Keep would hide the removed directories from the walk
	for _, s := range all {
		if s.Keep(); s.Is != nil {
			s.Is.facts = nil
		}
		s.IsInherited = false
	}
}

// inherit makes someone else's version the one to restore, if the session destroyed it and left nothing of its own.
// If the session has renamed that version, the conflict goes with it.
func (s *Slot) inherit() {
	switch theirs := s.Theirs; {
	case theirs == nil:
	case theirs.IsGone() && s.Was.IsGone() && s.Was.entries != nil: // what the directory held is still wanted
	case theirs.IsGone() && (s.Is == nil || s.Is == s.Was || s.isRewrittenAlike()) || s.isPutBackInPlace():
		earlier := s.Earlier
		if s.Was.IsGone() && s.Is == nil {
			earlier = slices.Insert(earlier, 0, s.Was)
		}
		s.SetWas(theirs)
		s.IsInherited, s.Earlier = true, earlier
	case len(theirs.Homes) == 0:
		for _, name := range theirs.Names {
			name.Theirs, name.theirsPart = theirs, s.theirsPart
		}
	}
}

func (s *Slot) isPutBackInPlace() bool {
	return s.Theirs == s.Is && s.Is.HasNewContents() && s.Was.IsGone() &&
		haveSameContents(&s.Was.Before, &s.Is.Left)
}

// takeOverDir treats a new directory as the one that it replaced, so that their entries are compared by name.
func (s *Slot) takeOverDir() {
	old, made := s.Was, s.Is
	old.Left, old.IsOpen, old.isRemade = made.Left, made.IsOpen, true
	for name, entry := range made.entries {
		into, f := old.Entry(name), entry.Is
		into.takeOriginal(entry)
		entry.Bind(nil)
		into.Bind(f)
	}
	s.Bind(old)
}

// takeOriginal moves over what someone else had put in a slot that is being merged into s.
func (s *Slot) takeOriginal(from *Slot) {
	was, theirs := from.Was, from.Theirs
	from.SetWas(nil)
	if s.Was == nil {
		s.SetWas(was)
	} else if was != nil {
		s.Theirs = was
	}
	if theirs != nil {
		s.Theirs = theirs
	}
}

// findHome has a directory that the session made and removed come back, if it held a file of someone else's.
func (f *File) findHome() {
	holdsOriginal := false
	for _, entry := range f.entries {
		holdsOriginal = holdsOriginal || entry.Was != nil
	}
	if !holdsOriginal || !f.IsGone() || len(f.Homes) > 0 {
		return
	}
	f.Accept()
	s := f.last.Dir.Entry(f.last.Name)
	other := s.Was
	if other == nil && s.Is.IsDir() && s.Is.IsNew {
		other = s.Is
	}
	if other.IsDir() {
		for name, entry := range f.entries {
			into := other.Entry(name)
			into.takeOriginal(entry)
			into.inherit()
		}
		return
	}
	for s.Was != nil {
		s = s.Dir.Entry(s.Name + "~")
	}
	s.SetWas(f)
	s.Dir.findHome()
}

// compareLarge settles whether a file that was too large to be read at its close has its original contents after all.
func (h *History) compareLarge(s *Slot) {
	was, is := s.Was, s.Is
	if was == nil || is == nil || was.Before.Sum == "" || is.Left.Sum != "" || is.Left.IsUnknown {
		return
	} else if was.Before.Size != is.Left.Size || was == is && !is.IsWritten || is.differsFrom == was {
		return
	}
	is.differsFrom = was
	switch now, _ := disk.Look(s.Path()); {
	case !now.HasContentsOf(&is.Left):
	case now.Used < now.Size: // a sum skips the holes
		is.Left.Sum = disk.SumOf(s.Path())
	case disk.HaveSameContents(s.Path(), h.Store.Path(was.Before.Sum)):
		is.Left.Sum = was.Before.Sum
	}
}

// OpenFile is a file whose last state is not in the log, and its present state.
type OpenFile struct {
	Path      string
	Now       disk.State
	IsWritten bool
}

// lookAtOpen takes the present state of a file that the session has open for the state that it is left in.
func (h *History) lookAtOpen(s *Slot) {
	f := s.Is
	if f == nil || !f.IsOpen {
		return
	}
	now, _ := disk.Look(s.Path())
	isWritten := !f.isAltering // a write through a mapping need not change the file's time
	h.Open = append(h.Open, OpenFile{s.Path(), now, isWritten})
	if now.Exists() && (now.Kind() == f.Left.Kind() || f.entries == nil && !f.IsSeen) {
		f.setLeft(&now, !isWritten)
		f.IsWritten = f.IsWritten || isWritten
	}
}

// FindLinks searches the writable trees for the files that have lost every name that the journal knows, but that have
// another hard link. With areAll it also looks for those that are unchanged, to which a restored name can be linked.
func (h *History) FindLinks(areAll bool) {
	var wanted []disk.ID
	for id, f := range h.byID {
		isWanted := f.HasChanged() || areAll && len(f.Homes) > 0
		hasNoPlace := f.IsGone() || f.isLinkedIn && len(f.Homes) == 0
		if hasNoPlace && !f.IsNew && f.Left.Links > 0 && f.Before.Links > 1 && isWanted {
			wanted = append(wanted, id)
		}
	}
	if wanted == nil {
		return
	}
	disk.FindNames(h.roots, wanted, func(canonical string, now *disk.State) bool {
		f := h.byID[now.ID]
		if !f.HasChanged() && !f.Left.IsLike(now) {
			return false
		}
		s := h.slotAt(canonical)
		if s.Was != nil || s.Is != nil {
			return false
		}
		s.SetWas(f)
		s.Bind(f)
		return true
	})
}

// SharedMemorySuffix ends the name of the index that SQLite keeps beside a database. Even a query writes to that file,
// and SQLite makes it again if it is missing.
const SharedMemorySuffix = "-shm"

func spareSharedMemory(s *Slot) {
	name, isIndex := strings.CutSuffix(s.Name, SharedMemorySuffix)
	if !isIndex || s.Dir.entries[name] == nil || s.Dir.entries[name+"-wal"] == nil || s.hasFileFromElsewhere() {
		return
	} else if s.Was != nil && (!isSharedMemory(&s.Was.Before) || s.Was != s.Is && !s.Was.IsGone()) {
		return
	}
	if s.Is == nil || isSharedMemory(&s.Is.Left) {
		s.Keep()
	}
}

// isSharedMemory goes by the size. The index grows by regions, and is cut to three bytes when it is reset.
func isSharedMemory(s *disk.State) bool {
	const regionSize, resetSize = 32 << 10, 3
	return s.IsFile() && (s.Size%regionSize == 0 || s.Size == resetSize)
}
