package libes

import (
	"strings"
	"time"
	"unsafe"

	"github.com/contain/contain/internal/core/resolve"
)

// OldestVersion is the first message version with every field that is read
// here unconditionally. Later versions only add fields.
const OldestVersion = 4

// Message is an es_message_t. It and its Payload are the library's memory, and
// valid only in the handler or while retained. All that they return is a copy.
type Message struct{ at unsafe.Pointer }

// MessageAt wraps the pointer that a handler was given.
func MessageAt(at unsafe.Pointer) Message { return Message{at} }

func field[T any](base unsafe.Pointer, offset int) T { return *(*T)(unsafe.Add(base, offset)) }

// Version says which fields the message has.
func (m Message) Version() uint32 { return field[uint32](m.at, 0) }

// Deadline is in the ticks of Library.AbsoluteTime.
func (m Message) Deadline() uint64 { return field[uint64](m.at, 32) }

// Actor is the process that caused the event.
func (m Message) Actor() *Process { return Payload(m).Process(40) }

// IsAuth reports whether the message waits for an answer.
func (m Message) IsAuth() bool { return field[uint32](m.at, 56) == 0 }

func (m Message) Type() EventType { return field[EventType](m.at, 96) }

// Event is the part that depends on Type.
func (m Message) Event() Payload { return Payload{unsafe.Add(m.at, 104)} }

// Sequence goes up by one with each message that was meant for the client.
func (m Message) Sequence() uint64 { return field[uint64](m.at, 216) }

// Payload is the event of a message. Its methods take offsets in bytes.
type Payload struct{ at unsafe.Pointer }

// Uint32 reads an integer or an enum.
func (p Payload) Uint32(offset int) uint32 { return field[uint32](p.at, offset) }

func (p Payload) Text(offset int) string { return field[StringToken](p.at, offset).String() }

func (t StringToken) String() string { return strings.Clone(unsafe.String(t.Data, t.Length)) }

// File is an es_file_t.
type File struct {
	Path      string
	Truncated bool
	Stat      resolve.Stat
}

// File follows a pointer to a file, which may be nil.
func (p Payload) File(offset int) *File {
	file := field[unsafe.Pointer](p.at, offset)
	if file == nil {
		return nil
	}
	isTruncated := field[uint8](file, 16) != 0
	return &File{Path: Payload{file}.Text(0), Truncated: isTruncated, Stat: statAt(unsafe.Add(file, 24))}
}

// statAt reads Darwin's struct stat, whatever the host's is.
func statAt(st unsafe.Pointer) resolve.Stat {
	nanoseconds := func(offset int) int64 {
		return field[int64](st, offset)*int64(time.Second) + field[int64](st, offset+8)
	}
	device := field[uint32](st, 24)
	return resolve.Stat{
		ID:       resolve.ID{Dev: uint64(field[int32](st, 0)), Ino: field[uint64](st, 8)},
		Mode:     uint32(field[uint16](st, 4)),
		Links:    uint64(field[uint16](st, 6)),
		Size:     field[int64](st, 96),
		Modified: nanoseconds(48),
		Changed:  nanoseconds(64),
		Major:    device >> 24,
		Minor:    Minor(device),
	}
}

// Minor returns the minor number of a Darwin dev_t.
func Minor(device uint32) uint32 { return device & 0xffffff }

// Token is the part of an audit token that tells one image of one process from
// every other. An exec keeps PID and changes Version.
type Token struct {
	PID     int
	Version uint32
}

func tokenAt(process unsafe.Pointer, offset int) Token {
	return Token{PID: int(field[int32](process, offset+20)), Version: field[uint32](process, offset+28)}
}

// Process is an es_process_t.
type Process struct {
	Token, Parent Token
	Executable    *File
	Started       int64 // microseconds since the epoch
}

// Process follows a pointer to a process, which may be nil.
func (p Payload) Process(offset int) *Process {
	process := field[unsafe.Pointer](p.at, offset)
	if process == nil {
		return nil
	}
	return &Process{
		Token:      tokenAt(process, 0),
		Parent:     tokenAt(process, 176),
		Executable: Payload{process}.File(112),
		Started:    field[int64](process, 128)*1e6 + int64(field[int32](process, 136)),
	}
}
