package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/store"
)

// History is the net effect of a stretch of a journal.
type History struct {
	Root *File
	// Since is the checkpoint at which the stretch starts, and Began is when.
	Since int
	Began time.Time

	Open         []OpenFile
	Repositories []*Repository
	Store        store.Store

	roots  []disk.Name
	held   string
	byID   map[disk.ID]*File
	author author
	// part is the latest checkpoint, steps counts the steps so far, and clock is the latest time that one has shown.
	part, steps int
	clock       int64
	// objects has the loose objects that the session has written, by their ids, and packs the indexes of its packs.
	objects map[string]bool
	packs   []string
	// theirs has every file that has been a slot's Theirs, by its size.
	theirs map[int64][]*File
	// removedDirs are those that were removed and have no earlier place.
	removedDirs []*File
	// recentDir is the directory at recentPath, since most steps are in the same directory as the step before.
	recentPath string
	recentDir  *File
}

// stretch is a section, and whose steps they count as.
type stretch struct {
	*format.Section
	author author
}

// begin returns an empty history that starts at a checkpoint.
func begin(j *format.Journal, since int, began time.Time) *History {
	dir := disk.State{Mode: unix.S_IFDIR | 0o755}
	h := &History{
		Root: &File{Before: dir, Left: dir}, Since: since, Began: began, Store: j.Store(),
		roots: j.Roots, byID: map[disk.ID]*File{}, objects: map[string]bool{}, clock: began.UnixNano(),
		theirs: map[int64][]*File{}, held: string(j.Held),
	}
	top := &Slot{Dir: h.Root}
	top.SetWas(h.Root)
	top.Bind(h.Root)
	return h
}

func replay(o *format.Outline, all []stretch) (*History, error) {
	h := begin(o.Journal, all[0].Part, all[0].Time)
	for _, each := range all {
		if each.author != bySession && h.author == bySession {
			h.settle() // the undo was planned on a settled history
		}
		h.author, h.part = each.author, each.Part
		h.clock = max(h.clock, each.Time.UnixNano())
		if err := o.EachStep(each.Section, h.apply); err != nil {
			return nil, err
		}
		if each.author == byLaterUndo && each.Kind == format.Undo {
			h.forgetTheirs(each.Since)
		} else if each.author == byEarlierUndo && each.Ending != nil && each.Ending.IsWhole {
			h.startAfresh()
		}
	}
	h.conclude(o.LacksFacts, !all[0].IsSessions())
	return h, nil
}

// conclude follows the last step.
func (h *History) conclude(lacksFacts, isOfUndo bool) {
	h.author = bySession
	h.Root.Walk(h.lookAtOpen)
	h.FindLinks(false)
	h.Root.Walk(h.compareLarge)
	h.settle()
	h.Root.Walk(h.compareLarge)
	h.findRepositories(lacksFacts, isOfUndo)
	h.Root.Walk(spareSharedMemory)
}

// Since returns what the session has changed after a checkpoint, and what has not been undone since.
func Since(o *format.Outline, checkpoint int) (*History, error) {
	start := o.Start(checkpoint)
	if start == nil {
		return nil, fmt.Errorf("the session has no checkpoint %d; its latest is %d", checkpoint, o.Last().Part)
	}
	undos, cancelled := o.Undos(), cancelledUndos(o)
	var all []stretch
	for _, s := range o.Sections[slices.Index(o.Sections, start):] {
		switch undo := undos[s.Number]; {
		case !s.IsSessions() && cancelled[s.Number]:
		case s.IsSessions() || undo == nil:
			all = append(all, stretch{s, bySession})
		case s.Kind == format.Redo || undo.Since > checkpoint:
			all = append(all, stretch{s, byLaterUndo})
		case undo.Since == checkpoint:
			all = append(all, stretch{s, bySameUndo})
		default:
			all = append(all, stretch{s, byEarlierUndo})
		}
	}
	return replay(o, all)
}

// cancelledUndos returns the undos that were wholly redone before the session did anything more. A redo by force is
// left in the history, so that the next undo brings back what it replaced.
func cancelledUndos(o *format.Outline) map[int]bool {
	cancelled, isLatest := map[int]bool{}, map[int]bool{}
	for _, s := range o.Sections {
		switch {
		case s.IsSessions() && s.HasSteps():
			for number := range isLatest {
				isLatest[number] = false
			}
		case s.Kind == format.Undo:
			if _, isKnown := isLatest[s.Number]; !isKnown {
				isLatest[s.Number] = true
			}
		case s.Kind == format.Redo && s.Ending != nil && s.Ending.IsWhole:
			cancelled[s.Number] = isLatest[s.Number] && !s.Ending.IsForced
		}
	}
	return cancelled
}

// Last returns Since for the newest checkpoint after which there is a change that counts. If there is none, that is the
// start, about which counts is not asked.
func Last(o *format.Outline, counts func(*History) bool) (*History, error) {
	for _, part := range slices.Backward(Parts(o)[1:]) {
		if !part.hasSteps() {
			continue
		}
		if h, err := Since(o, part.Start.Number); err != nil || h.HasChanges() && counts(h) {
			return h, err
		}
	}
	return Since(o, 0)
}

// OfUndo returns what an undo has changed, and what has not been redone since.
func OfUndo(o *format.Outline, number int) (*History, error) {
	var all []stretch
	for _, s := range o.Sections {
		if s.Kind == format.Undo && s.Number == number {
			all = append(all, stretch{s, bySession})
		} else if s.Kind == format.Redo && s.Number == number {
			all = append(all, stretch{s, bySameUndo})
		}
	}
	return replay(o, all)
}

// Part is the session's work from one checkpoint to the next.
type Part struct {
	Start *format.Section
	// IsUndone says that an undo has taken all of the part back.
	IsUndone bool

	outline  *format.Outline
	sections []stretch
}

// Parts returns the parts in order. The first starts with the session.
func Parts(o *format.Outline) (parts []*Part) {
	starts, undos := o.Checkpoints(), o.Undos()
	for _, s := range o.Sections {
		if len(parts) < len(starts) && s == starts[len(parts)] {
			parts = append(parts, &Part{Start: s, outline: o})
		}
		if last := parts[len(parts)-1]; s.IsSessions() {
			last.sections = append(last.sections, stretch{s, bySession})
			last.IsUndone = last.IsUndone && !s.HasSteps()
		} else if s.Kind == format.Undo && undos[s.Number] != nil && s.Ending != nil && s.Ending.IsWhole {
			for _, part := range parts {
				part.IsUndone = part.IsUndone || part.Start.Number >= s.Since && part.hasSteps()
			}
		}
	}
	return parts
}

func (p *Part) hasSteps() bool { return slices.ContainsFunc(p.sections, stretch.HasSteps) }

// History returns what the session did in the part, whether or not that has been undone.
func (p *Part) History() (*History, error) { return replay(p.outline, p.sections) }

// HasChanges reports whether an undo would have anything to do, were nothing else changed.
func (h *History) HasChanges() bool { return h.Count() > 0 || h.StoreFiles() != nil }

// Find returns the slot at a canonical path, or nil if the journal has none.
func (h *History) Find(canonical string) *Slot {
	s := h.Root.Names[0]
	for name := range strings.SplitSeq(canonical[1:], "/") {
		dir := cmp.Or(s.Is, s.Was)
		if dir == nil || dir.entries[name] == nil {
			return nil
		}
		s = dir.entries[name]
	}
	return s
}

// IsEmpty reports whether a journal records nothing that the user could want. The history of all of it may be nil.
func IsEmpty(o *format.Outline, whole *History) (bool, error) {
	hasUndo := slices.ContainsFunc(o.Sections, func(s *format.Section) bool { return !s.IsSessions() })
	if hasUndo || whole != nil && whole.HasChanges() {
		return false, nil
	} else if whole != nil && len(o.Sections) == 1 {
		return true, nil
	}
	// A later part may have taken an earlier one back.
	last, err := Last(o, (*History).HasChanges)
	return err == nil && !last.HasChanges(), err
}

// OriginalAt returns a path that has the contents which a canonical path had at the start of the stretch, or "".
func (h *History) OriginalAt(canonical string) string {
	switch s := h.Find(canonical); {
	case s == nil || !s.HasChanged():
		return canonical
	case s.Was == nil:
		return ""
	default:
		return h.Original(s.Was)
	}
}

// Original returns a path that has the contents which a file had at the start of the stretch, or "".
func (h *History) Original(f *File) string {
	if !f.IsGone() && !f.HasNewContents() {
		return f.Names[0].Path()
	} else if h.Store.Holds(f.Before.Sum) {
		return h.Store.Path(f.Before.Sum)
	}
	return ""
}
