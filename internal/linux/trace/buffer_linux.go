package trace

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/contain/contain/internal/linux/filter"
	"github.com/contain/contain/internal/linux/trap"
)

const wordSize = 8

// buffer is memory that was mapped in a caller.
// It holds a random token, the pointers of a command line, the path and the arguments.
type buffer struct {
	address, size uint64
	token         uint64
}

func newBuffer(address, size uint64) buffer { return buffer{address, size, rand.Uint64()} }

func (r Respelling) size() uint64 {
	size := 2*wordSize + len(r.Path) + 1
	for _, arg := range r.Argv {
		size += wordSize + len(arg) + 1
	}
	page := os.Getpagesize()
	return uint64((size + page - 1) / page * page)
}

// fill returns the call that uses the buffer. If the buffer cannot be written, the call finds no path and fails.
func (b buffer) fill(tid int, call trap.Syscall, with Respelling) trap.Syscall {
	textsAt := b.address + uint64(len(with.Argv)+2)*wordSize
	words, texts := []uint64{b.token}, append([]byte(with.Path), 0)
	for _, arg := range with.Argv {
		words = append(words, textsAt+uint64(len(texts)))
		texts = append(append(texts, arg...), 0)
	}
	_ = filter.Memory(tid).Write(b.address, append(bytesOf(append(words, 0)), texts...))
	call.Args[with.PathArg] = textsAt
	if with.Argv != nil {
		call.Args[with.ArgvArg] = b.address + wordSize
	}
	return call
}

func bytesOf(words []uint64) []byte {
	raw, _ := binary.Append(nil, binary.NativeEndian, words) // words always encode
	return raw
}

// spares are the buffers of recent execs. After a vfork such a buffer stays in the parent, where
// nothing can unmap it. So the parent's next child uses it again, and knows it by its token.
type spares []buffer

const maxSpares = 64

func (s *spares) add(b buffer) {
	*s = append((*s)[max(0, len(*s)+1-maxSpares):], b)
}

func (s *spares) take(tid int, size uint64) (b buffer, found bool) {
	for i, b := range slices.Backward(*s) {
		var token uint64
		if b.size >= size && filter.Memory(tid).Read(b.address, filter.Bytes(&token)) == nil && token == b.token {
			*s = slices.Delete(*s, i, i+1)
			return b, true
		}
	}
	return b, false
}
