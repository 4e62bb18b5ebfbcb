// Package control is the channel between a live session and its user. Whoever gets through can widen the session,
// so each end accepts only a process of the same user that is in no session.
package control

import (
	"context"
	"errors"
	"net"
	"os"
	"time"
)

// patience bounds a connection to a session that is stopped, and has its queue full.
const patience = time.Second

var errStranger = errors.New("the other end is another user's, or is contained")

// Listener is a session's end.
type Listener struct{ socket *net.UnixListener }

// Listen opens a session to its user. Sessions find one another if they share a directory of state.
func Listen(stateDir, id string) (*Listener, error) {
	if err := prepare(stateDir); err != nil {
		return nil, err
	}
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: prefix(stateDir) + id})
	return &Listener{socket}, err
}

// Accept returns the user's next connection, and hangs up on anyone else's. It fails once the listener is closed.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		switch conn, err := l.socket.AcceptUnix(); {
		case errors.Is(err, net.ErrClosed):
			return nil, err
		case err != nil:
			time.Sleep(patience / 10) // out of descriptors
		case checkPeer(conn) == nil:
			return conn, nil
		default:
			conn.Close()
		}
	}
}

// Close takes the session off the list.
func (l *Listener) Close() { _ = l.socket.Close() }

// Dial connects to a session.
func Dial(stateDir, id string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", prefix(stateDir)+id)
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
