// Package wire carries the messages between a supervisor and a launcher inside one of its sessions: length-prefixed
// JSON, and descriptors, over a Unix stream socket. Other processes of contain send their own messages over a Conn.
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
)

const (
	// MaxMessage is above the longest command line that Linux usually allows.
	MaxMessage = 4 << 20
	// maxDescriptors are three streams and a terminal.
	maxDescriptors = 4
)

// ErrTooLong is the error for a message that is over its size limit.
var ErrTooLong = errors.New("the command line, environment and grant are too long")

func checkSize(size int) error {
	if size > MaxMessage {
		return fmt.Errorf("%w: %d bytes encoded, of %d allowed", ErrTooLong, size, MaxMessage)
	}
	return nil
}

// Conn is one end of a connection. Send is safe for concurrent use.
type Conn struct {
	socket  *net.UnixConn
	sending sync.Mutex // no other lock is taken under it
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

// Send sends a message, with copies of some descriptors.
func (c *Conn) Send(message any, fds ...int) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if err := checkSize(len(body)); err != nil {
		return err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	header := binary.BigEndian.AppendUint32(nil, uint32(len(body)))
	c.sending.Lock()
	defer c.sending.Unlock()
	if _, _, err = c.socket.WriteMsgUnix(header, rights, nil); err == nil {
		_, err = c.socket.Write(body)
	}
	return err
}

// Receive decodes the next message, and returns any descriptors that came with the message.
// A *[]byte is given the body undecoded.
func (c *Conn) Receive(message any) (fds []int, err error) { return c.ReceiveWith(message, checkSize) }

// ReceiveWith is Receive for a caller that must admit the message's size before the body is read.
// The body takes memory only as its bytes arrive.
func (c *Conn) ReceiveWith(message any, admit func(size int) error) (fds []int, err error) {
	var header [4]byte
	control := make([]byte, syscall.CmsgSpace(4*maxDescriptors))
	n, controlSize, _, _, err := c.socket.ReadMsgUnix(header[:1], control)
	if err != nil || n == 0 {
		return nil, errors.Join(io.EOF, err)
	}
	parts, _ := syscall.ParseSocketControlMessage(control[:controlSize])
	for _, part := range parts {
		received, _ := syscall.ParseUnixRights(&part)
		fds = append(fds, received...)
	}
	if _, err = io.ReadFull(c.socket, header[1:]); err == nil {
		err = c.readBody(message, int(binary.BigEndian.Uint32(header[:])), admit)
	}
	if err != nil {
		CloseAll(fds)
		return nil, err
	}
	return fds, nil
}

func (c *Conn) readBody(message any, size int, admit func(size int) error) error {
	if err := admit(size); err != nil {
		return err
	}
	body, err := io.ReadAll(io.LimitReader(c.socket, int64(size)))
	if err != nil {
		return err
	} else if len(body) < size {
		return io.ErrUnexpectedEOF
	}
	if raw, isRaw := message.(*[]byte); isRaw {
		*raw = body
		return nil
	}
	return json.Unmarshal(body, message)
}

// Close closes the socket, which also ends a blocked Send or Receive.
func (c *Conn) Close() { _ = c.socket.Close() }

// CloseAll closes descriptors that were received.
func CloseAll(fds []int) {
	for _, fd := range fds {
		_ = syscall.Close(fd)
	}
}
