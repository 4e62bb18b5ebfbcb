package policy

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
	"golang.org/x/text/unicode/norm"

	"github.com/contain/contain/internal/core/resolve"
)

// Hardlinks says what may be done with a file that also has a name outside
// the grant.
type Hardlinks string

// The settings, from strictest to loosest. The zero value means DenyLinks.
const (
	DenyLinks  Hardlinks = "deny"
	ReadLinks  Hardlinks = "read"
	AllowLinks Hardlinks = "allow"
)

// ParseHardlinks checks a setting that a user wrote.
func ParseHardlinks(text string) (Hardlinks, error) {
	if h := Hardlinks(text); h == DenyLinks || h == ReadLinks || h == AllowLinks {
		return h, nil
	}
	return "", fmt.Errorf("hardlinks must be deny, read or allow, not %q", text)
}

// LinkedAccess returns the access that the setting leaves to such a file.
func LinkedAccess(h Hardlinks) Access {
	switch h {
	case AllowLinks:
		return WriteAccess
	case ReadLinks:
		return ReadAccess
	}
	return NoAccess
}

// Looser returns the setting that admits more.
func Looser(a, b Hardlinks) Hardlinks {
	if LinkedAccess(b) > LinkedAccess(a) {
		return b
	}
	return a
}

// ProgramTrees are where the system keeps programs and libraries. Packages
// link files freely in them, so reading there is exempt from the link rule.
var ProgramTrees = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"}

func inProgramTree(canonical string) bool {
	return slices.ContainsFunc(ProgramTrees, func(tree string) bool { return resolve.Within(canonical, tree) })
}

// LinkedOutside reports whether the access must be refused because the file
// has another name, where that access is not granted.
func (p *Policy) LinkedOutside(o *resolve.Object, access Access) bool {
	st := o.Stat()
	hasOtherNames := st.Links > 1 || o.Unlinked && st.Links > 0
	if !hasOtherNames || o.IsDir() || st.Is(unix.S_IFLNK) || LinkedAccess(p.Hardlinks) >= access || p.Reach("/").Allows(access) {
		return false
	}
	isPublic := st.Mode&0o666 == 0o444
	if access == ReadAccess && (isPublic || p.programs[o.Path] || inProgramTree(o.Path)) {
		return false
	}
	return !p.names.allInside(p, o, access)
}

// NoteName records a name that a linked file is about to get, which spares a
// scan when it is next used. It is only a hint: names are checked at each use.
func (p *Policy) NoteName(id resolve.ID, names ...string) {
	if p.Hardlinks == AllowLinks {
		return
	}
	p.names.mu.Lock()
	defer p.names.mu.Unlock()
	for _, name := range names {
		p.names.hint(id, name)
	}
}

// These bound the index's memory. Past them, files cost a scan each.
const (
	maxIndexedFiles = 100_000
	// Even a link that fails leaves a hint, so a caller could pile them up.
	maxHintBytes    = 16 << 20
	maxHintsPerFile = 1024
)

// nameIndex remembers where the names of linked files were last seen.
type nameIndex struct {
	mu    sync.Mutex
	files map[resolve.ID]*linkedFile
	// hinted is the length of all the hints since files was last emptied.
	hinted int
}

type linkedFile struct {
	names []string
	// scanned is the file's change time at the last full scan. Gaining or losing a
	// name changes that time, so while it is the same no new scan is needed. Moving
	// a directory does not change it, so a name that is found stale resets it.
	scanned int64
}

func (x *nameIndex) hint(id resolve.ID, name string) {
	if file := x.files[id]; file != nil && len(file.names) >= maxHintsPerFile {
		return
	}
	if x.hinted += len(name); x.hinted > maxHintBytes {
		x.files, x.hinted = nil, len(name)
	}
	x.add(id, name)
}

func (x *nameIndex) add(id resolve.ID, name string) *linkedFile {
	if x.files == nil || len(x.files) > 2*maxIndexedFiles {
		x.files = map[resolve.ID]*linkedFile{}
	}
	file := x.files[id]
	if file == nil {
		file = new(linkedFile)
		x.files[id] = file
	}
	if !slices.Contains(file.names, name) {
		file.names = append(file.names, name)
	}
	return file
}

func (x *nameIndex) allInside(p *Policy, o *resolve.Object, access Access) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	st := o.Stat()
	file := x.add(st.ID, o.Path)
	if file.accountsForAll(p, st.ID, access) {
		return true
	}
	if file.scanned == st.Changed {
		return false
	}
	x.scan(p, st.ID, o.Path)
	file = x.add(st.ID, o.Path)
	file.scanned = st.Changed
	return file.accountsForAll(p, st.ID, access)
}

// accountsForAll reports whether the remembered names that still lead to the
// file, and are granted, are all the names it has.
func (f *linkedFile) accountsForAll(p *Policy, id resolve.ID, access Access) bool {
	// One directory entry can have several paths: through a bind mount, or on a
	// filesystem that ignores case. It must count once.
	type dirEntry struct {
		dir  resolve.ID
		name string
	}
	entries := map[dirEntry]bool{}
	var links uint64
	f.names = slices.DeleteFunc(f.names, func(name string) bool {
		st, dir, err := resolve.LstatEntry(name)
		if err != nil || st.ID != id {
			f.scanned = 0
			return true
		}
		if p.Reach(name).Allows(access) {
			entries[dirEntry{dir, strings.ToUpper(norm.NFD.String(filepath.Base(name)))}] = true
		}
		links = st.Links
		return false
	})
	return links > 0 && uint64(len(entries)) >= links
}

func (x *nameIndex) scan(p *Policy, wanted resolve.ID, knownName string) {
	x.files, x.hinted = nil, 0
	// The file has no name on another filesystem, and one that hangs would hang the scan.
	avoided := slices.DeleteFunc(resolve.ServedMounts(wanted.Dev), func(mount string) bool { return resolve.Within(knownName, mount) })
	isAvoided := func(name string) bool {
		return slices.ContainsFunc(avoided, func(mount string) bool { return resolve.Within(name, mount) })
	}
	visit := func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return nil //nolint:nilerr // names in an unreadable directory count as outside
		case entry.IsDir() && (name == "/proc" || name == "/sys" || isAvoided(name)):
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		st, err := resolve.Lstat(name)
		if err == nil && (st.ID == wanted || st.Links > 1 && len(x.files) < maxIndexedFiles) {
			x.add(st.ID, name).scanned = st.Changed
		}
		return nil
	}
	for _, root := range p.Roots {
		isNested := root.Path != "/" && p.Reach(resolve.Dir(root.Path)).Allows(root.Access)
		if !isNested && !isAvoided(root.Path) && (root.Access == WriteAccess || !inProgramTree(root.Path)) {
			_ = filepath.WalkDir(root.Path, visit)
		}
	}
}
