package disk

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"sync"

	"golang.org/x/sys/unix"
)

// File is a descriptor of a regular file. It bypasses package os, whose poller costs more than reading a small file.
type File int

func (f File) Close() { _ = unix.Close(int(f)) }

// lending is held while a file has a temporary mode, so that Open under another of its hard links does not take that
// mode for the real one. It is the last lock in the order: no other is taken while it is held.
var lending sync.Mutex

// Open opens a regular file for reading.
func Open(canonical string) (File, State, error) { return open(canonical, unix.O_RDONLY, 0o400) }

// OpenToWrite opens a regular file that exists, and leaves its contents alone.
func OpenToWrite(canonical string) (File, State, error) { return open(canonical, unix.O_RDWR, 0o600) }

// open changes the file's mode for a moment, if the mode denies the owner the right that is needed.
func open(canonical string, access int, right uint32) (File, State, error) {
	flags := access | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY
	fd, err := openFile(canonical, flags)
	if errors.Is(err, unix.EACCES) {
		lending.Lock()
		defer lending.Unlock()
		_ = At(canonical, func(p Place) error {
			if s, _ := p.Look(); s.IsFile() && p.Chmod(s.Mode|right) == nil {
				fd, err = openFile(canonical, flags)
				_ = p.Chmod(s.Mode)
			}
			return nil
		})
	}
	if err != nil {
		return -1, State{}, &fs.PathError{Op: "open", Path: canonical, Err: err}
	}
	s := File(fd).State()
	if !s.IsFile() {
		File(fd).Close()
		return -1, s, &fs.PathError{Op: "open", Path: canonical, Err: unix.EINVAL}
	}
	return File(fd), s, nil
}

// State describes the open file.
func (f File) State() State {
	var st unix.Stat_t
	if unix.Fstat(int(f), &st) != nil {
		return State{IsUnknown: true}
	}
	s := stateOf(&st)
	s.Generation = generation(int(f), "", &st)
	s.Attributes = attributes(
		func(into []byte) (int, error) { return unix.Flistxattr(int(f), into) },
		func(key string, into []byte) (int, error) { return unix.Fgetxattr(int(f), key, into) })
	return s
}

// Sum identifies contents, in hexadecimal. It is the SHA-256 of each block of 64 KiB that is not all zeros, after its
// offset, and then of the size. So a hole costs nothing to read.
type Sum string

// IsValid reports whether the sum is safe as a file's name.
func (s Sum) IsValid() bool {
	_, err := hex.DecodeString(string(s))
	return err == nil && len(s) == 2*sha256.Size
}

const blockSize = 64 << 10

var (
	blocks    = sync.Pool{New: func() any { return new([blockSize]byte) }}
	zeroBlock [blockSize]byte
)

// Sum reads a file that has the state s.
func (f File) Sum(s *State) (Sum, error) { return f.SumContext(context.Background(), s) }

// SumContext is Sum, and gives up once ctx is done.
func (f File) SumContext(ctx context.Context, s *State) (Sum, error) {
	return f.read(ctx, s, func(int64, []byte) error { return nil })
}

// CopyTo fills an empty file, which is open for reading too, and returns the sum of the copy. It makes a reflink if it
// can, and leaves holes as holes.
func (f File) CopyTo(ctx context.Context, to File, s *State) (Sum, error) {
	if s.Used > blockSize && clone(to, f) == nil {
		if err := unix.Ftruncate(int(to), s.Size); err != nil {
			return "", err
		}
		return to.SumContext(ctx, s)
	}
	end := int64(0)
	sum, err := f.read(ctx, s, func(at int64, data []byte) error {
		for end = at; len(data) > 0; {
			n, err := unix.Pwrite(int(to), data, end)
			if err != nil {
				return err
			}
			data, end = data[n:], end+int64(n)
		}
		return nil
	})
	if err == nil && end != s.Size {
		err = unix.Ftruncate(int(to), s.Size)
	}
	return sum, err
}

// read passes on each block that is not all zeros. What a file has lost since it had the state s counts as zeros.
func (f File) read(ctx context.Context, s *State, use func(at int64, data []byte) error) (Sum, error) {
	block := blocks.Get().(*[blockSize]byte)
	defer blocks.Put(block)
	hash := sha256.New()
	var number [8]byte
	for at := int64(0); at < s.Size; at += blockSize {
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		} else if s.Used < s.Size {
			next, err := unix.Seek(int(f), at, unix.SEEK_DATA)
			if errors.Is(err, unix.ENXIO) || next >= s.Size {
				break
			} else if err == nil {
				at = max(at, next-next%blockSize)
			}
		}
		data := block[:min(blockSize, s.Size-at)]
		if err := f.fill(data, at); err != nil {
			return "", err
		} else if bytes.Equal(data, zeroBlock[:len(data)]) {
			continue
		}
		hash.Write(binary.BigEndian.AppendUint64(number[:0], uint64(at)))
		hash.Write(data)
		if err := use(at, data); err != nil {
			return "", err
		}
	}
	hash.Write(binary.BigEndian.AppendUint64(number[:0], uint64(s.Size)))
	return Sum(hex.EncodeToString(hash.Sum(block[:0]))), nil
}

func (f File) fill(data []byte, at int64) error {
	for len(data) > 0 {
		n, err := unix.Pread(int(f), data, at)
		if err != nil || n == 0 {
			clear(data)
			return err
		}
		data, at = data[n:], at+int64(n)
	}
	return nil
}

// SumOf reads the file at a path. It returns "" if there is none, or if it cannot be read.
func SumOf(canonical string) Sum {
	f, s, err := Open(canonical)
	if err != nil {
		return ""
	}
	defer f.Close()
	sum, _ := f.Sum(&s)
	return sum
}

// HaveSameContents compares two regular files, and stops at the first difference.
func HaveSameContents(a, b string) bool {
	var files [2]File
	var sizes [2]int64
	for i, name := range []string{a, b} {
		f, s, err := Open(name)
		if err != nil {
			return false
		}
		defer f.Close()
		files[i], sizes[i] = f, s.Size
	}
	x, y := make([]byte, blockSize), make([]byte, blockSize)
	for at := int64(0); at < sizes[0] && sizes[0] == sizes[1]; at += blockSize {
		if files[0].fill(x, at) != nil || files[1].fill(y, at) != nil || !bytes.Equal(x, y) {
			return false
		}
	}
	return sizes[0] == sizes[1]
}

// ReadHead returns at most the first limit bytes of a regular file.
func ReadHead(canonical string, limit int64) ([]byte, error) {
	f, s, err := Open(canonical)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, min(s.Size, limit))
	return data, f.fill(data, 0)
}

// Writing says whether any process has a file open for writing, or mapped so.
type Writing int

const (
	WritingUnknown Writing = iota
	NotWriting
	IsWriting
)

// Process is one that has a file open for writing.
type Process struct {
	PID  int
	Name string
}
