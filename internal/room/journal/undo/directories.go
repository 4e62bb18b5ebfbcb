package undo

import (
	"slices"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/history"
)

// workedDir is a directory that an undo works in, and what it is to be like afterwards.
type workedDir struct {
	*history.File
	want disk.State
	// isRestored is false for a directory that only needs its present mode back.
	isRestored bool
}

const ownersRights = 0o700

// prepareDirs gives the owner all rights on the directories that are needed, and returns them from the top down.
func (a *actor) prepareDirs() (dirs []*workedDir) {
	isParent, leadsToWork := map[*history.File]bool{}, map[*history.File]bool{}
	for _, it := range a.chosen {
		if !it.isChosen {
			continue
		}
		isParent[it.Dir] = true
		isParent[it.Is] = it.Is.IsDir() // renaming a directory changes its ".."
		for dir := it.Dir; !leadsToWork[dir] && !dir.IsGone(); dir = dir.Names[0].Dir {
			leadsToWork[dir] = true
		}
	}
	isWhole := a.options.Paths == nil
	a.Root.Walk(func(s *history.Slot) {
		if s.Was.IsDir() && s.Was.IsGone() && a.itemOf(s).isChosen {
			dirs = append(dirs, &workedDir{s.Was, s.Was.Before, true})
		}
		dir := s.Is
		if !dir.IsDir() {
			return
		}
		isChosen := len(dir.Homes) > 0 && a.itemOf(dir.Homes[0]).isChosen
		hasNewTime := isWhole && dir.IsSeen && s.Repository == nil
		mayBeLocked := leadsToWork[dir] && dir.IsSeen
		if !isChosen && !hasNewTime && !isParent[dir] && !mayBeLocked {
			return
		}
		now, _ := disk.Look(s.Path())
		if !now.IsDir() {
			return
		}
		d := &workedDir{dir, dir.Before, isChosen}
		if !isChosen {
			d.want.TakeMetadata(&now)
		}
		if dir.IsNew || !isWhole && a.leavesChangeIn(dir) {
			d.want.Modified = 0
		}
		dirs = append(dirs, d)
		if now.Mode&ownersRights != ownersRights && (isParent[dir] || leadsToWork[dir]) {
			// A failure shows in the steps beneath the directory.
			_ = a.alter(s, func(p disk.Place) error { return p.Chmod(now.Mode | ownersRights) })
		}
	})
	return dirs
}

func (a *actor) leavesChangeIn(dir *history.File) bool {
	for _, s := range dir.Entries() {
		if it := a.itemOf(s); it.isListed && !it.isChosen {
			return true
		}
	}
	return false
}

// finishDirs comes last, since each other step changes a directory's time and needs its rights.
func (a *actor) finishDirs(dirs []*workedDir) {
	dirs = slices.DeleteFunc(dirs, func(d *workedDir) bool { return d.IsGone() })
	depths := make(map[*workedDir]int, len(dirs))
	for _, d := range dirs {
		depths[d] = len(d.Names[0].Path())
	}
	slices.SortFunc(dirs, func(x, y *workedDir) int { return depths[y] - depths[x] })
	for _, d := range dirs {
		s := d.Names[0]
		now, _ := disk.Look(s.Path())
		if !now.IsDir() {
			continue
		} else if !d.IsSeen && d.isRestored && d.want.Modified == 0 {
			d.want.UID, d.want.GID = now.UID, now.GID // nothing is known of an ancestor that someone else removed
		}
		if d.want.Modified == 0 {
			d.want.Accessed, d.want.Modified = now.Accessed, now.Modified
		}
		if now.HasMetadataOf(&d.want) && now.Modified == d.want.Modified {
			continue
		}
		err := a.alter(s, func(p disk.Place) error { return p.SetMetadata(&d.want) })
		if it := a.itemOf(s); err != nil && d.isRestored && !now.HasMetadataOf(&d.want) {
			a.failures[it] = err
		}
	}
}
