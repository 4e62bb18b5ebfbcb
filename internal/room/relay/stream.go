package relay

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
)

// splice copies both ways until both have ended. It calls sent once the client has no more to send.
func splice(client, host net.Conn, sent func()) {
	var receiving sync.WaitGroup
	receiving.Go(func() { copyAndClose(client, host) })
	copyAndClose(host, client)
	sent()
	receiving.Wait()
	_, _ = client.Close(), host.Close()
}

// copyAndClose copies one direction of a tunnel. It passes the stream's end on as an end, and a failure as a reset.
func copyAndClose(to, from net.Conn) {
	err := copyStream(to, from)
	if tcp, ok := to.(*net.TCPConn); err != nil && ok {
		_ = tcp.SetLinger(0)
	}
	if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
		_ = to.Close()
	}
}

const (
	smallBuffer = 1 << 10
	largeBuffer = 32 << 10
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBuffer]byte) }}

// copyStream is io.Copy, but has a large buffer only while data keeps coming, since most connections are idle.
func copyStream(to io.Writer, from io.Reader) error {
	small := make([]byte, smallBuffer)
	for buffer := small; ; {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if len(buffer) == largeBuffer && (n < smallBuffer || err != nil) {
			largeBuffers.Put((*[largeBuffer]byte)(buffer))
			buffer = small
		} else if n == len(buffer) && n == smallBuffer {
			buffer = largeBuffers.Get().(*[largeBuffer]byte)[:]
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// withBuffered returns a connection that first yields the bytes that a buffered reader has read ahead from conn.
func withBuffered(conn net.Conn, buffered *bufio.Reader) net.Conn {
	early, _ := buffered.Peek(buffered.Buffered())
	if len(early) == 0 {
		return conn
	}
	return resumed{conn, io.MultiReader(bytes.NewReader(early), conn)}
}

type resumed struct {
	net.Conn
	reader io.Reader
}

func (r resumed) Read(p []byte) (int, error) { return r.reader.Read(p) }

func (r resumed) CloseWrite() error { return r.Conn.(interface{ CloseWrite() error }).CloseWrite() }

// routed is a session's connection, with the order that it came with.
type routed struct {
	net.Conn
	order *order
}

// connections is a listener for connections that have been made already.
type connections chan net.Conn

func (c connections) Accept() (net.Conn, error) { return <-c, nil }
func (connections) Close() error                { return nil }
func (connections) Addr() net.Addr              { return new(net.TCPAddr) }

// buffers gives one reply its buffer, which is small unless the reply may be large.
type buffers struct{ isSmall bool }

func (b *buffers) fit(reply *http.Response) error {
	isEventStream := strings.HasPrefix(reply.Header.Get("Content-Type"), "text/event-stream")
	b.isSmall = isEventStream || reply.ContentLength >= 0 && reply.ContentLength <= smallBuffer
	return nil
}

func (b *buffers) Get() []byte {
	if b.isSmall {
		return make([]byte, smallBuffer)
	}
	return largeBuffers.Get().(*[largeBuffer]byte)[:]
}

func (b *buffers) Put(buffer []byte) {
	if !b.isSmall {
		largeBuffers.Put((*[largeBuffer]byte)(buffer))
	}
}
