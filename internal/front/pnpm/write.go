package pnpm

import (
	"encoding/binary"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const pageSize = 4096

// builder lays out a new database. Its pages are numbered from one.
type builder struct{ pages []byte }

// encode returns the file of a database that has some tables.
func encode(tables map[string]*table) ([]byte, error) {
	b := &builder{pages: make([]byte, pageSize)}
	var schema [][]byte
	for i, name := range slices.Sorted(maps.Keys(tables)) {
		var cells [][]byte
		for _, key := range slices.Sorted(maps.Keys(tables[name].rows)) {
			cells = append(cells, b.cell(tables[name].rows[key]))
		}
		row := schemaRow(name, b.tree(cells, 0), tables[name].sql)
		schema = append(schema, slices.Concat(appendVarint(nil, len(row)), appendVarint(nil, i+1), row))
	}
	if fitting(schema, pageSize-headerSize) < len(schema) {
		return nil, errMalformed
	}
	fill(b.pages[:pageSize], headerSize, tableLeaf, schema, 0)
	// The page size, a write-ahead log, no reserved space, and three constants.
	copy(b.pages, magic+"\x10\x00\x02\x02\x00\x40\x20\x20")
	const pageCountAt, schemaFormatAt, encodingAt = 28, 44, 56
	for at, value := range map[int]int{pageCountAt: len(b.pages) / pageSize, schemaFormatAt: 4, encodingAt: 1} {
		binary.BigEndian.PutUint32(b.pages[at:], uint32(value))
	}
	return b.pages, nil
}

func (b *builder) newPage() (n uint32, page []byte) {
	b.pages = append(b.pages, make([]byte, pageSize)...)
	return uint32(len(b.pages) / pageSize), b.pages[len(b.pages)-pageSize:]
}

// cell puts what does not fit in the cell into a chain of pages.
func (b *builder) cell(record []byte) []byte {
	local := localSize(len(record), pageSize)
	cell := append(appendVarint(nil, len(record)), record[:local]...)
	if local < len(record) {
		cell = binary.BigEndian.AppendUint32(cell, uint32(len(b.pages)/pageSize+1))
	}
	for rest := record[local:]; len(rest) > 0; {
		n, page := b.newPage()
		if rest = rest[copy(page[4:], rest):]; len(rest) > 0 {
			binary.BigEndian.PutUint32(page, n+1)
		}
	}
	return cell
}

// tree makes one level of a B-tree and those above it, and returns the root page. right is the
// page to the right of all the cells, or zero at the lowest level. The cell between two pages moves up a level.
func (b *builder) tree(cells [][]byte, right uint32) uint32 {
	kind := byte(indexInterior)
	if right == 0 {
		kind = indexLeaf
	}
	var above [][]byte
	for count := fitting(cells, pageSize); count < len(cells); count = fitting(cells, pageSize) {
		count = min(count, len(cells)-2) // the last page cannot be empty
		between, last := cells[count], uint32(0)
		if kind == indexInterior {
			between, last = between[4:], number(between[:4])
		}
		n, page := b.newPage()
		fill(page, 0, kind, cells[:count], last)
		above, cells = append(above, append(binary.BigEndian.AppendUint32(nil, n), between...)), cells[count+1:]
	}
	n, page := b.newPage()
	fill(page, 0, kind, cells, right)
	if above == nil {
		return n
	}
	return b.tree(above, n)
}

// fitting returns how many of the first cells fit in some space, with a page's header and their offsets.
func fitting(cells [][]byte, space int) int {
	space -= 12
	for i, cell := range cells {
		if space -= len(cell) + 2; space < 0 {
			return i
		}
	}
	return len(cells)
}

func fill(page []byte, headerAt int, kind byte, cells [][]byte, right uint32) {
	header := page[headerAt:]
	offsets, end := header[8:], len(page)
	if kind == indexInterior {
		binary.BigEndian.PutUint32(offsets, right)
		offsets = offsets[4:]
	}
	for i, cell := range cells {
		end -= copy(page[end-len(cell):], cell)
		binary.BigEndian.PutUint16(offsets[2*i:], uint16(end))
	}
	header[0] = kind
	binary.BigEndian.PutUint16(header[3:], uint16(len(cells)))
	binary.BigEndian.PutUint16(header[5:], uint16(end))
}

func schemaRow(name string, root uint32, sql string) []byte {
	const fourByteNumber = 4
	text := func(value string) []byte { return appendVarint(nil, 13+2*len(value)) }
	types := slices.Concat(text("table"), text(name), text(name), []byte{fourByteNumber}, text(sql))
	values := slices.Concat([]byte("table"+name+name), binary.BigEndian.AppendUint32(nil, root), []byte(sql))
	return slices.Concat([]byte{byte(1 + len(types))}, types, values)
}

func appendVarint(data []byte, n int) []byte {
	for shift := 28; shift > 0; shift -= 7 {
		if n>>shift != 0 {
			data = append(data, byte(n>>shift)|0x80)
		}
	}
	return append(data, byte(n&0x7f))
}

// lockExclusively takes SQLite's own locks until the file is closed. So it fails while a pnpm has the database open.
func lockExclusively(file *os.File) error {
	return unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: 1 << 30, Len: 512})
}

// overwrite keeps the inode, since a pnpm may be waiting for its lock. The header is written last, so that a
// half-written database reads as empty.
func overwrite(file *os.File, pages []byte) error {
	err := file.Truncate(0)
	if err == nil {
		_, err = file.WriteAt(pages[pageSize:], pageSize)
	}
	if err == nil {
		_, err = file.WriteAt(pages[:pageSize], 0)
	}
	if err != nil {
		_ = file.Truncate(0) // pnpm can use an empty file
	}
	return err
}
