// Package history replays a stretch of a journal, and gives its net effect.
//
// The model is the filesystem's own. A File has contents and metadata, and a Slot is a name in a directory. Each
// says what it was at the start of the stretch and how the session left it. So renaming a directory changes two
// slots, however much the directory holds, and the hard links of a file share one File.
package history

import (
	"maps"
	"slices"
	"strings"

	"github.com/contain/contain/internal/lib/gitstate"
	"github.com/contain/contain/internal/room/journal/disk"
)

// File is a file of any type, under whatever names it has had.
type File struct {
	// Before is the state at the start, and has a Sum if the contents were saved. Left is how the session left the
	// file.
	Before, Left disk.State
	// Names are the slots that have the file now, and Homes those that had it at the start.
	Names, Homes []*Slot
	// IsNew says that the session made the file, which so has no Before.
	IsNew bool
	// IsSeen is false for a directory that is known only as an ancestor of other paths.
	IsSeen bool
	// IsWritten says that the session may have changed the contents.
	IsWritten bool
	// IsOpen says that the state in which the session leaves the file is not known yet.
	IsOpen bool
	// isAltering says that only the metadata of an open file is being changed.
	isAltering bool
	// wasLinked says that the session has given the file a further name. isLinkedIn says that its first name in the
	// journal is such a one, so that it has no known earlier place although it may not be new.
	wasLinked, isLinkedIn bool
	// IsContested says that someone else changed the metadata between two of the session's changes.
	IsContested bool
	// differsFrom is the original that the contents have been compared with.
	differsFrom *File
	// seenAt numbers the step that gave Before, and changedAt the first that changed the contents or removed the file.
	// That step came no earlier than the time changedAfter.
	seenAt, changedAt int
	changedAfter      int64

	// The remaining fields are a directory's.
	entries map[string]*Slot
	// sorted has the entries by name, so that no plan depends on a map's order. Adding an entry resets it.
	sorted []*Slot
	// last is the slot that had the directory when it was removed.
	last *Slot
	// isRemade says that the session removed the directory, and made another in its place.
	isRemade bool
	// facts are the changes of a git directory, and isUnreadable says that they are not complete.
	facts        map[gitstate.Key]*Fact
	isUnreadable bool
}

func (f *File) IsDir() bool  { return f != nil && f.Left.IsDir() }
func (f *File) IsGone() bool { return f != nil && len(f.Names) == 0 }

// isSessions reports whether undo takes the file away, since it was nowhere in the journalled trees at the start.
func (f *File) isSessions() bool { return f.IsNew || f.isLinkedIn && len(f.Homes) == 0 }

// HasNewContents reports whether the session has left a file that it did not make with other contents.
func (f *File) HasNewContents() bool {
	return !f.IsNew && f.IsWritten && !haveSameContents(&f.Before, &f.Left)
}

// HasChanged reports whether a file that the session did not make differs in more than its times.
func (f *File) HasChanged() bool {
	return f.HasNewContents() || !f.IsNew && !f.Before.HasMetadataOf(&f.Left)
}

// haveSameContents never goes by a time, which the session can set.
func haveSameContents(a, b *disk.State) bool {
	hasProof := !a.IsFile() || a.Sum != "" && b.Sum != "" || a.Facts != "" && a.Facts == b.Facts
	return hasProof && a.HasContentsOf(b)
}

// IsOriginalNewerThanChangeOf reports whether someone else may have written the file's original after the session had
// begun to change another file. Either may be nil.
func (f *File) IsOriginalNewerThanChangeOf(other *File) bool {
	isSeenLater := f != nil && other != nil && other.changedAt != 0 && f.seenAt > other.changedAt
	return isSeenLater && f.Before.Modified >= other.changedAfter
}

// Accept makes the state in which the file was left its original one.
func (f *File) Accept() {
	f.Before, f.IsNew, f.IsWritten, f.IsContested = f.Left, false, false, false
}

// Entries returns a directory's slots by name. The caller must not change the map.
func (f *File) Entries() map[string]*Slot { return f.entries }

// Entry returns the slot for a name in a directory. A slot that the journal never named is empty.
func (f *File) Entry(name string) *Slot {
	s := f.entries[name]
	if s == nil {
		if f.entries == nil {
			f.entries = map[string]*Slot{}
		}
		s = &Slot{Dir: f, Name: name}
		f.entries[name], f.sorted = s, nil
	}
	return s
}

// Slot is a name in a directory.
type Slot struct {
	Dir  *File
	Name string
	// Was had the name at the start, and Is has it now. Either may be nil.
	Was, Is *File
	// Theirs is the last file that someone else put here between two of the session's changes, or nil.
	Theirs *File
	// Earlier are the versions that came before Theirs, or before an inherited Was, and that no undo brings back.
	Earlier []*File
	// theirsPart is the checkpoint after which Theirs was found.
	theirsPart int
	// IsInherited says that Was is such a file. The session has destroyed it, and has left nothing of its own here.
	IsInherited bool
	// Repository is set beneath a git directory. IsOptional says that git can do without the slot's original, which
	// so comes back only if nothing is in the way.
	Repository *Repository
	IsOptional bool
	// IsDerived says that a change here only goes along with one elsewhere in the repository, and so is no conflict.
	IsDerived bool
}

// Bind puts a file, or nothing, in the slot.
func (s *Slot) Bind(f *File) {
	if old := s.Is; old != nil {
		old.Names, old.last = without(old.Names, s), s
	}
	if s.Is = f; f != nil {
		f.Names = append(f.Names, s)
	}
}

// SetWas says what had the name at the start.
func (s *Slot) SetWas(f *File) {
	if old := s.Was; old != nil {
		old.Homes = without(old.Homes, s)
	}
	if s.Was, s.Theirs, s.Earlier = f, nil, nil; f != nil {
		f.Homes = append(f.Homes, s)
	}
}

// hasFileFromElsewhere reports whether the slot has changed, and has a file that had another name at the start.
func (s *Slot) hasFileFromElsewhere() bool {
	f := s.Is
	if f == nil || !s.HasChanged() {
		return false
	}
	hadLinks := !f.IsDir() && f.Before.Links > 1 && f.HasChanged()
	return hadLinks || slices.ContainsFunc(f.Homes, func(home *Slot) bool { return home != s })
}

// Keep takes a slot's changes out of the history.
func (s *Slot) Keep() {
	old := s.Was
	s.SetWas(s.Is)
	if s.Is != nil {
		s.Is.Accept()
	}
	if old != nil && len(old.Homes) == 0 {
		old.IsNew = true // wherever the session has moved the file, it is in nobody's way there
	}
}

func without(slots []*Slot, s *Slot) []*Slot {
	return slices.DeleteFunc(slots, func(other *Slot) bool { return other == s })
}

// HasChanged reports whether the slot differs from what it was in more than times.
func (s *Slot) HasChanged() bool {
	if s.Was == s.Is {
		return s.Is != nil && s.Is.HasChanged()
	}
	return !s.isRewrittenAlike()
}

// isRewrittenAlike reports whether the session has put a new file here that equals the one it replaced.
func (s *Slot) isRewrittenAlike() bool {
	if !s.Was.IsGone() || s.Is == nil || !s.Is.isSessions() || s.Is.IsDir() {
		return false
	}
	return haveSameContents(&s.Was.Before, &s.Is.Left) && s.Was.Before.HasMetadataOf(&s.Is.Left)
}

// IsReachable reports whether the slot's directory exists, so that Path leads to the slot.
func (s *Slot) IsReachable() bool { return !s.Dir.IsGone() }

// Path returns where the slot is now. A directory that is gone is taken to be where it was.
func (s *Slot) Path() string {
	return s.path(func(d *File) ([]*Slot, []*Slot) { return d.Names, d.Homes })
}

// OldPath returns where the slot was at the start. A new directory is taken to be where it is.
func (s *Slot) OldPath() string {
	return s.PathAfter(func(*Slot) bool { return true })
}

// PathAfter returns where the slot will be once some slots have got their originals back.
func (s *Slot) PathAfter(isRestored func(*Slot) bool) string {
	return s.path(func(d *File) ([]*Slot, []*Slot) {
		if len(d.Homes) > 0 && isRestored(d.Homes[0]) {
			return d.Homes, d.Names
		}
		return d.Names, d.Homes
	})
}

// maxDepth is more than a path can have. It ends a loop that renames by the session and by others can form together.
const maxDepth = 2048

func (s *Slot) path(places func(*File) (first, second []*Slot)) string {
	names, size := make([]string, 0, 32), 0
	for s.Name != "" && len(names) < maxDepth {
		names, size = append(names, s.Name), size+len(s.Name)+1
		switch first, second := places(s.Dir); {
		case len(first) > 0:
			s = first[0]
		case len(second) > 0:
			s = second[0]
		default:
			s = s.Dir.last
		}
	}
	path := make([]byte, 0, size)
	for _, name := range slices.Backward(names) {
		path = append(append(path, '/'), name...)
	}
	return string(path)
}

// Walk visits the slots beneath a directory, each before those beneath it. A directory is entered where it is or, if
// it is gone, where it was. The function visit may change its slot.
func (f *File) Walk(visit func(*Slot)) {
	if f.sorted == nil {
		byName := func(a, b *Slot) int { return strings.Compare(a.Name, b.Name) }
		f.sorted = slices.SortedFunc(maps.Values(f.entries), byName)
	}
	for _, s := range f.sorted {
		visit(s)
		if s.Is != nil && s.Is.entries != nil {
			s.Is.Walk(visit)
		}
		if s.Was.IsGone() && s.Was.entries != nil {
			s.Was.Walk(visit)
		}
	}
}
