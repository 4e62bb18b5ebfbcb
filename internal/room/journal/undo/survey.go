package undo

import (
	"cmp"
	"sync"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitstate"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/history"
)

// item is a slot of the history, and what is found there.
type item struct {
	*history.Slot
	// now is the state on the disk.
	now disk.State
	// isListed says that the slot differs from its original in more than times.
	isListed bool
	// isStale says that the slot is not as the session left it.
	isStale bool
	// writer is set if a process has the file open for writing. Its PID is zero if the process was not found.
	writer   *disk.Process
	database *database

	isChosen bool
	trouble  *Trouble
	// standsForRepository says that the trouble is that of a whole git directory.
	standsForRepository bool
}

// Survey is a history that has been compared with the disk. Afterwards each slot's Is is what the slot really holds,
// and what is as it was before the session is no longer a change.
type Survey struct {
	*history.History
	items map[*history.Slot]*item
	// writers are found only if a file is open.
	writers  func() map[uint64]disk.Process
	listings map[*history.File]map[string]bool
}

// NewSurvey changes h.
func NewSurvey(h *history.History) *Survey {
	v := &Survey{
		History: h, items: map[*history.Slot]*item{}, listings: map[*history.File]map[string]bool{},
		writers: sync.OnceValue(disk.Writers),
	}
	h.Root.Walk(func(s *history.Slot) { v.itemOf(s).isListed = s.HasChanged() })
	h.Root.Walk(v.findDir)
	v.findDatabases()
	h.Root.Walk(v.compare)
	return v
}

func (v *Survey) itemOf(s *history.Slot) *item {
	it := v.items[s]
	if it == nil {
		it = &item{Slot: s}
		v.items[s] = it
	}
	return it
}

// IsStale reports whether someone else has changed a slot after the session first did.
func (v *Survey) IsStale(s *history.Slot) bool { return s.Theirs != nil || v.itemOf(s).isStale }

// IsWanted reports whether a change is the session's, and is still there.
func (v *Survey) IsWanted(c history.Change) bool {
	return v.itemOf(c.Slot).isListed || c.From != nil && v.itemOf(c.From).isListed
}

// findDir checks that a directory is where the session left it, since the paths of all beneath it depend on that.
func (v *Survey) findDir(s *history.Slot) {
	dir := s.Is
	if !dir.IsDir() {
		return
	}
	it := v.itemOf(s)
	if it.now, _ = disk.Look(s.Path()); it.now.IsDir() || it.now.IsUnknown {
		return
	}
	for _, home := range dir.Homes {
		if back, _ := disk.Look(home.Path()); home.Is == nil && home.IsReachable() && back.IsDir() {
			s.Bind(nil)
			home.Bind(dir) // someone has renamed it back
			return
		}
	}
	v.lose(s)
}

// lose empties a slot whose file someone else has removed.
func (v *Survey) lose(s *history.Slot) {
	f := s.Is
	if f == nil {
		return
	}
	for _, entry := range f.Entries() {
		v.lose(entry)
	}
	it := v.itemOf(s)
	it.isStale = true
	for _, home := range f.Homes {
		v.itemOf(home).isStale = v.itemOf(home).isStale || home != s && len(f.Names) == 1 && !v.Store.Has(&f.Before)
	}
	if !it.isListed && !f.IsDir() {
		s.SetWas(nil)
	}
	s.Bind(nil)
	it.isListed = it.isListed && s.Was != nil // what the session had added is now as it was before
}

// compare looks at a slot, and fits the history to what it finds.
func (v *Survey) compare(s *history.Slot) {
	v.findDir(s)
	it := v.itemOf(s)
	if !s.Is.IsDir() {
		it.now = disk.State{}
		if s.IsReachable() && (s.Is != nil || s.Was != nil) {
			v.look(it)
		}
	}
	switch now := &it.now; {
	case now.IsUnknown: // the session has taken the right to search a directory, which undo has yet to give back
	case v.isAsLeft(it):
		if s.Is != nil {
			v.takeState(s.Is, now)
		}
	case v.isBack(it):
		v.takeBack(it)
	case !now.Exists():
		v.lose(s)
	default:
		it.isStale = true
		v.takeOthers(it)
	}
	if it.isStale && (s.IsOptional || !it.isListed && !s.Was.IsDir()) {
		s.Keep()
	}
	if it.isListed = it.isListed && s.HasChanged(); !it.isListed && it.database == nil {
		it.writer = nil
	}
}

// look also finds out whether a file is being written, and reads it if only that can tell whether it has changed.
func (v *Survey) look(it *item) {
	path := it.Path()
	if it.Is == nil || !it.Is.Left.IsFile() {
		if it.now, _ = disk.Look(path); !it.now.IsFile() {
			return
		}
	}
	f, now, err := disk.Open(path)
	if err != nil {
		it.now, _ = disk.Look(path)
		return
	}
	defer f.Close()
	if writing := f.Writing(); writing != disk.NotWriting {
		if process, isFound := v.writers()[now.Inode]; isFound || writing == disk.IsWriting {
			it.writer = &process
		}
	}
	switch {
	case it.Is != nil && it.Is.Left.Version() == now.Version() && !it.Is.Left.IsUnknown:
		now.Sum, now.Facts = it.Is.Left.Sum, it.Is.Left.Facts
	case it.Is != nil && mayEqual(&it.Is.Left, &now) || it.Was != nil && mayEqual(&it.Was.Before, &now):
		now.Sum, _ = f.Sum(&now) // with no sum, the size and the time have to do
	}
	if it.Is != nil && it.Is.Left.Facts != "" && now.Facts == "" {
		now.Facts = factsOf(path)
	}
	it.now = now
}

func mayEqual(known, now *disk.State) bool { return known.Sum != "" && known.Size == now.Size }

func factsOf(index string) string {
	if carrier, isCarrier := gitstate.CarrierOf(index); isCarrier {
		if snapshot, err := carrier.Read(index); err == nil {
			return snapshot.Digest()
		}
	}
	return ""
}

func (v *Survey) isAsLeft(it *item) bool {
	switch f := it.Is; {
	case f == nil:
		return !it.now.Exists()
	case f.IsDir():
		return f.IsNew || !isAnotherDir(it) && (!f.HasChanged() || f.Left.HasMetadataOf(&it.now))
	default:
		return isSameFile(f, &it.now) && f.Left.IsLike(&it.now)
	}
}

// isAnotherDir reports whether someone has made a directory in the place of one that the session renamed. A directory
// that an undo of a later session has brought back is not one, and shows that by a time that is older than its birth.
func isAnotherDir(it *item) bool {
	left := it.Is.Left.ID
	return it.Is != it.Was && left.IsUnique() && left != it.now.ID && it.now.Modified >= resolve.MadeAt(it.Path())
}

// isSameFile is false for a file with hard links that the journal does not know, which undo must not change in place.
// The inode itself can differ, as after an editor's save or an earlier undo.
func isSameFile(f *history.File, now *disk.State) bool {
	return f.Left.Kind() == now.Kind() && (now.ID == f.Left.ID || now.IsDir() || now.Links <= max(f.Left.Links, 1))
}

// isBack reports whether someone has already given a slot its original.
func (v *Survey) isBack(it *item) bool {
	was, now := it.Was, &it.now
	switch {
	case was == nil || !now.Exists():
		return was == nil && !now.Exists()
	case was.IsDir():
		isSessions := it.Is != nil && now.IsUnique() && now.ID == it.Is.Left.ID
		return now.IsDir() && (was.IsGone() && !isSessions || was == it.Is && was.Before.HasMetadataOf(now))
	case !was.Before.IsLike(now) || was.HasNewContents() && now.Sum == "":
		return false
	case was.IsGone() || was == it.Is:
		return true
	}
	elsewhere, _ := disk.Look(was.Names[0].Path())
	return !elsewhere.Exists()
}

func (v *Survey) takeBack(it *item) {
	f := it.Was
	if it.Is.IsDir() && it.Is != f {
		v.lose(it.Slot) // what the session's directory held has gone with it
	}
	if f != nil && !f.IsDir() {
		f = &history.File{IsSeen: true}
	}
	if it.Bind(f); f != nil {
		f.Left = it.now
		f.Accept()
	}
	it.SetWas(f)
	it.isStale = false
}

// takeState notes the present state of a file that is as the session left it.
func (v *Survey) takeState(f *history.File, now *disk.State) {
	if f.IsDir() && !f.HasChanged() {
		f.Before.TakeMetadata(now)
	}
	if !f.IsSeen && !f.IsNew {
		f.Before = *now
	}
	sum := f.Left.Sum
	if f.Left = *now; now.Sum == "" {
		f.Left.Sum = sum
	}
}

// takeOthers notes what someone else has made of a slot. What the session did not change, an undo by force keeps too.
func (v *Survey) takeOthers(it *item) {
	f, now := it.Is, it.now
	if f == nil || !isSameFile(f, &now) || len(f.Names) > 1 && f.Left.ID != now.ID {
		it.Bind(&history.File{IsNew: true, IsSeen: true, Left: now})
		return
	}
	for _, name := range f.Names {
		v.itemOf(name).isStale = true
	}
	original := f.Before
	if !f.HasNewContents() && !f.IsDir() {
		f.Before, f.IsWritten = now, false
	}
	if original.HasMetadataOf(&f.Left) {
		f.Before.TakeMetadata(&now)
	} else {
		f.Before.TakeMetadata(&original)
	}
	f.Left = now
}

// listing returns the names in a directory. It is empty if the directory is gone or cannot be read.
func (v *Survey) listing(dir *history.File) map[string]bool {
	names := v.listings[dir]
	if names == nil && !dir.IsGone() {
		names = map[string]bool{}
		list, _ := disk.List(cmp.Or(dir.Names[0].Path(), "/"))
		for _, name := range list {
			names[name] = true
		}
		v.listings[dir] = names
	}
	return names
}
