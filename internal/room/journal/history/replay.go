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
		h.observe(s, step)
	case format.Claim:
		h.claim(s, step.State)
	case format.Write, format.Alter:
		h.observe(s, step).open(step.Op)
	case format.Remove:
		h.remove(s, step)
	default:
		h.rename(s, h.slotAt(string(step.To)), step)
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
	h.update(f, step)
	f.open(step.Op)
}

func (f *File) open(op format.Op) { f.IsOpen, f.isAltering = true, op == format.Alter }

func (h *History) remove(s *Slot, step *format.Step) {
	was, seen := s.Was, step.State
	f := h.observe(s, step)
	if h.author != bySession && was == nil && s.Was != nil {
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

func (h *History) rename(from, to *Slot, step *format.Step) {
	f := h.observe(from, step)
	var other *File
	if step.Op == format.Swap {
		other = to.Is // a See of the other name comes first
	} else {
		h.vacate(to)
	}
	h.bind(to, f)
	if step.Op == format.Link {
		f.Left.Links, f.wasLinked = step.State.Links+1, true
	} else {
		h.bind(from, other)
	}
	h.land(to)
	if h.author == byLaterUndo && strings.HasPrefix(from.Name, format.DraftPrefix) {
		h.recognizeCopy(to)
	}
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
