// Package usersocket has Unix sockets between one user's processes. Each end accepts only a process of the same user
// and, on Linux, only one that is in no session.
package usersocket

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"
)

// patience bounds a connection to a listener that is stopped, and has its queue full.
const patience = time.Second

var errStranger = errors.New("the other end is another user's, or is contained")

// Group is a set of sockets, each with an id. One group never lists the ids of another.
type Group struct {
	// StateDir tells this user's sockets apart from those of another home directory.
	StateDir string
	// Name is empty for the group of the live sessions. It may have any length.
	Name string
}

// Listen calls serve, in a goroutine of its own, for each of the user's connections until the listener is closed.
// The function serve must close the connection.
func (g Group) Listen(id string, serve func(net.Conn)) (io.Closer, error) {
	if err := g.prepare(id); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: g.prefix() + id})
	if err != nil {
		return nil, err
	}
	go accept(listener, serve)
	return listener, nil
}

// accept serves the user's connections until the listener is closed, and hangs up on anyone else's.
func accept(listener *net.UnixListener, serve func(net.Conn)) {
	for {
		switch conn, err := listener.AcceptUnix(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(patience / 10) // out of descriptors
		case checkPeer(conn) == nil:
			go serve(conn)
		default:
			conn.Close()
		}
	}
}

// Dial connects to a socket, unless its listener is another user's or is contained.
func (g Group) Dial(id string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: patience}).DialContext(context.Background(), "unix", g.prefix()+id)
	if err != nil {
		return nil, err
	}
	if err := checkPeer(conn.(*net.UnixConn)); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func checkPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	isUser := false
	if err := raw.Control(func(fd uintptr) { isUser = isUsers(int(fd), os.Geteuid()) }); err != nil || !isUser {
		return errors.Join(errStranger, err)
	}
	return nil
}
