package history

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
)

// author says whose steps are being replayed.
type author int

const (
	// bySession is the work that the history is about.
	bySession author = iota
	// byLaterUndo went back to a point inside the stretch, so its steps add to the session's.
	byLaterUndo
	// bySameUndo went back to the start of the stretch, and byEarlierUndo further. What either has put in place stays.
	bySameUndo
	byEarlierUndo
)

func (a author) isFinal() bool { return a >= bySameUndo }

// apply replays one step.
func (h *History) apply(step *format.Step) {
	h.steps++
	switch {
	case step.Op == format.Git:
		h.dirAt(string(step.Path)).noteFact(step.Fact, h.author)
		return
	case step.IsAlias:
		h.applyToAlias(step)
		return
	}
	h.noteObject(step)
	s := h.slotAt(string(step.Path))
	switch step.Op {
	case format.Make:
		h.make(s, step.State)
	case format.Left:
		h.leaveAt(s, step)
	case format.See:
		h.observe(s, step.State)
	case format.Claim:
		h.claim(s, step.State)
	case format.Write, format.Alter:
		h.observe(s, step.State).open(step.Op)
	case format.Remove:
		h.remove(s, step.State)
	default:
		h.rename(step.Op, s, h.slotAt(string(step.To)), step.State)
	}
}

// slotAt returns the slot of a canonical path. It takes each ancestor for a directory.
func (h *History) slotAt(canonical string) *Slot {
	if canonical == "/" {
		return h.Root.Names[0]
	}
	return h.dirAt(resolve.Dir(canonical)).Entry(canonical[strings.LastIndexByte(canonical, '/')+1:])
}

func (h *History) dirAt(canonical string) *File {
	if canonical == h.recentPath {
		return h.recentDir
	}
	s := h.slotAt(canonical)
	some := disk.State{Mode: unix.S_IFDIR | 0o755}
	switch {
	case s.Is.IsDir():
	case s.Is != nil && s.Is.IsNew && s.Is.IsOpen: // on macOS the type of a new file is noted late
		s.Is.Left = some
	default:
		h.arrive(s, &some)
	}
	h.recentPath, h.recentDir = canonical, s.Is
	return s.Is
}

// bind is Bind, and forgets the recent directory if that may have moved.
func (h *History) bind(s *Slot, f *File) {
	if s.Is.IsDir() {
		h.recentPath = ""
	}
	s.Bind(f)
}

// observe takes note of the state that a step found in a slot, and returns the file.
func (h *History) observe(s *Slot, seen *disk.State) *File {
	if s.Is == nil || !s.Is.goesOnAs(seen) {
		h.arrive(s, seen)
	}
	h.update(s.Is, seen)
	return s.Is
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
		s.Theirs, s.theirsPart = f, h.part
	}
}

// update brings a file up to a state that a step found. Any difference from Left is someone else's work.
func (h *History) update(f *File, seen *disk.State) {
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
	case h.author != bySession && before.Sum != "":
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

func (h *History) make(s *Slot, kind *disk.State) {
	h.vacate(s)
	f := &File{IsNew: true, Left: disk.State{Mode: kind.Mode}}
	if kind.IsDir() && s.Was.IsDir() && s.Was.IsGone() {
		f = s.Was
		f.isRemade = h.author == bySession
	}
	f.open(format.Make)
	h.bind(s, f)
}

func (h *History) leaveAt(s *Slot, step *format.Step) {
	f, left := s.Is, step.State
	switch twin := h.byID[left.ID]; {
	case f == nil:
		return
	case !left.Exists():
		f.IsOpen = false
		h.vacate(s)
		return
	case f.IsNew && !f.IsSeen && twin != nil && left.Links > 1:
		f = twin // a hard link to a known file has come from a directory that is not journalled
		f.isLinkedIn = f.isLinkedIn || !f.IsNew && len(f.Homes) == 0
		step.IsWritten = !f.Left.HasContentsOf(left)
		h.bind(s, f)
	}
	isMade := f.IsNew && !f.IsSeen
	h.leave(f, step)
	if isMade && !left.IsDir() && left.Links > uint64(len(f.Names)) && h.author == bySession {
		f.Accept()
		f.isLinkedIn, f.Before.Sum = true, "" // the file was read, but not saved
	}
	if isMade {
		h.land(s)
	}
}

func (h *History) leave(f *File, step *format.Step) {
	left := step.State
	if !f.IsSeen && !f.IsNew {
		f.Before = *left
	}
	f.IsOpen, f.IsSeen = false, true
	if left.IsUnknown {
		f.Left.IsUnknown, f.Left.Sum, f.Left.Facts, f.IsWritten = true, "", "", true
		return
	}
	f.setLeft(left, !step.IsWritten)
	f.IsWritten = f.IsWritten || step.IsWritten
	if left.IsUnique() && !left.IsDir() {
		h.byID[left.ID] = f
	}
	if h.clock = max(h.clock, left.Changed); f.IsNew || f.HasNewContents() {
		h.noteChange(f)
	}
	// What an undo to an earlier point has made of a file is where this stretch now starts from. A draft is still new.
	if !f.IsNew && h.author == byEarlierUndo {
		f.Accept()
	} else if h.author == bySameUndo && !f.HasChanged() {
		f.IsContested = false
	}
}

func (h *History) noteChange(f *File) {
	if f.changedAt == 0 {
		f.changedAt, f.changedAfter = h.steps, h.clock
	}
}

// applyToAlias replays a change that was made under a name that is not journalled.
func (h *History) applyToAlias(step *format.Step) {
	f := h.byID[step.State.ID]
	if f == nil {
		f = new(File)
	}
	if step.Op == format.Left {
		h.leave(f, step)
		return
	}
	if f.IsSeen && !f.goesOnAs(step.State) {
		f.IsContested = true
	}
	h.update(f, step.State)
	f.open(step.Op)
}

func (f *File) open(op format.Op) { f.IsOpen, f.isAltering = true, op == format.Alter }

func (h *History) remove(s *Slot, seen *disk.State) {
	was := s.Was
	f := h.observe(s, seen)
	if h.author != bySession && was == nil {
		s.SetWas(nil) // what an undo has removed by force is not for the next undo to bring back
	}
	for _, entry := range f.entries {
		h.vacate(entry)
	}
	h.bind(s, nil)
	h.noteChange(f)
	if f.Left.Links = max(seen.Links, 1) - 1; f.Left.Links == 0 {
		delete(h.byID, seen.ID)
	}
	if f.IsGone() {
		f.IsOpen = false
	}
	if f.entries != nil && len(f.Homes) == 0 {
		h.removedDirs = append(h.removedDirs, f)
	}
	if h.author.isFinal() {
		if s.SetWas(nil); was == f && len(f.Homes) == 0 {
			f.IsNew = true // a copy is taking its place, so any name that it still has is one that the session added
		}
	}
	h.dropIfEmpty(s)
}

// dropIfEmpty keeps a session's temporary files from filling the memory.
func (h *History) dropIfEmpty(s *Slot) {
	if s.Was == nil && s.Is == nil && s.Theirs == nil {
		delete(s.Dir.entries, s.Name)
	}
}

func (h *History) rename(op format.Op, from, to *Slot, seen *disk.State) {
	f := h.observe(from, seen)
	var other *File
	if op == format.Swap {
		other = to.Is // a See of the other name comes first
	} else {
		h.vacate(to)
	}
	h.bind(to, f)
	if op == format.Link {
		f.Left.Links, f.wasLinked = seen.Links+1, true
	} else {
		h.bind(from, other)
	}
	h.land(to)
	h.dropIfEmpty(from)
}

// land follows the arrival of a file in a slot.
func (h *History) land(s *Slot) {
	if !h.author.isFinal() || strings.HasPrefix(s.Name, format.DraftPrefix) {
		return
	}
	f := s.Is
	if f.IsNew {
		f.Accept()
	}
	if h.author == byEarlierUndo {
		for _, home := range slices.Clone(f.Homes) {
			if home.Is != f {
				home.SetWas(nil)
			}
		}
	}
	s.SetWas(f)
	s.IsInherited = false
}
