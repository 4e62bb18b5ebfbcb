package undo

import (
	"slices"
	"strings"

	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/history"
)

// database is an SQLite database with its side files. A side file is applied to whatever database it is found beside,
// so the files are restored together or not at all.
type database struct {
	main  *item
	sides []*item
	index *item
	// isMixed says that the saved files are of different times, because someone else wrote in between.
	isMixed bool
}

const sqliteMagic = "SQLite format 3\x00"

var sideSuffixes = []string{"-wal", "-journal"}

func (d *database) members() []*item { return append([]*item{d.main}, d.sides...) }

func (v *Survey) findDatabases() {
	var changed []*item
	for _, it := range v.items {
		if it.isListed && it.Repository == nil && !it.Is.IsDir() && !it.Was.IsDir() {
			changed = append(changed, it)
		}
	}
	for _, it := range changed {
		name := it.Name
		for _, suffix := range sideSuffixes {
			name = strings.TrimSuffix(name, suffix)
		}
		if it.database == nil && v.hasSideFile(it.Dir, name) && v.isDatabase(it.Dir, name) {
			v.tie(it.Dir, name)
		}
	}
}

func (v *Survey) hasSideFile(dir *history.File, name string) bool {
	return slices.ContainsFunc(sideSuffixes, func(suffix string) bool {
		return dir.Entries()[name+suffix] != nil || v.listing(dir)[name+suffix]
	})
}

func (v *Survey) isDatabase(dir *history.File, name string) bool {
	s := dir.Entry(name)
	paths := []string{s.Path()}
	if s.Was != nil && s.Was.Before.Sum.IsValid() {
		paths = append(paths, v.Store.Path(s.Was.Before.Sum))
	}
	return slices.ContainsFunc(paths, func(path string) bool {
		head, _ := disk.ReadHead(path, int64(len(sqliteMagic)))
		return string(head) == sqliteMagic
	})
}

// tie makes a change of any of a database's files a change of all.
func (v *Survey) tie(dir *history.File, name string) {
	d := &database{main: v.itemOf(dir.Entry(name)), index: v.itemOf(dir.Entry(name + history.SharedMemorySuffix))}
	for _, suffix := range sideSuffixes {
		d.sides = append(d.sides, v.itemOf(dir.Entry(name+suffix)))
	}
	for _, side := range d.sides {
		if side.Was.IsOriginalNewerThanChangeOf(d.main.Was) || d.main.Was.IsOriginalNewerThanChangeOf(side.Was) {
			d.isMixed = true
			side.SetWas(nil)
			if side.isListed = side.Is != nil; side.isListed {
				side.Is.IsNew = true
			}
		}
	}
	for _, it := range d.members() {
		it.database = d
		v.watchMember(it)
	}
	if now, _ := disk.Look(d.index.Path()); now.IsFile() && d.index.IsReachable() {
		d.index.Bind(&history.File{IsNew: true, IsSeen: true, Left: now})
		d.index.SetWas(nil)
	}
}

// watchMember makes someone else's change of a database's file a conflict, even if the session left that file alone.
func (v *Survey) watchMember(it *item) {
	if it.isListed || !it.IsReachable() {
		return
	}
	now, _ := disk.Look(it.Path())
	switch f := it.Is; {
	case f != nil && f.Before.Sum != "" && !f.Left.HasContentsOf(&now):
		f.IsWritten, f.Left.IsUnknown, f.Left.Sum = true, true, ""
		it.isListed = true
	case f != nil || !now.IsFile():
	case now.Modified < v.Began.UnixNano() || it == it.database.main:
		f = &history.File{Before: now, Left: now, IsSeen: true}
		it.Bind(f)
		it.SetWas(f)
	default:
		// An empty side file holds nobody's work, but goes with the others.
		left := now
		left.IsUnknown = now.Size > 0
		it.Bind(&history.File{IsNew: true, IsSeen: true, Left: left})
		it.isListed = true
	}
}
