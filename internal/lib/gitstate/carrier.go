package gitstate

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// IsGitDir reports whether a directory is a git directory. A linked work tree's own directory is one.
func IsGitDir(canonical string) bool {
	has := func(name string) bool {
		var st unix.Stat_t
		return unix.Lstat(canonical+"/"+name, &st) == nil
	}
	return has(head) && (has("objects") && has("refs") || has("commondir"))
}

// Carrier is a file whose bytes hold facts.
type Carrier struct {
	// Dir is the git directory, and Name is the file's path in it.
	Dir, Name string
}

// CarrierOf returns the carrier at a path. For a path that no carrier could have, it makes no system call.
func CarrierOf(canonical string) (Carrier, bool) {
	const refs = "/refs/"
	for start := 0; ; start++ {
		next := strings.Index(canonical[start:], refs)
		if next < 0 {
			break
		}
		start += next
		if c := (Carrier{canonical[:start], canonical[start+1:]}); isRefName(c.Name) && IsGitDir(c.Dir) {
			return c, true
		}
	}
	for _, suffix := range [...]string{"/" + head, "/" + indexFile, "/" + packedFile, "/" + stashLog, "/" + tableList} {
		if dir, isNamed := strings.CutSuffix(canonical, suffix); isNamed && IsGitDir(dir) {
			return Carrier{dir, suffix[1:]}, true
		}
	}
	return Carrier{}, false
}

// Read returns the facts that the carrier would stand for if it had the contents of the file at from: the carrier
// itself, or a file that is about to be renamed onto it. If from is "" or names no file, the carrier counts as absent.
//
// An absent loose ref has its packed value, and packed-refs stands only for the refs that no loose file shadows. So no
// step of packing refs changes a fact. An absent HEAD or tables.list is an error.
func (c Carrier) Read(from string) (*Snapshot, error) {
	r, err := Open(c.Dir)
	if err != nil {
		return nil, err
	}
	s, files := &Snapshot{}, fileStore{r, c.Dir}
	switch {
	case c.Name == indexFile:
		var x index
		x, err = r.readIndex(from)
		s.entries = x.entries
	case c.Name == tableList:
		s, err = r.readTableFacts(from)
	case c.Name == head:
		s.refs, err = files.headFacts(from)
	case r.isReftable, r.isLinked() && (c.Name == packedFile || c.Name == stashLog || !isPerWorktree(c.Name)):
		// Git does not read these files.
	case c.Name == packedFile:
		s.refs, err = files.unshadowed(from)
	case c.Name == stashLog:
		var log []logEntry
		log, err = files.readLog(stashRef, from)
		s.stashes, s.stashLog = stashesOf(log), log
	case strings.HasPrefix(c.Name, "refs/") && isRefName(c.Name):
		s.refs, err = files.looseFacts(c.Name, from)
	default:
		err = fmt.Errorf("%s is not a file that holds refs", c.Name)
	}
	if err != nil {
		return nil, err
	}
	// Git does not look for a shared ref in a linked work tree's directory.
	isIgnored := func(ref record) bool { return !isFact(ref.name) || r.isLinked() && !isPerWorktree(ref.name) }
	s.refs = slices.DeleteFunc(s.refs, isIgnored)
	return s, nil
}

func (f fileStore) headFacts(from string) (records, error) {
	if _, _, err := readFile(from); err != nil {
		return nil, fmt.Errorf("%s has no HEAD: %w", f.dir, err)
	} else if f.isReftable {
		return nil, nil
	}
	return f.looseFacts(head, from)
}

func (f fileStore) looseFacts(name, from string) (records, error) {
	value, err := f.valueFrom(name, from)
	if value == "" {
		return nil, err
	}
	return records{{name, value}}, err
}

func (f fileStore) unshadowed(from string) (records, error) {
	packed, err := f.readPacked(from)
	if err != nil {
		return nil, err
	}
	loose, err := f.looseNames()
	return slices.DeleteFunc(packed, func(ref record) bool { return loose[ref.name] }), err
}

func (r *Repository) readTableFacts(from string) (*Snapshot, error) {
	if !r.isReftable {
		return nil, fmt.Errorf("%s does not keep its refs in reftables", r.dir)
	}
	s, err := r.readStack(r.dir, from)
	if err != nil || r.isLinked() {
		return &Snapshot{refs: s.refs}, err
	}
	log, err := s.log(stashRef)
	return &Snapshot{refs: s.refs, stashes: stashesOf(log), stashLog: log}, err
}
