package links

import (
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
)

// search lists each directory of the trees at most once. It works outward from the
// file that is asked about, stops when that file has all its names, and resumes for the next file.
type search struct {
	index index
	top   dir // its children are the roots
	// isWhole says that the search ran without a pause, so no name can have moved into a part already listed.
	isWhole bool
}

// dir is a directory that the search knows of. The subdirectories of a finished directory are dropped.
type dir struct {
	parent   *dir
	name     string
	entry    entry // zero until the index needs it
	isListed bool
	children map[string]*dir
	queue    []*dir // the children that may not be done
}

func (d *dir) child(name string) *dir {
	if d.children[name] == nil {
		if d.children == nil {
			d.children = map[string]*dir{}
		}
		d.children[name] = &dir{parent: d, name: name}
		d.queue = append(d.queue, d.children[name])
	}
	return d.children[name]
}

func (d *dir) path() string {
	if d.parent == nil {
		return ""
	}
	return path.Join(d.parent.path(), d.name)
}

func newSearch(roots []string) *search {
	s := &search{index: index{files: map[uint64]indexed{}}, top: dir{isListed: true}}
	for _, root := range roots {
		s.top.child(root)
	}
	return s
}

func (s *search) conclude(file *resolve.Stat) {
	key := keyOf(file.ID)
	s.isWhole = true
	s.index.files[key] = indexed{s.index.files[key].last, stampOf(file)}
}

// isConclusive reports whether another search would find no more names for a file.
func (s *search) isConclusive(file *resolve.Stat) bool {
	return s.isWhole && s.index.files[keyOf(file.ID)].stamp == stampOf(file)
}

// fileSearch is the part of a search that is made for one file.
type fileSearch struct {
	*search
	wanted  resolve.ID
	missing int // how many of its names the index lacks
	isOver  func() bool
	avoided []string
}

// resume goes on until isOver, and reports false if it reaches the end first.
func (s *search) resume(from string, file *resolve.Stat, isOver func() bool) bool {
	e := fileSearch{search: s, wanted: file.ID, isOver: isOver}
	e.missing = int(file.Links) - len(s.index.names(file.ID))
	// The file has no name on another filesystem, and a filesystem that hangs would hang the search.
	containsFile := func(mount string) bool { return resolve.Within(from, mount) }
	e.avoided = append(slices.DeleteFunc(resolve.ServedMounts(file.ID.Dev), containsFile), "/proc", "/sys")
	for d := s.nearest(resolve.Dir(from)); d != nil; d = d.parent {
		if e.finish(d) {
			return true
		}
	}
	return isOver()
}

// nearest returns a directory, or its closest ancestor if the search has been past it.
func (s *search) nearest(canonical string) *dir {
	for root, d := range s.top.children {
		if !resolve.Within(canonical, root) {
			continue
		}
		for name := range strings.FieldsFuncSeq(canonical[len(root):], func(r rune) bool { return r == '/' }) {
			if d.isListed && d.children[name] == nil {
				break
			}
			d = d.child(name)
		}
		return d
	}
	return &s.top
}

// finish searches all that is left of a directory, unless the file's names are all found first.
func (e *fileSearch) finish(d *dir) (isOver bool) {
	if before := e.missing; !d.isListed {
		e.list(d)
		if e.missing < before && e.missing <= 0 && e.isOver() {
			return true
		}
	}
	for ; len(d.queue) > 0; d.queue = d.queue[1:] {
		if e.finish(d.queue[0]) {
			return true
		}
	}
	d.children, d.queue = nil, nil
	return false
}

// list passes over what it cannot read, whose names then count as outside.
func (e *fileSearch) list(d *dir) {
	const batch = 1024
	d.isListed = true
	canonical := d.path()
	if slices.ContainsFunc(e.avoided, func(mount string) bool { return resolve.Within(canonical, mount) }) {
		return
	}
	fd, err := unix.Open(canonical, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		e.look(d.parent, unix.AT_FDCWD, canonical, d.name) // a root may be a file
		return
	}
	listing := os.NewFile(uintptr(fd), canonical)
	defer listing.Close()
	for err == nil {
		var entries []os.DirEntry
		entries, err = listing.ReadDir(batch)
		for _, entry := range entries {
			if entry.IsDir() {
				d.child(entry.Name())
			} else {
				e.look(d, fd, entry.Name(), entry.Name())
			}
		}
	}
}

// look adds a name in d to the index if its file has other names. The file is found at spelling, from dirfd.
func (e *fileSearch) look(d *dir, dirfd int, spelling, name string) {
	var raw unix.Stat_t
	if unix.Fstatat(dirfd, spelling, &raw, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return
	}
	st := resolve.StatOf(&raw)
	if st.ID == e.wanted {
		e.missing--
	} else if st.Links < 2 || st.Is(unix.S_IFDIR) || e.index.isFull() {
		return
	}
	e.index.addFile(e.entryOf(d), name, &st)
}

func (s *search) entryOf(d *dir) entry {
	if d.entry == 0 && d.parent != nil {
		d.entry = s.index.addEntry(s.entryOf(d.parent), 0, d.name)
	}
	return d.entry
}
