package gitstate

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// index is the entries of an index file, and of the shared index that it may be split from.
type index struct {
	version int
	entries records
	// link is the extension that makes a split index.
	link string
	// text is the whole file, and written is its modification time in seconds.
	text    string
	written int
}

// readIndex does not verify the checksum, which takes longer than all the rest. Git does not either.
func (r *Repository) readIndex(from string) (index, error) {
	x, err := r.readIndexFile(from)
	if isAbsent(err) {
		return index{version: 2}, nil
	}
	if err == nil && x.link != "" {
		x.entries, err = r.joinShared(x, from)
	}
	if err != nil {
		return index{}, err
	}
	for i := 1; i < len(x.entries); i++ {
		previous, e := x.entries[i-1], x.entries[i]
		if order := byName(previous, e); order > 0 || order == 0 && !stageOf(e.data).mayFollow(stageOf(previous.data)) {
			return index{}, damaged(from)
		}
	}
	return x, nil
}

func (r *Repository) readIndexFile(from string) (index, error) {
	text, info, err := readFile(from)
	if err != nil {
		return index{}, err
	}
	c := cursor{rest: text[:max(0, len(text)-r.idSize)]}
	magic, version, count := c.take(4), c.number(4), c.number(4)
	if magic != "DIRC" || version < 2 || version > 4 || count > len(text)/(statSize+r.idSize) {
		return index{}, damaged(from)
	}
	x := index{version: version, text: text, written: int(info.ModTime().Unix())}
	x.entries = r.parseEntries(&c, version, count)
	for c.rest != "" {
		name := c.take(4)
		switch data := c.take(c.number(4)); {
		case name == "link":
			x.link = data
		case c.failed, name != "sdir" && (name[0] < 'A' || name[0] > 'Z'): // only a capital marks an optional extension
			c.fail()
		}
	}
	if c.failed {
		return index{}, damaged(from)
	}
	return x, nil
}

func (r *Repository) parseEntries(c *cursor, version, count int) records {
	entries := make(records, count)
	var names arena
	var name []byte
	for i := 0; i < count && !c.failed; i++ {
		size := statSize + r.idSize + 2
		if len(c.rest) > size && c.rest[size-2]&(extended>>24) != 0 {
			size += 2
		}
		e := &entries[i]
		e.data = c.take(size)
		if version < 4 {
			e.name = c.take(strings.IndexByte(c.rest, 0))
			c.take(padding(size + len(e.name)))
			continue
		}
		kept := len(name) - c.varint()
		if kept < 0 || names.size > maxSize {
			c.fail()
			break
		}
		name = append(name[:kept], c.take(strings.IndexByte(c.rest, 0))...)
		c.take(1)
		e.name = names.keep(name)
	}
	return entries
}

// padding returns how many NUL bytes end an entry of some size, before version 4.
func padding(size int) int { return 8 - size%8 }

// joinShared returns the entries of the shared index, less those that one bitmap deletes. The split index's first
// entries replace those that another bitmap marks, and its remaining entries are additions.
func (r *Repository) joinShared(x index, from string) (records, error) {
	c := cursor{rest: x.link}
	id := emptyIfZeros(hex.EncodeToString([]byte(c.take(r.idSize))))
	if id == "" && !c.failed {
		return x.entries, nil
	}
	shared, err := r.readIndexFile(r.dir + "/sharedindex." + id)
	if err != nil {
		return nil, fmt.Errorf("%s needs its shared index: %w", from, err)
	}
	var deleted, replaced []int
	if c.rest != "" {
		deleted = readBitmap(&c, len(shared.entries))
		replaced = readBitmap(&c, len(shared.entries))
	}
	if c.failed || len(replaced) > len(x.entries) {
		return nil, damaged(from)
	}
	for i, at := range replaced {
		shared.entries[at].data = x.entries[i].data
	}
	for _, at := range deleted {
		shared.entries[at].data = ""
	}
	kept, added := slices.DeleteFunc(shared.entries, record.isDeletion), x.entries[len(replaced):]
	// A conflict's stages may be divided between the two files.
	var touched records
	for len(added) > 0 {
		var stages records
		stages, added = added.cut(added[0].name)
		for _, old := range kept.named(stages[0].name) {
			if stageNumber(old) > 0 && stageNumber(stages[0]) > 0 {
				stages = append(slices.Clip(stages), old)
			}
		}
		slices.SortStableFunc(stages, func(a, b record) int { return cmp.Compare(stageNumber(a), stageNumber(b)) })
		isSameNumber := func(a, b record) bool { return stageNumber(a) == stageNumber(b) }
		touched = append(touched, slices.CompactFunc(stages, isSameNumber)...)
	}
	return kept.with(touched), nil
}

func stageNumber(r record) int { return stageOf(r.data).number() }

// readBitmap returns the positions of the set bits in an EWAH bitmap. They must be below a limit.
func readBitmap(c *cursor, limit int) (positions []int) {
	c.take(4) // the number of bits
	words := cursor{rest: c.take(8 * c.number(4))}
	c.take(4) // the position of the last marker
	at := 0
	add := func(word int) {
		for bit := range 64 {
			if word>>bit&1 != 0 {
				positions = append(positions, at+bit)
			}
		}
		at += 64
	}
	for words.rest != "" && at <= limit {
		// A marker has one bit, the number of words that are filled with that bit, and the number of literal words.
		marker := uint64(words.number(8))
		for n := marker >> 1 & (1<<32 - 1); n > 0 && at <= limit; n-- {
			add(-int(marker & 1))
		}
		for n := marker >> 33; n > 0 && at <= limit; n-- {
			add(words.number(8))
		}
	}
	if words.failed || len(positions) > 0 && positions[len(positions)-1] >= limit {
		c.fail()
	}
	return positions
}

// collapsedAbove returns the directory entry of a sparse index that covers a path.
func (x index) collapsedAbove(path string) (dir record, isCollapsed bool) {
	i := len(x.entries) - len(x.entries.from(path)) - 1
	if i < 0 {
		return dir, false
	}
	dir = x.entries[i]
	return dir, strings.HasSuffix(dir.name, "/") && strings.HasPrefix(path, dir.name)
}

func (v view) stageIndex(t *transaction, changes []Change) error {
	if len(changes) == 0 {
		return nil
	}
	x, err := v.index()
	if err != nil {
		return err
	}
	// A new checksum must not hide old damage. With index.skipHash, the checksum is zeros.
	body := x.text[:max(0, len(x.text)-v.idSize)]
	if sum := x.text[len(body):]; strings.Trim(sum, "\x00") != "" && sum != string(v.checksum([]byte(body))) {
		return damaged(v.dir + "/" + indexFile)
	}
	var changed records
	for _, c := range changes {
		stages, isValid := v.parseEntry(c.New)
		if !isValid {
			return invalid(c)
		} else if c.New == "" {
			changed = append(changed, record{name: c.Name})
		}
		for _, s := range stages {
			if !isEntryName(c.Name) || strings.HasSuffix(c.Name, "/") != (s.mode == treeMode) {
				return invalid(c)
			}
			changed = append(changed, record{c.Name, s.data()})
		}
	}
	slices.SortStableFunc(changed, byName)
	x.entries = slices.DeleteFunc(x.entries.with(changed), record.isDeletion)
	isMerged := func(r record) bool { return !r.isDeletion() && stageNumber(r) == 0 }
	for _, e := range changed {
		if other := x.entries.clash(e.name, isMerged); other != "" && isMerged(e) {
			return fmt.Errorf("%w: %q is in the way of %q in the index", ErrMoved, other, e.name)
		}
	}
	encoded := x.encode()
	t.replace(v.dir+"/"+indexFile, append(encoded, v.checksum(encoded)...))
	return t.err
}

func (r *Repository) checksum(data []byte) []byte {
	if r.idSize == sha256.Size {
		sum := sha256.Sum256(data)
		return sum[:]
	}
	sum := sha1.Sum(data)
	return sum[:]
}

// encode writes an index that is not split and has no optional extension. Git rebuilds the caches that they held.
func (x index) encode() []byte {
	if slices.ContainsFunc(x.entries, func(e record) bool { return stageOf(e.data).needsSecondWord() }) {
		x.version = max(x.version, 3)
	}
	out := append(make([]byte, 0, len(x.text)), "DIRC"...)
	out = appendNumber(appendNumber(out, x.version, 4), len(x.entries), 4)
	previous, isSparse := "", false
	for _, e := range x.entries {
		start := len(out)
		out = x.appendData(out, e)
		if x.version < 4 {
			out = append(out, e.name...)
			out = append(out, make([]byte, padding(len(out)-start))...)
		} else {
			shared := 0
			for shared < min(len(previous), len(e.name)) && previous[shared] == e.name[shared] {
				shared++
			}
			out = append(append(appendVarint(out, len(previous)-shared), e.name[shared:]...), 0)
		}
		previous, isSparse = e.name, isSparse || strings.HasSuffix(e.name, "/")
	}
	if isSparse {
		out = appendNumber(append(out, "sdir"...), 0, 4)
	}
	return out
}

// appendData appends the part of an entry before its path.
func (x index) appendData(out []byte, e record) []byte {
	// Git trusts stat data only if the file is older than the index, since the file could have changed again within the
	// same second. The new index is younger, so such an entry gets the size zero, which makes git read the file.
	size := e.data[sizeAt:statSize]
	if bigEndian(e.data[mtimeAt:mtimeAt+4]) >= x.written {
		size = "\x00\x00\x00\x00"
	}
	s := stageOf(e.data)
	out = append(append(append(out, e.data[:sizeAt]...), size...), s.id...)
	flags := s.flags | min(len(e.name), maxNameLength)<<16
	if s.needsSecondWord() {
		return appendNumber(out, flags|extended, 4)
	}
	return appendNumber(out, flags>>16, 2)
}
