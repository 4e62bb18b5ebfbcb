package gitstate

import (
	"compress/zlib"
	"crypto/sha1"
	"encoding/hex"
	"hash/crc32"
	"io"
	"strings"
)

// The kinds of block and of record in a reftable. See Documentation/technical/reftable in git's source.
const (
	refBlock   = 'r'
	logBlock   = 'g'
	indexBlock = 'i'

	deletionRecord = 0
	directRecord   = 1
	peeledRecord   = 2
	symbolicRecord = 3
	logRecord      = 1

	blockHeaderSize = 4
	// footerExtra is what the footer adds to its copy of the header: five positions and a checksum.
	footerExtra = 5*8 + 4
)

// table is one file of a reftable stack.
type table struct {
	file string
	// blocks is the file without its footer.
	blocks                        string
	idSize, headerSize, blockSize int
	lastUpdate                    int
	logsAt, logIndexAt            int
}

// tableFormat returns the version of a table's header, and the field that ends the header.
func tableFormat(idSize int) (version byte, hashName string) {
	if idSize == sha1.Size {
		return 1, ""
	}
	return 2, "s256"
}

func (r *Repository) readTable(file string) (table, error) {
	text, _, err := readFile(file)
	if err != nil {
		return table{}, err
	}
	t, c := table{file: file, idSize: r.idSize}, cursor{rest: text}
	magic, version := c.take(4), c.number(1)
	t.blockSize = c.number(3)
	c.take(8) // the first update index
	t.lastUpdate = c.number(8)
	hashName := ""
	if version == 2 {
		hashName = strings.TrimPrefix(c.take(4), "sha1")
	}
	t.headerSize = len(text) - len(c.rest)
	c.take(len(c.rest) - t.headerSize - footerExtra)
	footer := c.rest
	t.blocks = text[:len(text)-len(footer)]
	header := c.take(t.headerSize)
	c.take(3 * 8) // the positions of the ref index, the object blocks and their index
	t.logsAt, t.logIndexAt = c.number(8), c.number(8)
	sum := c.number(4)
	_, wantedHash := tableFormat(r.idSize)
	switch {
	case c.failed, magic != "REFT", version < 1, version > 2, hashName != wantedHash, !strings.HasPrefix(text, header),
		t.lastUpdate < 0, t.lastUpdate > 1<<60, t.logsAt < 0, t.logIndexAt < 0,
		sum != int(crc32.ChecksumIEEE([]byte(footer[:len(footer)-4]))):
		return table{}, damaged(file)
	}
	return t, nil
}

// kindAt returns the kind of the block at a position, or zero. The first block includes the file's header.
func (t table) kindAt(at int) byte {
	if at = max(at, t.headerSize); at < len(t.blocks) {
		return t.blocks[at]
	}
	return 0
}

// block returns the records of a block, and the position of the next block.
func (t table) block(at int) (c cursor, next int) {
	start := max(at, t.headerSize)
	c = cursor{rest: t.blocks[start:]}
	kind, size := c.number(1), c.number(3)
	bodySize := size - blockHeaderSize - (start - at)
	var body string
	if kind == logBlock {
		// The inflater takes no more than it needs from a reader of single bytes, which shows where the block ends.
		compressed := strings.NewReader(c.rest)
		var inflated strings.Builder
		inflater, err := zlib.NewReader(compressed)
		if err == nil {
			_, err = io.Copy(&inflated, io.LimitReader(inflater, int64(size)))
		}
		if body = inflated.String(); err != nil || len(body) != bodySize {
			c.fail()
		}
		next = len(t.blocks) - compressed.Len()
	} else {
		body, next = c.take(bodySize), at+size
		if strings.HasPrefix(c.rest, "\x00") {
			next = max(next, at+t.blockSize)
		}
	}
	// The records are followed by three bytes for each restart point, and two for the number of points.
	end := len(body) - 2 - 3*bigEndian(body[max(0, len(body)-2):])
	if c.failed || end < 0 {
		return cursor{failed: true}, 0
	}
	return cursor{rest: body[:end]}, next
}

// scan visits the records of the consecutive blocks of one kind, until visit returns false. The key is valid only
// during the visit, which must read the record's value.
func (t table) scan(at int, kind byte, visit func(key []byte, recordKind int, value *cursor) bool) error {
	var key []byte
	var c cursor
	for size := 0; t.kindAt(at) == kind; key = key[:0] {
		c, at = t.block(at)
		size += len(c.rest)
		for more := true; c.rest != ""; {
			shared, packed := c.varint(), c.varint()
			if size += shared; shared > len(key) || size > maxSize {
				return damaged(t.file)
			}
			key = append(key[:shared], c.take(packed>>3)...)
			if more = more && visit(key, packed&7, &c); !more && !c.failed {
				return nil
			}
		}
		if c.failed {
			return damaged(t.file)
		}
	}
	// Only another section or the footer may follow.
	if max(at, t.headerSize) < len(t.blocks) && strings.IndexByte("rgio", t.kindAt(at)) < 0 {
		return damaged(t.file)
	}
	return nil
}

// refs includes the deletions.
func (t table) refs() (records, error) {
	refs := make(records, 0, len(t.blocks)/(t.idSize+12))
	var texts arena
	var value []byte
	err := t.scan(0, refBlock, func(key []byte, kind int, c *cursor) bool {
		c.varint() // the update index
		value = value[:0]
		switch kind {
		case deletionRecord:
		case directRecord, peeledRecord:
			value = hex.AppendEncode(value, []byte(c.take(t.idSize)))
			c.take((kind - directRecord) * t.idSize)
		case symbolicRecord:
			target := c.counted()
			if value = append(append(value, symbolic...), target...); !isRefName(target) {
				c.fail()
			}
		default:
			c.fail()
		}
		ref := record{texts.keep(key), texts.keep(value)}
		if !isRefName(ref.name) || len(refs) > 0 && refs[len(refs)-1].name >= ref.name {
			c.fail()
		}
		refs = append(refs, ref)
		return true
	})
	return refs, err
}

// seekLog returns the position of the first log block that can hold a key, or -1. The log index saves inflating the
// blocks before it.
func (t table) seekLog(wanted string) (int, error) {
	if t.logIndexAt == 0 {
		return t.logsAt, nil
	}
	at := t.logIndexAt
	for at >= 0 && t.kindAt(at) == indexBlock {
		child := -1
		err := t.scan(at, indexBlock, func(lastKey []byte, _ int, c *cursor) bool {
			if position := c.varint(); string(lastKey) >= wanted {
				child = position
			}
			return child < 0
		})
		if err != nil || child >= at {
			return -1, damaged(t.file)
		}
		at = child
	}
	return at, nil
}

// readLog lays the table's entries for a ref over those of older tables. The map is by update index.
func (t table) readLog(ref string, entries map[int]logEntry) error {
	prefix := ref + "\x00"
	at, err := t.seekLog(prefix)
	if at < 0 {
		return err
	}
	return t.scan(at, logBlock, func(key []byte, kind int, c *cursor) bool {
		var e logEntry
		if kind == logRecord {
			e = t.parseLogEntry(c)
		} else if kind != deletionRecord {
			c.fail()
		}
		reversed, isWanted := strings.CutPrefix(string(key), prefix)
		if !isWanted {
			return string(key) < prefix
		}
		if update := ^bigEndian(reversed); kind == logRecord {
			entries[update] = e
		} else {
			delete(entries, update)
		}
		return true
	})
}

func (t table) parseLogEntry(c *cursor) (e logEntry) {
	id := func() string { return emptyIfZeros(hex.EncodeToString([]byte(c.take(t.idSize)))) }
	e.old, e.new = id(), id()
	e.name, e.email = c.counted(), c.counted()
	e.seconds, e.zone = c.varint(), int(int16(c.number(2)))
	e.message = strings.TrimSuffix(c.counted(), "\n")
	return e
}
