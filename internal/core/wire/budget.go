package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/contain/contain/internal/core/job"
)

const (
	// smallMessage is above an ordinary request, and every other message from a launcher.
	smallMessage = 32 << 10
	// sharedBytes is the room for the requests that are larger.
	sharedBytes = 2 * MaxMessage
	// maxValues is above the most arguments that Linux usually allows. An empty value
	// takes far more memory decoded than encoded, so size alone is no bound.
	maxValues = 1 << 18
)

// ErrOtherRelease is a message that this release cannot obey in full.
var ErrOtherRelease = errors.New("the contain that runs this session is another release; use the same one inside and outside")

var errNoRoom = errors.New("other child sessions have taken the room for large command lines, environments and grants; run fewer at once")

// Budget bounds the memory that untrusted launchers can make their supervisor hold.
// The zero value is unspent, and it is safe for concurrent use.
type Budget struct{ spent atomic.Int64 }

// ReceiveRequest returns a launcher's first message, which is charged to the budget
// until release is called. That must be done even after an error. A request's rooms are decoded into blank.
func (b *Budget) ReceiveRequest(c *Conn, blank job.Rooms) (m Message, release func(), err error) {
	var charge int64
	m, fds, err := c.receive(func(r io.Reader, size int) (Message, error) {
		if size > smallMessage && size <= MaxMessage {
			if b.spent.Add(int64(size)) > sharedBytes {
				b.spent.Add(-int64(size))
				_, _ = io.CopyN(io.Discard, r, int64(size)) // drain it, or the sender blocks and never reads our error
				return Message{}, errNoRoom
			}
			charge = int64(size)
		}
		body, err := readBody(r, size)
		if err != nil {
			return Message{}, err
		}
		// Text in a request is in base64, so each comma parts two values.
		if bytes.Count(body, []byte(",")) > maxValues {
			return Message{}, fmt.Errorf("%w: more than %d arguments, variables and specs", ErrTooLong, maxValues)
		}
		return parseRequest(body, blank)
	})
	CloseAll(fds)
	return m, func() { b.spent.Add(-charge) }, err
}

// parseRequest refuses a field that it does not know, which may be a newer launcher's restriction.
func parseRequest(body []byte, blank job.Rooms) (m Message, err error) {
	m.Request = &job.Request{Rooms: blank}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&m); err != nil {
		return m, fmt.Errorf("%w; %w", err, ErrOtherRelease)
	}
	if _, err := decoder.Token(); err != io.EOF || m.Version != Version || m.Request == nil {
		return m, ErrOtherRelease
	}
	m.Request.Rooms = blank // a null in the message must not take the rooms away
	return m, nil
}

// ReceiveTrusted is ReceiveRequest with no budget, for the launcher that started this process.
func (c *Conn) ReceiveTrusted(blank job.Rooms) (Message, error) {
	m, _, err := c.receive(func(r io.Reader, size int) (Message, error) {
		body, err := readBody(r, size)
		if err != nil {
			return Message{}, err
		}
		return parseRequest(body, blank)
	})
	return m, err
}

// ReceiveSmall is Receive for the messages that follow a request.
func (c *Conn) ReceiveSmall() (Message, []int, error) {
	return c.receive(func(r io.Reader, size int) (Message, error) {
		if size > smallMessage {
			return Message{}, ErrTooLong
		}
		return Decode(r, size)
	})
}
