// Package libes is Apple's Endpoint Security library as Go sees it: its calls, its numbers and the layout of its
// messages on 64-bit systems. Loading it is left to package dylib, since that links a Linux program dynamically.
package libes

import (
	"math/bits"
	"time"
	"unsafe"
)

// Client is an es_client_t pointer.
type Client uintptr

// StringToken is an es_string_token_t.
type StringToken struct {
	Length uint64
	Data   *byte
}

// Timebase is the length of a tick, as a fraction of a nanosecond.
type Timebase struct{ Numerator, Denominator uint32 }

// Library holds the C functions. Those that return a uint32 return 0 for success.
type Library struct {
	// Block wraps a handler as the block that a new client takes.
	Block func(handler func(Client, Message)) (uintptr, error)

	NewClient      func(client *Client, block uintptr) uint32
	DeleteClient   func(Client) uint32
	Subscribe      func(client Client, events *EventType, count uint32) uint32
	UnsubscribeAll func(Client) uint32
	UnmuteAllPaths func(Client) uint32
	ClearCache     func(Client) uint32
	RespondAuth    func(client Client, message unsafe.Pointer, result uint32, cache bool) uint32
	RespondFlags   func(client Client, message unsafe.Pointer, flags uint32, cache bool) uint32
	RetainMessage  func(message unsafe.Pointer)
	ReleaseMessage func(message unsafe.Pointer)
	ExecArgCount   func(event unsafe.Pointer) uint32
	ExecArg        func(event unsafe.Pointer, index uint32) StringToken

	// Nil before macOS 13.
	UnmuteAllTargetPaths func(Client) uint32
	// Nil or failing before macOS 27.
	NewDescendantsClient func(client *Client, block uintptr) uint32
	SetDeadlineMissMode  func(client Client, mode uint32) uint32
	GetDeadlineMissMode  func(client Client, mode *uint32) uint32

	// The clock that deadlines are given in.
	AbsoluteTime func() uint64
	Timebase     Timebase
}

// Why a client was refused.
const (
	InvalidArgument = 1
	InternalError   = 2
	NotEntitled     = 3
	NotPermitted    = 4
	NotPrivileged   = 5
	TooManyClients  = 6
)

// FailClosed is the mode in which the system denies what is not answered in time.
const FailClosed = 1

// MessageNotFound is the result of answering a message that no longer waits.
const MessageNotFound = 3

// Respond answers an AUTH message by the call that its event takes. The answer is never cached: one cache serves the
// whole machine, and knows nothing of sessions or arguments.
func (l *Library) Respond(client Client, m Message, allow bool) uint32 {
	const allowed, denied, everyFlag = 0, 1, 0xffffffff
	switch isOpen := m.Type() == AuthOpen; {
	case isOpen && allow:
		return l.RespondFlags(client, m.at, everyFlag, false)
	case isOpen:
		return l.RespondFlags(client, m.at, 0, false)
	case allow:
		return l.RespondAuth(client, m.at, allowed, false)
	}
	return l.RespondAuth(client, m.at, denied, false)
}

// Retain keeps a message valid after the handler returns, until Release.
func (l *Library) Retain(m Message) { l.RetainMessage(m.at) }

func (l *Library) Release(m Message) { l.ReleaseMessage(m.at) }

// Argv copies the arguments of an exec event.
func (l *Library) Argv(m Message) []string {
	argv := make([]string, l.ExecArgCount(m.Event().at))
	for i := range argv {
		argv[i] = l.ExecArg(m.Event().at, uint32(i)).String()
	}
	return argv
}

// Until returns the time left before a deadline: none if it has passed, and an hour at most.
func (l *Library) Until(deadline uint64) time.Duration {
	now := l.AbsoluteTime()
	if deadline <= now {
		return 0
	}
	overflow, scaled := bits.Mul64(deadline-now, uint64(l.Timebase.Numerator))
	if overflow != 0 {
		return time.Hour
	}
	return time.Duration(min(scaled/uint64(l.Timebase.Denominator), uint64(time.Hour)))
}
