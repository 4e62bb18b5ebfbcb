package filter

import (
	"bytes"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Memory is the address space of a thread. Its other threads can change it at
// any time, so whatever is checked must be a copy.
type Memory int

const (
	// minPageSize keeps reads from straddling into a page that is not mapped.
	minPageSize = 4096
	firstRead   = 256 // enough for nearly every path
)

func (m Memory) transfer(call uintptr, address uint64, buf []byte) error {
	if len(buf) == 0 {
		return nil
	}
	local := unix.Iovec{Base: &buf[0], Len: uint64(len(buf))}
	remote := unix.RemoteIovec{Base: uintptr(address), Len: len(buf)}
	n, _, errno := unix.Syscall6(call, uintptr(m),
		uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	switch {
	case errno != 0:
		return errno
	case int(n) != len(buf):
		return unix.EFAULT
	}
	return nil
}

func (m Memory) Read(address uint64, buf []byte) error {
	return m.transfer(unix.SYS_PROCESS_VM_READV, address, buf)
}

func (m Memory) Write(address uint64, buf []byte) error {
	return m.transfer(unix.SYS_PROCESS_VM_WRITEV, address, buf)
}

// String copies a NUL-terminated string of fewer than limit bytes.
func (m Memory) String(address uint64, limit int) (string, error) {
	var short [firstRead]byte
	text := short[:0]
	for size := firstRead; len(text) < limit; size = minPageSize {
		at := address + uint64(len(text))
		size = min(size, minPageSize-int(at%minPageSize), limit-len(text))
		text = append(text, make([]byte, size)...)
		chunk := text[len(text)-size:]
		if err := m.Read(at, chunk); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(chunk, 0); end >= 0 {
			return string(text[:len(text)-size+end]), nil
		}
	}
	return "", unix.ENAMETOOLONG
}

// Bytes views a structure as the bytes that the kernel would copy.
func Bytes[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// The kernel's own bounds on the arguments of an exec.
const (
	maxArgument  = 128 << 10
	maxArguments = 6 << 20
)

// Strings copies a NULL-terminated array of strings, such as argv.
func (m Memory) Strings(address uint64) ([]string, error) {
	pointers, texts := pageCache{memory: m}, pageCache{memory: m}
	all := []string{}
	for total := 0; address != 0; address += 8 {
		var pointer uint64
		for i := range uint64(8) {
			b, err := pointers.from(address + i)
			if err != nil {
				return nil, err
			}
			pointer |= uint64(b[0]) << (8 * i)
		}
		if pointer == 0 {
			break
		}
		var text []byte
		for ended := false; !ended; {
			page, err := texts.from(pointer + uint64(len(text)))
			if err != nil {
				return nil, err
			}
			page, _, ended = bytes.Cut(page, []byte{0})
			text = append(text, page...)
			if len(text) >= maxArgument {
				return nil, unix.E2BIG
			}
		}
		total += len(text) + 1 + 8 // the kernel counts the NUL and the pointer too
		if total > maxArguments {
			return nil, unix.E2BIG
		}
		all = append(all, string(text))
	}
	return all, nil
}

// pageCache keeps the page last read, since arguments tend to be neighbours.
type pageCache struct {
	memory Memory
	start  uint64
	loaded bool
	page   [minPageSize]byte
}

// from returns the bytes from an address to the end of its page.
func (p *pageCache) from(address uint64) ([]byte, error) {
	if start := address &^ (minPageSize - 1); !p.loaded || start != p.start {
		if err := p.memory.Read(start, p.page[:]); err != nil {
			return nil, err
		}
		p.start, p.loaded = start, true
	}
	return p.page[address-p.start:], nil
}
