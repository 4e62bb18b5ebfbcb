// Package gitstate reads and changes what a git repository means: its refs, its index entries and its stashes.
//
// A contained session may have arranged the repository and its settings. So the package never runs git, follows no
// symlink, opens only regular files and directories, and treats every byte as possibly damaged.
package gitstate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// Kind is a sort of fact. Journals store kinds, and values in the forms below. The value "" means absent.
type Kind string

const (
	// A Ref is named in full, as "HEAD" or "refs/heads/main". Its value is a hexadecimal id, or "ref: TARGET".
	// ORIG_HEAD, AUTO_MERGE and refs/stash are not facts.
	Ref Kind = "ref"
	// An Entry is named by its path in the index. Its value is "MODE ID STAGE" for each stage, joined by commas. A
	// stage may end with the words assume-unchanged, skip-worktree and intent-to-add. A directory that a sparse index
	// has collapsed is one entry, whose name ends with a slash.
	Entry Kind = "entry"
	// A Stash is named by its commit's id. Its value is "NAME <EMAIL> SECONDS ZONE\tMESSAGE", in one line for each time
	// that the commit is in the list of stashes.
	Stash Kind = "stash"
)

// Key names a fact.
type Key struct {
	Kind Kind
	Name string
}

// Change is a fact's value before and after.
type Change struct {
	Key
	Old, New string
	// Place is a stash's position in the list, from the oldest. It only orders the stashes of one second.
	Place int
}

// record is a name and its data. Both are usually substrings of one large string, so a record costs no allocation.
// The data of an index entry is its bytes before the path. Any other data is the text of a value.
type record struct{ name, data string }

// records are sorted by name. The stages of an index entry, or the copies of a stash, share a name.
type records []record

func byName(a, b record) int { return strings.Compare(a.name, b.name) }

// from returns the records that do not sort before a name.
func (rs records) from(name string) records {
	i, _ := slices.BinarySearchFunc(rs, record{name: name}, byName)
	return rs[i:]
}

// cut splits off the leading records that have a name.
func (rs records) cut(name string) (named, rest records) {
	n := 0
	for n < len(rs) && rs[n].name == name {
		n++
	}
	return rs[:n], rs[n:]
}

func (rs records) named(name string) records {
	named, _ := rs.from(name).cut(name)
	return named
}

// value returns the value of the fact that some records of one name make up.
func (rs records) value(kind Kind) string {
	parts := make([]string, len(rs))
	for i, r := range rs {
		parts[i] = r.data
		if kind == Entry {
			parts[i] = formatStage(r.data)
		}
	}
	if kind == Entry {
		return strings.Join(parts, ",")
	}
	return strings.Join(parts, "\n")
}

// with returns the records after those of newer have replaced all that have the same names.
func (rs records) with(newer records) records {
	if len(newer) == 0 {
		return rs
	}
	merged := make(records, 0, len(rs)+len(newer))
	for _, r := range newer {
		rest := rs.from(r.name)
		merged = append(append(merged, rs[:len(rs)-len(rest)]...), r)
		_, rs = rest.cut(r.name)
	}
	return append(merged, rs...)
}

// isDeletion reports whether a record only hides an older record of the same name.
func (r record) isDeletion() bool { return r.data == "" }

// clash returns a name that would have to be a file where name is a directory, or the reverse. It returns "" if no
// record that counts has such a name.
func (rs records) clash(name string, counts func(record) bool) string {
	for i := range len(name) {
		if name[i] != '/' {
			continue
		}
		for _, above := range []string{name[:i], name[:i+1]} {
			if above != name && slices.ContainsFunc(rs.named(above), counts) {
				return above
			}
		}
	}
	dir := strings.TrimSuffix(name, "/") + "/"
	for _, r := range rs.from(dir) {
		if !strings.HasPrefix(r.name, dir) {
			break
		} else if r.name != name && counts(r) {
			return r.name
		}
	}
	return ""
}

// Snapshot is the facts that one carrier stood for at one time.
type Snapshot struct {
	refs, entries, stashes records
	// stashLog has the stashes in their order.
	stashLog []logEntry
}

// Diff returns the facts that differ: refs, then index entries, then stashes, each sorted by name.
// A nil snapshot has no facts.
func Diff(old, new *Snapshot) []Change {
	old, new = cmp.Or(old, &Snapshot{}), cmp.Or(new, &Snapshot{})
	changes := appendDiff(nil, Ref, old.refs, new.refs)
	changes = appendDiff(changes, Entry, old.entries, new.entries)
	first := len(changes)
	changes = appendDiff(changes, Stash, old.stashes, new.stashes)
	for i := first; i < len(changes); i++ {
		isIt := func(e logEntry) bool { return e.new == changes[i].Name }
		changes[i].Place = max(slices.IndexFunc(old.stashLog, isIt), slices.IndexFunc(new.stashLog, isIt))
	}
	return changes
}

func appendDiff(changes []Change, kind Kind, old, new records) []Change {
	for len(old) > 0 || len(new) > 0 {
		first := old
		if len(old) == 0 || len(new) > 0 && new[0].name < old[0].name {
			first = new
		}
		name := first[0].name
		var before, after records
		before, old = old.cut(name)
		after, new = new.cut(name)
		if slices.Equal(before, after) || kind == Entry && slices.EqualFunc(before, after, isSameStage) {
			continue
		}
		// The copies let the caller keep a change without keeping the whole file in memory.
		key := Key{kind, strings.Clone(name)}
		from, to := strings.Clone(before.value(kind)), strings.Clone(after.value(kind))
		changes = append(changes, Change{Key: key, Old: from, New: to})
	}
	return changes
}

// Digest returns a short hash of the facts, which does not depend on how the repository stores them.
func (s *Snapshot) Digest() string {
	hash := sha256.New()
	var buffer []byte
	for kind, rs := range []records{s.refs, s.entries, s.stashes} {
		for _, r := range rs {
			buffer = append(append(append(buffer[:0], byte(kind)), r.name...), 0)
			if kind == 1 {
				buffer = stageOf(r.data).appendTo(buffer)
			} else {
				buffer = append(append(buffer, r.data...), 0)
			}
			hash.Write(buffer)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
