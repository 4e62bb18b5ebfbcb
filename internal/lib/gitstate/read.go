package gitstate

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/lib/gitdata"
)

// maxSize bounds a file, and what its compressed parts expand to. An index of this size has millions of entries.
const maxSize = 512 << 20

func damaged(file string) error { return fmt.Errorf("%s is damaged, or is in an unknown format", file) }

// isAbsent reports whether an error means that no file has a name. A directory has the name of ref a while ref a/b
// exists, and a file is in the way of a/b while a exists.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.EISDIR)
}

func readFile(canonical string) (string, fs.FileInfo, error) {
	if canonical == "" {
		return "", nil, fs.ErrNotExist
	}
	file, info, err := gitdata.OpenFile(canonical)
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	if info.Size() > maxSize {
		return "", nil, fmt.Errorf("%s is larger than %d MiB", canonical, maxSize>>20)
	}
	var text strings.Builder
	text.Grow(int(info.Size()))
	_, err = io.Copy(&text, io.LimitReader(file, info.Size()))
	return text.String(), info, err
}

// readOptional returns "" for an absent file.
func readOptional(canonical string) (string, error) {
	text, _, err := readFile(canonical)
	if isAbsent(err) {
		return "", nil
	}
	return text, err
}

// cursor reads binary data. After a read beyond the end it has failed, and returns only zero values.
type cursor struct {
	rest   string
	failed bool
}

func (c *cursor) fail() { c.rest, c.failed = "", true }

func (c *cursor) take(n int) string {
	if n < 0 || n > len(c.rest) {
		c.fail()
		return ""
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) number(size int) int { return bigEndian(c.take(size)) }

// counted reads a string that follows its length.
func (c *cursor) counted() string { return c.take(c.varint()) }

// varint reads the encoding that the index and reftables share with the offsets in a pack.
func (c *cursor) varint() int {
	value := -1
	for range 8 {
		b := c.number(1)
		value = (value+1)<<7 | b&0x7f
		if b < 0x80 {
			return value
		}
	}
	c.fail()
	return 0
}

func appendVarint(to []byte, value int) []byte {
	encoded := []byte{byte(value & 0x7f)}
	for value >>= 7; value > 0; value >>= 7 {
		value--
		encoded = append([]byte{0x80 | byte(value)}, encoded...)
	}
	return append(to, encoded...)
}

func bigEndian(data string) (value int) {
	for i := range len(data) {
		value = value<<8 | int(data[i])
	}
	return value
}

func appendNumber(to []byte, value, size int) []byte {
	for shift := 8 * (size - 1); shift >= 0; shift -= 8 {
		to = append(to, byte(value>>shift))
	}
	return to
}

// arena makes many strings with few allocations.
type arena struct {
	chunk strings.Builder
	size  int
}

func (a *arena) keep(data []byte) string {
	if a.chunk.Cap()-a.chunk.Len() < len(data) {
		a.chunk.Reset()
		a.chunk.Grow(len(data) + min(a.size, 1<<20))
	}
	a.size += len(data)
	a.chunk.Write(data)
	return a.chunk.String()[a.chunk.Len()-len(data):]
}
