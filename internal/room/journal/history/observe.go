package history

import (
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
)

// This file compares the state that a step found with the one that the last step left, and so finds the work of others.

// observe takes note of the state that a step found in a slot, and returns the file.
func (h *History) observe(s *Slot, step *format.Step) *File {
	if s.Is == nil || !s.Is.goesOnAs(step.State) {
		h.arrive(s, step.State)
	}
	h.update(s.Is, step)
	return s.Is
}

// goesOnAs reports whether a state can be taken for the file's, with no loss of what the session did to the file.
func (f *File) goesOnAs(seen *disk.State) bool {
	switch {
	case f.IsOpen:
		return true
	case f.Left.Kind() != seen.Kind():
		return false
	case seen.IsDir() || f.Left.HasContentsOf(seen):
		return true
	}
	// The session has not changed the contents, so those that someone else has given the file are the ones to keep.
	return !f.isSessions() && !f.HasNewContents() && (len(f.Names) <= 1 || f.Left.ID == seen.ID)
}

// arrive fills a slot with a file that the session did not put there.
func (h *History) arrive(s *Slot, seen *disk.State) {
	isUntouched := s.Theirs == nil && !s.HasChanged() && (s.Is == nil || s.Is.entries == nil)
	h.bind(s, nil)
	isPutBack := s.Was.IsGone() && (seen.IsDir() && s.Was.IsDir() || s.Was.Before.IsLike(seen))
	f := h.byID[seen.ID]
	isOtherLink := f != nil && !f.IsNew && f.Before.Links > 1 && f.goesOnAs(seen)
	if isPutBack && seen.IsDir() {
		f = s.Was
	} else if !isOtherLink {
		f = &File{Before: *seen, Left: *seen}
	}
	h.bind(s, f)
	if isUntouched || isPutBack {
		s.SetWas(f)
	} else if h.author == bySession {
		if s.Theirs != nil {
			s.Earlier = append(s.Earlier, s.Theirs)
		}
		s.Theirs, s.theirsPart = f, h.part
		h.theirs[seen.Size] = append(h.theirs[seen.Size], f)
	}
}

// recognizeCopy follows an undo's restoring of a slot. If that has brought back what someone else wrote under another
// name, it is still their work.
func (h *History) recognizeCopy(s *Slot) {
	left := &s.Is.Left
	if s.Theirs != nil || !s.HasChanged() || left.IsDir() || left.Size == 0 {
		return
	}
	for _, f := range h.theirs[left.Size] {
		if f.Before.HasContentsOf(left) {
			s.Theirs, s.theirsPart = f, h.part
		}
	}
}

// update brings a file up to a state that a step found. Any difference from Left is someone else's work.
func (h *History) update(f *File, step *format.Step) {
	seen := step.State
	if f.IsOpen {
		return
	} else if seen.IsUnique() && !seen.IsDir() {
		h.byID[seen.ID] = f
	}
	if !f.IsSeen {
		f.Before, f.Left, f.IsSeen, f.seenAt = *seen, *seen, true, h.steps
		return
	}
	switch {
	case f.Left.HasMetadataOf(seen):
	case !f.IsNew && f.Before.HasMetadataOf(&f.Left):
		f.Before.TakeMetadata(seen)
	case h.author == bySession:
		f.IsContested = true
	}
	isAsLeft := f.Left.HasContentsOf(seen)
	switch before := &f.Before; {
	case f.IsNew || f.HasNewContents() || isAsLeft && seen.Sum == "":
	case isAsLeft:
		before.Sum, before.Size, before.Facts = seen.Sum, seen.Size, seen.Facts
	case h.author != bySession && before.Sum != "" && (step.Op == format.Write || step.Op == format.Remove):
		f.IsWritten = true // an undo is about to force the saved contents back
	default:
		original := *seen
		original.TakeMetadata(before)
		f.Before, f.IsWritten, f.seenAt = original, false, h.steps
	}
	f.setLeft(seen, isAsLeft)
}

// setLeft keeps what is known of the contents, if they are still the same.
func (f *File) setLeft(s *disk.State, hasSameContents bool) {
	old := f.Left
	f.Left = *s
	if hasSameContents && s.Sum == "" {
		f.Left.Sum = old.Sum
	}
	if hasSameContents && s.Facts == "" {
		f.Left.Facts = old.Facts
	}
}

// vacate empties a slot whose file someone else must have removed.
func (h *History) vacate(s *Slot) {
	f := s.Is
	if f == nil {
		return
	}
	for _, entry := range f.entries {
		h.vacate(entry)
	}
	if !s.HasChanged() && f.entries == nil {
		s.SetWas(nil)
	}
	h.bind(s, nil)
}

// claim takes note of a file that an undo has written in a git directory. That matters where the session made the
// directory, since anything there that is not the session's shows that someone else has used the repository.
func (h *History) claim(s *Slot, seen *disk.State) {
	switch {
	case s.Is.IsDir() && seen.IsDir():
	case s.Is != nil && s.Is.IsNew || s.Is == nil && s.Dir.IsNew:
		h.bind(s, &File{IsNew: true, IsSeen: true, Left: *seen})
	case s.Is != nil && s.Is.Left.Kind() == seen.Kind() && (s.Is.IsWritten || s.Was != s.Is):
		s.Is.Left, s.Is.IsWritten = *seen, true
	}
	h.dropIfEmpty(s)
}
