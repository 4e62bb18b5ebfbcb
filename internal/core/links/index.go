package links

import (
	"encoding/binary"
	"path"
	"slices"

	"github.com/contain/contain/internal/core/resolve"
)

// index has the paths of millions of files. Each is an entry in a block of bytes: its
// directory's entry, the entry of the file's previous name, and its own last part.
// That part is left out if it is the same as the previous name's, as after cp -al.
type index struct {
	blocks [][]byte
	files  map[uint64]indexed // by keyOf
}

type indexed struct {
	last  entry
	stamp stamp
}

// entry is a block's number and an offset in it. Zero is none.
type entry uint32

const (
	blockBits  = 16
	headerSize = 10
	// maxBlocks makes 512 MB. Past that, each file that is left out takes a search of its own.
	maxBlocks = 8192
)

// stamp changes when a file gains or loses a name, though not when a directory above it moves.
type stamp uint32

func stampOf(file *resolve.Stat) stamp {
	return stamp((uint64(file.Changed)+file.Links)*spreader>>32) | 1
}

// spreader mixes a number into all the bits of a product.
const spreader = 0x9e3779b97f4a7c15

// keyOf is half the size of an ID. Two files that share a key only cost a search.
func keyOf(file resolve.ID) uint64 { return file.Ino + file.Dev*spreader }

func (x *index) isFull() bool { return len(x.blocks) >= maxBlocks }

func (x *index) addEntry(dir, previous entry, name string) entry {
	last := len(x.blocks) - 1
	if last < 0 || len(x.blocks[last])+headerSize+len(name) > 1<<blockBits {
		x.blocks, last = append(x.blocks, make([]byte, 1, 1<<blockBits)), last+1
	}
	block := x.blocks[last]
	added := entry(last<<blockBits | len(block))
	block = binary.LittleEndian.AppendUint32(block, uint32(dir))
	block = binary.LittleEndian.AppendUint32(block, uint32(previous))
	block = binary.LittleEndian.AppendUint16(block, uint16(len(name)))
	x.blocks[last] = append(block, name...)
	return added
}

func (x *index) read(e entry) (dir, previous entry, name []byte) {
	data := x.blocks[e>>blockBits][uint16(e):]
	size := int(binary.LittleEndian.Uint16(data[8:]))
	dir, previous = entry(binary.LittleEndian.Uint32(data)), entry(binary.LittleEndian.Uint32(data[4:]))
	return dir, previous, data[headerSize:][:size]
}

func (x *index) addFile(dir entry, name string, file *resolve.Stat) {
	previous := x.files[keyOf(file.ID)].last
	if previous != 0 {
		if _, _, previousName := x.read(previous); string(previousName) == name {
			name = ""
		}
	}
	x.files[keyOf(file.ID)] = indexed{x.addEntry(dir, previous, name), stampOf(file)}
}

func (x *index) names(file resolve.ID) (names []string) {
	for e := x.files[keyOf(file)].last; e != 0; {
		dir, previous, name := x.read(e)
		if len(name) == 0 {
			_, _, name = x.read(previous)
		}
		parts := []string{string(name)}
		for dir != 0 {
			dir, _, name = x.read(dir)
			parts = append(parts, string(name))
		}
		slices.Reverse(parts)
		names, e = append(names, path.Join(parts...)), previous
	}
	return names
}
