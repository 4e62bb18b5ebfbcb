package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/lib/option"
)

const (
	// Version must be equal at both ends, since a nested contain may be another release. A supervisor also refuses a
	// request with a field that it does not know, so a new field needs no new version.
	Version = 3
	// RoleVariable tells a re-executed program what it has been started for. GuardianRole is the core's only role.
	RoleVariable = "CONTAIN_INTERNAL_ROLE"
	GuardianRole = "guardian"

	// smallMessage is above an ordinary request, and every other message from a launcher.
	smallMessage = 32 << 10
	// sharedBytes bounds the total size of the requests that are larger than smallMessage.
	sharedBytes = 2 * MaxMessage
	// maxValues is above the most arguments that Linux usually allows. An empty value takes far more memory decoded
	// than encoded, so size alone is no bound.
	maxValues = 1 << 18
)

var (
	// ErrOtherRelease is the error for a message that this release cannot obey in full.
	ErrOtherRelease = errors.New(
		"the contain that runs this session is another release; use the same one inside and outside")
	errNoRoom = errors.New(
		"other child sessions have taken the room for large command lines, environments and grants; run fewer at once")
)

// Message has one of its fields set, apart from Version and Topic.
type Message struct {
	// From the launcher.
	Version   int          `json:",omitempty"` // goes with the first message
	Request   *job.Request `json:",omitempty"`
	Streams   bool         `json:",omitempty"` // attached: 0, 1, 2 and perhaps a terminal
	Terminate bool         `json:",omitempty"`
	Result    *job.Result  `json:",omitempty"`
	// Query comes in the place of a Request. Only the room that answers the Topic knows the form of a Query and of its
	// Reply. If no room answers the Topic, the supervisor sends an empty message.
	Query json.RawMessage `json:",omitempty"`
	Topic string          `json:",omitempty"`

	// From the supervisor.
	Granted *Granted        `json:",omitempty"`
	Ready   bool            `json:",omitempty"` // the streams have been noted
	Warning *option.Message `json:",omitempty"`
	Record  *esauth.Record  `json:",omitempty"`
	Failure *job.Failure    `json:",omitempty"`
	Reply   json.RawMessage `json:",omitempty"`
}

// Granted is a child session that is ready. The session's Landlock ruleset is attached to the message.
type Granted struct {
	Program job.Text
	Env     job.Texts
	// Preview has only its plan, unless this is a dry run.
	job.Preview
	// Join are the arguments of the prctl that enters the session.
	Join [3]uintptr
	// Processors, if any, are the CPUs that the command is to be tied to.
	Processors []int `json:",omitempty"`
}

// Budget bounds the memory that untrusted launchers can make their supervisor use.
// The zero value is unspent, and it is safe for concurrent use.
type Budget struct{ spent atomic.Int64 }

// ReceiveRequest returns a launcher's first message, which is charged to the budget until release is called.
// The caller must call release even after an error. A request's rooms are decoded into blank.
func (b *Budget) ReceiveRequest(c *Conn, blank job.Rooms) (m Message, release func(), err error) {
	var charge int64
	release = func() { b.spent.Add(-charge) }
	var body []byte
	fds, err := c.ReceiveWith(&body, func(size int) error {
		if err := checkSize(size); err != nil || size <= smallMessage {
			return err
		}
		if b.spent.Add(int64(size)) > sharedBytes {
			b.spent.Add(-int64(size))
			_, _ = io.CopyN(io.Discard, c.socket, int64(size)) // or the sender blocks, and never reads the error
			return errNoRoom
		}
		charge = int64(size)
		return nil
	})
	CloseAll(fds)
	if err != nil {
		return m, release, err
	}
	// Text in a request is in base64, so each comma separates two values.
	if bytes.Count(body, []byte(",")) > maxValues {
		return m, release, fmt.Errorf("%w: more than %d arguments, variables and specs", ErrTooLong, maxValues)
	}
	m, err = ParseRequest(body, blank)
	return m, release, err
}

// ParseRequest decodes a launcher's first message. A request's rooms are decoded into blank.
func ParseRequest(body []byte, blank job.Rooms) (m Message, err error) {
	m.Request = &job.Request{Rooms: blank}
	if err := DecodeStrictly(body, &m); err != nil {
		return m, err
	}
	if m.Version != Version || m.Request == nil {
		return m, ErrOtherRelease
	}
	m.Request.Rooms = blank // a null in the message must not take the rooms away
	return m, nil
}

// DecodeStrictly refuses a field that this release does not know, which may be a newer launcher's restriction.
func DecodeStrictly(body []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("%w; %w", err, ErrOtherRelease)
	}
	if _, err := decoder.Token(); err != io.EOF {
		return ErrOtherRelease
	}
	return nil
}

// AdmitSmall is the size limit of the messages that follow an untrusted request.
func AdmitSmall(size int) error {
	if size > smallMessage {
		return ErrTooLong
	}
	return nil
}
