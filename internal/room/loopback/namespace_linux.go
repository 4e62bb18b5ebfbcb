package loopback

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/linux/script"
)

// namespace is a network namespace with nothing but its own loopback. No process stays in it.
type namespace struct{ user, net int }

// newNamespace fails where the host allows no user namespace, or no capability inside it.
func newNamespace() (*namespace, error) {
	up, err := unix.NewIfreq("lo")
	if err != nil {
		return nil, err
	}
	up.SetUint16(unix.IFF_UP)

	s := new(script.Script)
	user := s.Must("keep the namespace", unix.SYS_OPENAT, script.AtCwd, s.Text("/proc/self/ns/user"), unix.O_CLOEXEC)
	net := s.Must("keep the namespace", unix.SYS_OPENAT, script.AtCwd, s.Text("/proc/self/ns/net"), unix.O_CLOEXEC)
	err = s.RunToEnd(unix.CLONE_NEWUSER | unix.CLONE_NEWNET)
	n := &namespace{user.Descriptor(), net.Descriptor()}
	if err != nil {
		n.close()
		return nil, err
	}
	// The owner of a user namespace has its capabilities from outside too.
	socket, err := n.socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, up), unix.Close(socket))
	}
	if err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

// socket makes a socket in the namespace. A short-lived process makes it, since a process with threads cannot
// enter a user namespace.
func (n *namespace) socket(family, kind, protocol int) (int, error) {
	s := new(script.Script)
	s.Must("enter the namespace", unix.SYS_SETNS, uintptr(n.user), unix.CLONE_NEWUSER)
	s.Must("enter the namespace", unix.SYS_SETNS, uintptr(n.net), unix.CLONE_NEWNET)
	socket := s.Must("make a socket", unix.SYS_SOCKET, uintptr(family), uintptr(kind), uintptr(protocol))
	if err := s.RunToEnd(0); err != nil {
		_ = unix.Close(socket.Descriptor())
		return -1, err
	}
	return socket.Descriptor(), nil
}

// close lets the namespace end with its last socket.
func (n *namespace) close() {
	_ = unix.Close(n.user)
	_ = unix.Close(n.net)
}
