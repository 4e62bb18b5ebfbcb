package gitstate

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"

	"github.com/contain/contain/internal/lib/gitdata"
)

const packedHeader = "# pack-refs with:"

// fileStore is git's files backend: a file for each loose ref and each reflog, and packed-refs.
type fileStore struct {
	*Repository
	dir string
}

func (f fileStore) path(name string) string { return f.dir + "/" + name }

func (f fileStore) value(ref string) (string, error) { return f.valueFrom(ref, f.path(ref)) }

// valueFrom returns the value that a ref would have if its loose file were the file at from.
func (f fileStore) valueFrom(ref, from string) (string, error) {
	text, _, err := readFile(from)
	switch {
	case isAbsent(err) && isPerWorktree(ref):
		return "", nil
	case isAbsent(err):
		return f.packedValue(ref)
	case err != nil:
		return "", err
	}
	value := strings.TrimSpace(text)
	if target, isSymbolic := strings.CutPrefix(value, "ref:"); isSymbolic {
		value = symbolic + strings.TrimSpace(target)
	} else {
		value = strings.ToLower(value)
	}
	if !f.isRefValue(value) {
		return "", damaged(from)
	}
	return value, nil
}

// isPackedRef is false for the header of packed-refs, and for a line that gives the target of the tag above it.
func isPackedRef(line string) bool {
	return !strings.HasPrefix(line, "^") && !strings.HasPrefix(line, packedHeader)
}

func (f fileStore) parsePacked(line string) (ref record, isValid bool) {
	id, name, _ := strings.Cut(line, " ")
	return record{name, id}, f.isID(id) && strings.HasPrefix(name, "refs/") && isRefName(name)
}

func (f fileStore) readPacked(from string) (records, error) {
	text, err := readOptional(from)
	refs := make(records, 0, len(text)/(2*f.idSize+len(" refs/tags/v\n")))
	for line := range strings.Lines(text) {
		if !isPackedRef(line) {
			continue
		}
		line, isWhole := strings.CutSuffix(line, "\n")
		ref, isValid := f.parsePacked(line)
		if !isWhole || !isValid {
			return nil, damaged(from)
		}
		refs = append(refs, ref)
	}
	if !slices.IsSortedFunc(refs, byName) {
		slices.SortFunc(refs, byName)
	}
	return refs, err
}

// packedValue bisects packed-refs if its header says that it is sorted, which git has written since version 2.15.
func (f fileStore) packedValue(ref string) (string, error) {
	file, info, err := gitdata.OpenFile(f.path(packedFile))
	if isAbsent(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	buffer := make([]byte, 2*maxName)
	linesFrom := func(offset int) *bufio.Scanner {
		lines := bufio.NewScanner(io.NewSectionReader(file, int64(offset), maxSize))
		lines.Buffer(buffer, len(buffer))
		lines.Scan()
		return lines
	}
	header := linesFrom(0).Text()
	if !strings.HasPrefix(header, packedHeader) || !strings.Contains(header, " sorted ") {
		refs, err := f.readPacked(file.Name())
		return refs.named(ref).value(Ref), err
	}
	var found record
	sort.Search(int(info.Size()), func(offset int) bool {
		lines := linesFrom(offset) // the first line is partial, or is the header
		for lines.Scan() {
			if !isPackedRef(lines.Text()) {
				continue
			}
			next, isValid := f.parsePacked(lines.Text())
			if !isValid {
				err = damaged(file.Name())
			} else if next.name == ref {
				found = next
			}
			return next.name >= ref
		}
		if lines.Err() != nil {
			err = damaged(file.Name())
		}
		return true
	})
	return found.data, err
}

func (f fileStore) looseNames() (map[string]bool, error) {
	names := map[string]bool{}
	for dirs := []string{"refs"}; len(dirs) > 0; dirs = dirs[1:] {
		entries, err := gitdata.ReadDir(f.path(dirs[0]))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if name := dirs[0] + "/" + entry.Name(); entry.IsDir() {
				dirs = append(dirs, name)
			} else if isRefName(name) {
				names[name] = true
			}
		}
	}
	return names, nil
}

func (f fileStore) names() (records, error) {
	loose, err := f.looseNames()
	if err != nil {
		return nil, err
	}
	var refs records
	for name := range loose {
		refs = append(refs, record{name, "loose"})
	}
	slices.SortFunc(refs, byName)
	packed, err := f.readPacked(f.path(packedFile))
	return packed.with(refs), err
}

func (f fileStore) log(ref string) ([]logEntry, error) { return f.readLog(ref, f.path("logs/"+ref)) }

// readLog skips a damaged line, as git does, except in the list of stashes, where each line is a fact.
func (f fileStore) readLog(ref, from string) (log []logEntry, err error) {
	text, err := readOptional(from)
	for line := range strings.Lines(text) {
		line, isWhole := strings.CutSuffix(line, "\n")
		old, line, _ := strings.Cut(line, " ")
		new, line, _ := strings.Cut(line, " ")
		if e, isValid := parseSignature(line); isValid && isWhole && f.isID(old) && f.isID(new) {
			e.old, e.new = emptyIfZeros(old), emptyIfZeros(new)
			log = append(log, e)
		} else if ref == stashRef {
			return nil, damaged(from)
		}
	}
	return log, err
}

// stage orders the steps so that HEAD's reflog has a commit before its ref goes, a packed value never shows through
// from under a deleted loose ref, and a deleted ref makes room for a new ref that clashes with it.
func (f fileStore) stage(t *transaction, updates []update) error {
	deleted := map[string]bool{}
	for _, u := range updates {
		if u.ref == head {
			f.stageLog(t, u)
		} else if u.isDeletion() {
			deleted[u.ref] = true
		}
	}
	f.stageUnpacking(t, deleted)
	for ref := range deleted {
		t.remove(f.path(ref))
		t.remove(f.path("logs/" + ref))
	}
	for _, u := range updates {
		if u.ref != head && !u.isDeletion() {
			f.stageLog(t, u)
		}
		if u.moves && !u.isDeletion() {
			t.replace(f.path(u.ref), []byte(u.value+"\n"))
		}
	}
	return t.err
}

// stageLog replaces a reflog instead of appending to it, since the file could be a hard link to a file elsewhere.
func (f fileStore) stageLog(t *transaction, u update) {
	if len(u.log) == 0 {
		return
	}
	var text []byte
	if !u.replacesLog {
		old, err := readOptional(f.path("logs/" + u.ref))
		t.fail(err)
		text = []byte(old[:strings.LastIndexByte(old, '\n')+1])
	}
	for _, e := range u.log {
		text = fmt.Appendf(text, "%s %s %s\n", f.zerosIfEmpty(e.old), f.zerosIfEmpty(e.new), e.signature())
	}
	t.replace(f.path("logs/"+u.ref), text)
}

// stageUnpacking takes some refs out of packed-refs. The new contents go through a second file, so that the lock stays
// until the loose refs are gone. Otherwise git pack-refs could pack them again.
func (f fileStore) stageUnpacking(t *transaction, deleted map[string]bool) {
	if len(deleted) == 0 || f.dir != f.common {
		return
	}
	text, err := readOptional(f.path(packedFile))
	t.fail(err)
	kept, isDeleted := make([]byte, 0, len(text)), false
	for line := range strings.Lines(text) {
		if isPackedRef(line) {
			_, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
			isDeleted = deleted[name]
		}
		if !isDeleted {
			kept = append(kept, line...)
		}
	}
	if len(kept) < len(text) {
		t.replaceThrough(f.path(packedFile+".new"), f.path(packedFile), kept)
	}
}
