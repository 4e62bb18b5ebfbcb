package pnpm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"strings"
)

// This file reads as much of SQLite's file format as pnpm uses: tables WITHOUT ROWID whose first column is a text key.

const (
	magic      = "SQLite format 3\x00"
	headerSize = 100
	// maxRead bounds the work that a forged database can cause, in bytes.
	maxRead  = 1 << 30
	maxDepth = 32

	indexInterior, indexLeaf, tableLeaf = 2, 10, 13
)

var errMalformed = errors.New("it is not a database as pnpm makes them")

type table struct {
	sql  string
	root uint32
	// rows are whole records by their keys, in a table that is about to be written.
	rows map[string][]byte
}

// database stops reading at its first error, which it keeps.
type database struct {
	file     *os.File
	pageSize int
	pages    map[uint32][]byte // those that have been read, and those that the write-ahead log replaces
	tables   map[string]*table
	read     int
	err      error
}

// open takes a file with no header, which is what an interrupted overwrite leaves, for an empty database.
func open(file *os.File, openLog func() (*os.File, error)) (*database, error) {
	d := &database{file: file, pages: map[uint32][]byte{}, tables: map[string]*table{}}
	header := make([]byte, headerSize)
	if _, err := file.ReadAt(header, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if header[0] == 0 {
		return d, nil
	}
	const reservedAt = 20
	d.pageSize = int(binary.BigEndian.Uint16(header[16:]))
	if string(header[:len(magic)]) != magic || d.pageSize < 512 || header[reservedAt] != 0 {
		return nil, errMalformed
	}
	if log, err := openLog(); err == nil {
		defer log.Close()
		d.readLog(log)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	kind, cells, _ := d.cells(1)
	d.require(kind == tableLeaf)
	for _, cell := range cells {
		size, rest := varint(cell)
		_, rest = varint(rest) // the row's number
		// The columns are the kind of object, its name twice, its root page and its definition.
		sql := string(column(rest, 4))
		if d.require(size <= min(len(rest), d.pageSize-35) && strings.HasSuffix(sql, "WITHOUT ROWID")) {
			d.tables[string(column(rest, 1))] = &table{sql: sql, root: number(column(rest, 3))}
		}
	}
	return d, d.err
}

func (d *database) require(holds bool) bool {
	if !holds && d.err == nil {
		d.err = errMalformed
	}
	return d.err == nil
}

// readLog takes the pages of each transaction that was committed. The log ends where a checksum fails.
func (d *database) readLog(file *os.File) {
	const logHeaderSize, frameHeaderSize = 32, 24
	log, err := io.ReadAll(io.LimitReader(file, maxRead))
	d.err = err
	if !d.require(len(log) < maxRead) || len(log) < logHeaderSize {
		return
	}
	order := []binary.ByteOrder{binary.LittleEndian, binary.BigEndian}[log[3]&1]
	var a, b uint32
	sum := func(data []byte) {
		for ; len(data) >= 8; data = data[8:] {
			a += order.Uint32(data) + b
			b += order.Uint32(data[4:]) + a
		}
	}
	sum(log[:24])
	pending, frameSize := map[uint32][]byte{}, frameHeaderSize+d.pageSize
	for frame := log[logHeaderSize:]; len(frame) >= frameSize; frame = frame[frameSize:] {
		page := frame[frameHeaderSize:][:d.pageSize]
		sum(frame[:8])
		sum(page)
		if !bytes.Equal(frame[8:16], log[16:24]) || a != number(frame[16:20]) || b != number(frame[20:24]) {
			return
		}
		pending[number(frame[:4])] = page
		if isCommit := number(frame[4:8]) != 0; isCommit {
			maps.Copy(d.pages, pending)
			clear(pending)
		}
	}
}

// page returns zeros after an error.
func (d *database) page(n uint32) []byte {
	d.read += d.pageSize
	page := d.pages[n]
	if page == nil || !d.require(d.read < maxRead) {
		if page = make([]byte, d.pageSize); d.require(n > 0 && d.read < maxRead) {
			_, d.err = d.file.ReadAt(page, int64(n-1)*int64(d.pageSize))
			d.pages[n] = page
		}
	}
	return page
}

// cells returns a page's cells, each up to the end of the page, and the page to the right of them all.
func (d *database) cells(n uint32) (kind byte, cells [][]byte, right uint32) {
	page := d.page(n)
	header := page
	if n == 1 {
		header = page[headerSize:]
	}
	kind, count, offsets := header[0], int(number(header[3:5])), header[8:]
	if kind == indexInterior {
		right, offsets = number(header[8:12]), header[12:]
	}
	for i := 0; i < count && d.require(2*count <= len(offsets) && int(number(offsets[2*i:][:2])) <= len(page)-4); i++ {
		cells = append(cells, page[number(offsets[2*i:][:2]):])
	}
	return kind, cells, right
}

// rows yields each key of a table that has a prefix, and a function that returns its record.
func (d *database) rows(tableName, prefix string) iter.Seq2[string, func() []byte] {
	return func(yield func(string, func() []byte) bool) {
		if t := d.tables[tableName]; t != nil {
			d.walk(t.root, 0, prefix, yield)
		}
	}
}

// walk reports whether a later page may have more rows to yield.
func (d *database) walk(n uint32, depth int, prefix string, yield func(string, func() []byte) bool) bool {
	kind, cells, right := d.cells(n)
	if !d.require(depth < maxDepth && (kind == indexInterior || kind == indexLeaf)) {
		return false
	}
	for _, cell := range cells {
		var left uint32
		if kind == indexInterior {
			left, cell = number(cell[:4]), cell[4:]
		}
		size, rest := varint(cell)
		key := string(column(rest[:min(localSize(size, d.pageSize), len(rest))], 0))
		if key == "" {
			key = string(column(d.record(size, rest), 0))
		}
		if key < prefix {
			continue
		}
		if kind == indexInterior && !d.walk(left, depth+1, prefix, yield) {
			return false
		}
		load := func() []byte { return d.record(size, rest) }
		if !d.require(key != "") || !strings.HasPrefix(key, prefix) || !yield(key, load) {
			return false
		}
	}
	return kind == indexLeaf || d.walk(right, depth+1, prefix, yield)
}

// record joins the part of a record that is in its cell to the rest, which is in a chain of pages.
func (d *database) record(size int, cell []byte) []byte {
	local := localSize(size, d.pageSize)
	if local == size && d.require(size <= len(cell)) {
		return cell[:size]
	} else if !d.require(local+4 <= len(cell)) {
		return nil
	}
	record, next := bytes.Clone(cell[:local]), number(cell[local:][:4])
	for len(record) < size && d.err == nil {
		page := d.page(next)
		record, next = append(record, page[4:min(len(page), 4+size-len(record))]...), number(page[:4])
	}
	return record
}

func (d *database) has(tableName, key string) bool {
	for first := range d.rows(tableName, key) {
		return first == key
	}
	return false
}

func (d *database) withRows(added map[string]*table) (map[string]*table, error) {
	all := maps.Clone(added)
	for name, t := range d.tables {
		if all[name] == nil {
			all[name] = &table{sql: t.sql, rows: map[string][]byte{}}
		}
		for key, load := range d.rows(name, "") {
			all[name].rows[key] = load()
		}
	}
	return all, d.err
}

// localSize returns how much of a record is kept in its cell, on a page of an index.
func localSize(size, pageSize int) int {
	most, least := (pageSize-12)*64/255-23, (pageSize-12)*32/255-23
	if size <= most {
		return size
	} else if fitted := least + (size-least)%(pageSize-4); fitted <= most {
		return fitted
	}
	return least
}

// column returns the bytes of one of a record's values, or nil if the record is too short.
func column(record []byte, index int) []byte {
	start, types := varint(record)
	for i := 0; ; i++ {
		var serialType int
		serialType, types = varint(types)
		size := (serialType - 12) / 2
		if serialType < 12 {
			size = []int{0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0}[serialType]
		}
		if start+size > len(record) {
			return nil
		} else if i == index {
			return record[start : start+size]
		}
		start += size
	}
}

// varint reads at most five bytes, which is enough for any size.
func varint(data []byte) (n int, rest []byte) {
	for i, b := range data[:min(len(data), 5)] {
		if n = n<<7 | int(b&0x7f); b < 0x80 {
			return n, data[i+1:]
		}
	}
	return 0, nil
}

func number(bigEndian []byte) (n uint32) {
	for _, b := range bigEndian {
		n = n<<8 | uint32(b)
	}
	return n
}
