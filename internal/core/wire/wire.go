// Package wire carries the talk between a launcher and a supervisor in another
// process: length-prefixed JSON, and descriptors, over a Unix stream socket.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/inquiry"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/lib/option"
)

const (
	// Version must be equal at both ends, since a nested contain may be another release. A supervisor also refuses a
	// request with a field that it does not know, so a new field needs no new version.
	Version = 2
	// MaxMessage is above the longest command line that Linux usually allows.
	MaxMessage = 4 << 20
	// maxDescriptors are three streams and a terminal.
	maxDescriptors = 4
)

// Message has one of its fields set, apart from Version and Number.
type Message struct {
	// From the launcher.
	Version   int            `json:",omitempty"` // goes with Request
	Request   *job.Request   `json:",omitempty"`
	Streams   bool           `json:",omitempty"` // attached: 0, 1, 2 and perhaps a terminal
	Signal    syscall.Signal `json:",omitempty"`
	Terminate bool           `json:",omitempty"`
	// Inquiry comes in the place of a Request.
	Inquiry *inquiry.Question `json:",omitempty"`
	// These two are obeyed only from the launcher of an outermost session. Each goes with a Number.
	Change *job.Change `json:",omitempty"`
	IsYes  *bool       `json:",omitempty"`

	// From the supervisor.
	Granted *Granted        `json:",omitempty"`
	Ready   bool            `json:",omitempty"` // the streams have been noted
	PID     int             `json:",omitempty"` // the command has started
	Warning *option.Message `json:",omitempty"`
	Record  *esauth.Record  `json:",omitempty"`
	Failure *job.Failure    `json:",omitempty"`
	Answer  *inquiry.Answer `json:",omitempty"`
	// These go with a Number. Changed, or Refused with the reason, answers a Change. Withdrawn ends a Question.
	Changed   *esauth.Change  `json:",omitempty"`
	Refused   *option.Message `json:",omitempty"`
	Question  *esauth.Record  `json:",omitempty"`
	Withdrawn bool            `json:",omitempty"`

	// Number pairs a message with its reply.
	Number uint64 `json:",omitempty"`

	// From whichever end waited for the command.
	Result *job.Result `json:",omitempty"`
}

// Granted is a child session that is ready. Its Landlock ruleset is attached.
type Granted struct {
	Program job.Text
	Env     job.Texts
	// Preview has only its plan, unless this is a dry run.
	job.Preview
	// Join are the arguments of the prctl that enters the session.
	Join [3]uintptr
	// Processors, if any, are those that the command is to be tied to.
	Processors []int `json:",omitempty"`
}

// Conn is one end. Send is safe for concurrent use.
type Conn struct {
	socket  *net.UnixConn
	sending sync.Mutex
}

// New takes over a connected socket.
func New(fd int) (*Conn, error) {
	file := os.NewFile(uintptr(fd), "supervisor")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(syscall.ENOTSOCK, conn.Close())
	}
	return &Conn{socket: socket}, nil
}

// Pair returns a connection, and its other end as a file for a new process.
func Pair() (*Conn, *os.File, error) {
	// Held so that no other child inherits the pair before it is marked.
	syscall.ForkLock.RLock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(ends[0])
		syscall.CloseOnExec(ends[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	theirs := os.NewFile(uintptr(ends[1]), "parent")
	conn, err := New(ends[0])
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn, theirs, nil
}

// Send sends a message, with copies of some descriptors.
func (c *Conn) Send(m Message, fds ...int) error { return c.SendValue(m, fds...) }

// SendValue is Send for the messages of another conversation.
func (c *Conn) SendValue(m any, fds ...int) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if len(body) > MaxMessage {
		return tooLong(len(body))
	}
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	if _, _, err = c.socket.WriteMsgUnix(binary.BigEndian.AppendUint32(nil, uint32(len(body))), rights, nil); err == nil {
		_, err = c.socket.Write(body)
	}
	return err
}

// ErrTooLong is a message past MaxMessage.
var ErrTooLong = errors.New("the command line, environment and grant are too long")

func tooLong(size int) error {
	return fmt.Errorf("%w: %d bytes encoded, of %d allowed", ErrTooLong, size, MaxMessage)
}

// Receive returns the next message, and any descriptors that came with it.
func (c *Conn) Receive() (Message, []int, error) { return c.receive(Decode) }

// ReceiveValue is Receive for the messages of another conversation.
func (c *Conn) ReceiveValue(m any) (fds []int, err error) {
	_, fds, err = c.receive(func(r io.Reader, size int) (Message, error) { return Message{}, decodeInto(m, r, size) })
	return fds, err
}

func (c *Conn) receive(decode func(r io.Reader, size int) (Message, error)) (m Message, fds []int, err error) {
	var header [4]byte
	control := make([]byte, syscall.CmsgSpace(4*maxDescriptors))
	n, controlSize, _, _, err := c.socket.ReadMsgUnix(header[:1], control)
	if err != nil || n == 0 {
		return m, nil, errors.Join(io.EOF, err)
	}
	parts, _ := syscall.ParseSocketControlMessage(control[:controlSize])
	for _, part := range parts {
		received, _ := syscall.ParseUnixRights(&part)
		fds = append(fds, received...)
	}
	if _, err = io.ReadFull(c.socket, header[1:]); err == nil {
		m, err = decode(c.socket, int(binary.BigEndian.Uint32(header[:])))
	}
	if err != nil {
		CloseAll(fds)
		return Message{}, nil, err
	}
	return m, fds, nil
}

// Decode reads a message of the given size, taking memory only as it arrives.
func Decode(r io.Reader, size int) (m Message, err error) {
	err = decodeInto(&m, r, size)
	return m, err
}

func decodeInto(m any, r io.Reader, size int) error {
	body, err := readBody(r, size)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, m)
}

func readBody(r io.Reader, size int) ([]byte, error) {
	if size > MaxMessage {
		return nil, tooLong(size)
	}
	body, err := io.ReadAll(io.LimitReader(r, int64(size)))
	if err == nil && len(body) < size {
		err = io.ErrUnexpectedEOF
	}
	return body, err
}

// Close closes the socket, which also ends a blocked Send or Receive.
func (c *Conn) Close() { _ = c.socket.Close() }

// CloseAll closes descriptors that were received.
func CloseAll(fds []int) {
	for _, fd := range fds {
		_ = syscall.Close(fd)
	}
}
