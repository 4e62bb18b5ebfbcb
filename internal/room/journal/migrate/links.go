package migrate

import (
	"io/fs"
	"path/filepath"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/journal/disk"
)

// identify gives each file a generation, which version 1 lacks. A file that is unchanged under a hard link outside the
// journal gets its real one, so that undo can link to that name. Any other gets one that only its own entries share.
func identify(entries []*entry, roots []disk.Name, serial int) {
	generations := findUnchangedLinks(entries, roots)
	for _, e := range entries {
		if generation, isFound := generations[e.File]; isFound {
			e.Generation = generation
		} else if e.File != 0 {
			e.Generation = uint64(serial+1)<<40 | e.File
		}
	}
}

// findUnchangedLinks returns the generations by the numbers of the files.
func findUnchangedLinks(entries []*entry, roots []disk.Name) map[uint64]uint64 {
	generations, wanted, isNamed := map[uint64]uint64{}, map[inode]*entry{}, map[string]bool{}
	for _, e := range entries {
		if isNamed[string(e.Path)] = true; e.IsFile() && e.Links > 1 && !e.end.IsSame {
			wanted[e.inode()] = e
		}
	}
	visit := func(name string, _ fs.DirEntry, _ error) error { // what cannot be read is passed over
		if len(wanted) == 0 {
			return fs.SkipAll
		}
		st, _ := resolve.Lstat(name)
		if e := wanted[inode{st.ID.Dev, st.ID.Ino}]; e != nil && !isNamed[name] {
			if now, _ := disk.Look(name); now.IsUnique() && now.IsLike(&e.State) {
				generations[e.File] = now.Generation
				delete(wanted, e.inode())
			}
		}
		return nil
	}
	for _, root := range roots {
		_ = filepath.WalkDir(string(root), visit)
	}
	return generations
}
