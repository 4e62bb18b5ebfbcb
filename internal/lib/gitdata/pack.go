package gitdata

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"sort"
	"strings"

	"github.com/contain/contain/internal/lib/gitdir"
)

// The layout of a version 2 index, and the kinds of entry in a pack. See gitformat-pack(5).
const (
	indexHeader  = "\xfftOc\x00\x00\x00\x02"
	indexCountAt = 8 + 255*4
	indexNamesAt = 8 + 256*4
	largeOffset  = 1 << 31

	deltaByOffset = 6
	deltaByName   = 7
	// maxDeltas bounds a chain. Git's default is fifty.
	maxDeltas = 256
)

var (
	errNoObject  = errors.New("the repository does not have the object")
	errBadObject = errors.New("the object is damaged or too large")

	packedTypes = [8]string{1: "commit", 2: "tree", 3: "blob", 4: "tag"}
)

type pack struct {
	index, data *os.File
	idSize      int64
}

// searchPack calls found with the offset of an object, if the pack's index lists the object.
func searchPack(indexName string, id []byte, found func(pack, int64) error) (err error) {
	p := pack{idSize: int64(len(id))}
	if p.index, _, err = OpenFile(indexName); err != nil {
		return err
	}
	defer p.index.Close()
	if string(p.field(0, int64(len(indexHeader)))) != indexHeader {
		return errBadObject
	}
	offset, err := p.find(id)
	if err != nil {
		return err
	}
	if p.data, _, err = OpenFile(strings.TrimSuffix(indexName, ".idx") + ".pack"); err != nil {
		return err
	}
	defer p.data.Close()
	return found(p, offset)
}

// field reads from the index. Beyond the end it returns zeros, which lead to no matching object.
func (p pack) field(at, size int64) []byte {
	value := make([]byte, size)
	_, _ = p.index.ReadAt(value, at)
	return value
}

func (p pack) find(id []byte) (offset int64, err error) {
	count := int64(binary.BigEndian.Uint32(p.field(indexCountAt, 4)))
	compare := func(i int) int { return bytes.Compare(id, p.field(indexNamesAt+int64(i)*p.idSize, p.idSize)) }
	i, found := sort.Find(int(count), compare)
	if !found {
		return 0, errNoObject
	}
	offsets := indexNamesAt + count*(p.idSize+4)
	offset = int64(binary.BigEndian.Uint32(p.field(offsets+4*int64(i), 4)))
	if offset >= largeOffset {
		offset = int64(binary.BigEndian.Uint64(p.field(offsets+4*count+8*(offset-largeOffset), 8)))
	}
	return offset, nil
}

func (p pack) read(offset int64, deltasLeft int) (Object, error) {
	if offset < 0 || deltasLeft == 0 {
		return Object{}, errBadObject
	}
	r := bufio.NewReader(io.NewSectionReader(p.data, offset, 2*gitdir.MaxFileSize))
	header, err := binary.ReadUvarint(r)
	if err != nil {
		return Object{}, err
	}
	var baseAt int64
	switch kind := header >> 4 & 7; kind {
	case deltaByOffset:
		baseAt = offset - readDistance(r)
	case deltaByName:
		id := make([]byte, p.idSize)
		if _, err = io.ReadFull(r, id); err == nil {
			baseAt, err = p.find(id)
		}
	default:
		contents, err := inflate(r)
		return Object{packedTypes[kind], contents}, err
	}
	if err != nil {
		return Object{}, err
	}
	base, err := p.read(baseAt, deltasLeft-1)
	if err != nil {
		return Object{}, err
	}
	delta, err := inflate(r)
	if err != nil {
		return Object{}, err
	}
	contents, err := applyDelta(base.Contents, bytes.NewBuffer(delta))
	return Object{base.Type, contents}, err
}

func readDistance(r io.ByteReader) int64 {
	distance := int64(-1)
	for c := byte(0x80); c&0x80 != 0; {
		c, _ = r.ReadByte() // zero at the end, after which the inflating fails
		distance = (distance+1)<<7 | int64(c&0x7f)
	}
	return distance
}

func applyDelta(base []byte, delta *bytes.Buffer) (result []byte, err error) {
	for range 2 { // the sizes before and after
		if _, err := binary.ReadUvarint(delta); err != nil {
			return nil, err
		}
	}
	for delta.Len() > 0 && len(result) <= gitdir.MaxFileSize {
		op := delta.Next(1)[0]
		if op&0x80 == 0 {
			result = append(result, delta.Next(int(op))...)
			continue
		}
		var operands [8]byte // four bytes of offset, then three of size; each is present if its bit is set
		for bit := range 7 {
			if op>>bit&1 != 0 {
				copy(operands[bit:], delta.Next(1))
			}
		}
		start, size := int(binary.LittleEndian.Uint32(operands[:])), int(binary.LittleEndian.Uint32(operands[4:]))
		if size == 0 {
			size = 1 << 16
		}
		if start+size > len(base) {
			return nil, errBadObject
		}
		result = append(result, base[start:start+size]...)
	}
	if len(result) > gitdir.MaxFileSize {
		return nil, errBadObject
	}
	return result, nil
}

// IsInPack reports whether the pack whose index is at a canonical path has an object.
func IsInPack(indexName, id string) bool {
	raw, err := hex.DecodeString(id)
	return err == nil && searchPack(indexName, raw, func(pack, int64) error { return nil }) == nil
}
