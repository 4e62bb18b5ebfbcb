package gitstate

import (
	"bytes"
	"compress/zlib"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

const (
	// maxTables bounds a stack. Git compacts a stack to a few dozen tables at most, unless it is told not to.
	maxTables = 10000
	// newBlockSize is large so that a new table has few blocks, and needs no index.
	newBlockSize = 64 << 10
)

// stack is git's reftable backend: a list of tables, in which a later table overrides an earlier one.
type stack struct {
	*Repository
	dir    string
	list   string
	tables []table
	refs   records
}

// readStack starts again if a table is missing, since git deletes the tables that it has compacted.
func (r *Repository) readStack(dir, listFile string) (s stack, err error) {
	for range 3 {
		s = stack{Repository: r, dir: dir}
		if err = s.read(listFile); !isAbsent(err) {
			break
		}
	}
	if err != nil {
		return stack{}, fmt.Errorf("the reftables of %s: %w", dir, err)
	}
	return s, nil
}

func (s *stack) read(listFile string) (err error) {
	if s.list, _, err = readFile(listFile); err != nil {
		return err
	}
	size := 0
	for name := range strings.FieldsSeq(s.list) {
		if strings.Contains(name, "/") || len(s.tables) == maxTables || size > maxSize {
			return damaged(listFile)
		}
		t, err := s.readTable(s.dir + "/reftable/" + name)
		if err != nil {
			return err
		}
		s.tables, size = append(s.tables, t), size+len(t.blocks)
	}
	// The oldest table is by far the largest, so merging from the newest copies it only once.
	for _, t := range slices.Backward(s.tables) {
		refs, err := t.refs()
		if err != nil {
			return err
		}
		s.refs = refs.with(s.refs)
	}
	s.refs = slices.DeleteFunc(s.refs, record.isDeletion)
	return nil
}

func (s stack) value(ref string) (string, error) { return s.refs.named(ref).value(Ref), nil }

func (s stack) names() (records, error) { return s.refs, nil }

func (s stack) logByUpdate(ref string) (map[int]logEntry, error) {
	entries := map[int]logEntry{}
	for _, t := range s.tables {
		if err := t.readLog(ref, entries); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func (s stack) log(ref string) (log []logEntry, err error) {
	entries, err := s.logByUpdate(ref)
	for _, update := range slices.Sorted(maps.Keys(entries)) {
		if e := entries[update]; e.old != "" || e.new != "" { // git marks an empty reflog with an entry of zeros
			log = append(log, e)
		}
	}
	return log, err
}

// stage adds one table to the stack. The updates are sorted by name. Git compacts the stack when it next writes.
func (s stack) stage(t *transaction, updates []update) error {
	first := 1
	if len(s.tables) > 0 {
		first += s.tables[len(s.tables)-1].lastUpdate
	}
	last := first
	var refs, logs [][]byte
	for _, u := range updates {
		if u.moves {
			refs = append(refs, s.encodeRef(u))
		}
		// A ref's log records are sorted newest first, and each has an update index of its own.
		for i, e := range slices.Backward(u.log) {
			logs = append(logs, s.appendLogEntry(encodeLogKey(u.ref, first+i, logRecord), e))
			last = max(last, first+i)
		}
		if !u.replacesLog {
			continue
		}
		old, err := s.logByUpdate(u.ref)
		if err != nil {
			return err
		}
		for _, update := range slices.Backward(slices.Sorted(maps.Keys(old))) {
			logs = append(logs, encodeLogKey(u.ref, update, deletionRecord))
		}
	}
	encoded, err := s.encodeTable(first, last, refs, logs)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("0x%012x-0x%012x-%08x.ref", first, last, rand.Uint32())
	t.replace(s.dir+"/reftable/"+name, encoded)
	t.replace(s.dir+"/"+tableList, []byte(strings.Join(append(strings.Fields(s.list), name), "\n")+"\n"))
	return t.err
}

// encodeKey starts a record that shares no prefix with the record before it.
func encodeKey(key string, kind int) []byte {
	return append(appendVarint([]byte{0}, len(key)<<3|kind), key...)
}

func encodeLogKey(ref string, update, kind int) []byte {
	return encodeKey(string(appendNumber([]byte(ref+"\x00"), ^update, 8)), kind)
}

func appendCounted(to []byte, text string) []byte {
	return append(appendVarint(to, len(text)), text...)
}

func appendID(to []byte, id string) []byte {
	to, _ = hex.AppendDecode(to, []byte(id)) // Apply has checked every id
	return to
}

// encodeRef stores the target of an annotated tag too, since git takes a ref without one to name no tag.
func (s stack) encodeRef(u update) []byte {
	start := func(kind int) []byte { return append(encodeKey(u.ref, kind), 0) } // the table's first update index
	if target, isSymbolic := strings.CutPrefix(u.value, symbolic); isSymbolic {
		return appendCounted(start(symbolicRecord), target)
	} else if u.isDeletion() {
		return start(deletionRecord)
	}
	if target := s.peel(u.value); target != u.value {
		return appendID(appendID(start(peeledRecord), u.value), target)
	}
	return appendID(start(directRecord), u.value)
}

func (s stack) appendLogEntry(to []byte, e logEntry) []byte {
	to = appendID(appendID(to, s.zerosIfEmpty(e.old)), s.zerosIfEmpty(e.new))
	to = appendCounted(appendCounted(to, e.name), e.email)
	to = appendNumber(appendVarint(to, e.seconds), e.zone, 2)
	return appendCounted(to, e.message+"\n")
}

func (s stack) encodeTable(first, last int, refs, logs [][]byte) ([]byte, error) {
	if slices.ContainsFunc(logs, func(record []byte) bool { return len(record) > newBlockSize/2 }) {
		return nil, errors.New("a reflog entry is too long for a reftable")
	}
	version, hashName := tableFormat(s.idSize)
	header := appendNumber(append([]byte("REFT"), version), newBlockSize, 3)
	header = append(appendNumber(appendNumber(header, first, 8), last, 8), hashName...)
	out, start := slices.Clone(header), 0
	for len(refs) > 0 {
		out, refs = appendBlock(out, start, refBlock, refs)
		if len(refs) > 0 {
			out = append(out, make([]byte, start+newBlockSize-len(out))...)
		}
		start = len(out)
	}
	logsAt := 0
	if len(logs) > 0 {
		logsAt = start
	}
	for ; len(logs) > 0; start = len(out) {
		out, logs = appendBlock(out, start, logBlock, logs)
	}
	footer := append(header, make([]byte, 3*8)...)
	footer = appendNumber(appendNumber(footer, logsAt, 8), 0, 8)
	return appendNumber(append(out, footer...), int(crc32.ChecksumIEEE(footer)), 4), nil
}

// appendBlock appends as many records as fit in a block that begins at start, and returns the rest. Each record is a
// restart point.
func appendBlock(out []byte, start int, kind byte, all [][]byte) (_ []byte, rest [][]byte) {
	bodyAt := len(out) - start + blockHeaderSize
	var body, restarts []byte
	for rest = all; len(rest) > 0; rest = rest[1:] {
		if bodyAt+len(body)+len(rest[0])+len(restarts)+3+2 > newBlockSize {
			break
		}
		restarts = appendNumber(restarts, bodyAt+len(body), 3)
		body = append(body, rest[0]...)
	}
	body = appendNumber(append(body, restarts...), len(restarts)/3, 2)
	out = appendNumber(append(out, kind), bodyAt+len(body), 3)
	if kind != logBlock {
		return append(out, body...), rest
	}
	buffer := bytes.NewBuffer(out)
	deflater := zlib.NewWriter(buffer)
	_, _ = deflater.Write(body) // writing to memory cannot fail
	deflater.Close()
	return buffer.Bytes(), rest
}
