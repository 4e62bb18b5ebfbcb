package spawn

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"
)

// Network is a network namespace with nothing but its own loopback. No process stays in it.
type Network struct{ user, net int }

// NewNetwork fails where the host allows no user namespace, or no capability in one.
func NewNetwork() (*Network, error) {
	up, err := unix.NewIfreq("lo")
	if err != nil {
		return nil, err
	}
	up.SetUint16(unix.IFF_UP)

	s := new(script)
	user := s.must("keep the namespace", unix.SYS_OPENAT, atCwd, s.text("/proc/self/ns/user"), unix.O_CLOEXEC)
	net := s.must("keep the namespace", unix.SYS_OPENAT, atCwd, s.text("/proc/self/ns/net"), unix.O_CLOEXEC)
	err = s.runToEnd(unix.CLONE_NEWUSER | unix.CLONE_NEWNET)
	n := &Network{user.descriptor(), net.descriptor()}
	if err != nil {
		n.Close()
		return nil, err
	}
	// The owner of a user namespace has its capabilities from outside too.
	socket, err := n.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, up), unix.Close(socket))
	}
	if err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// Socket makes one in the namespace, by a short-lived process, since one with threads cannot enter it.
func (n *Network) Socket(family, kind, protocol int) (int, error) {
	s := new(script)
	s.must("enter the namespace", unix.SYS_SETNS, uintptr(n.user), unix.CLONE_NEWUSER)
	s.must("enter the namespace", unix.SYS_SETNS, uintptr(n.net), unix.CLONE_NEWNET)
	socket := s.must("make a socket", unix.SYS_SOCKET, uintptr(family), uintptr(kind), uintptr(protocol))
	if err := s.runToEnd(0); err != nil {
		_ = unix.Close(socket.descriptor())
		return -1, err
	}
	return socket.descriptor(), nil
}

// Close lets the namespace end with its last socket.
func (n *Network) Close() {
	_ = unix.Close(n.user)
	_ = unix.Close(n.net)
}

// descriptor returns the one that a step opened, or -1.
func (st *step) descriptor() int {
	if fd := int(st.outcome()); fd > 0 {
		return fd
	}
	return -1
}

// runToEnd runs a script in a process that shares this one's descriptors, and waits for it.
func (s *script) runToEnd(flags uintptr) error {
	// With no exit signal, it is hidden from the reaper.
	pid, err := s.start(flags|unix.CLONE_FILES, s.exit(0))
	if err != nil {
		return err
	}
	info, err := Wait(unix.P_PID, pid, unix.WEXITED|unix.WALL)
	if err == nil && info.Code != childExited {
		err = unix.EINTR
	}
	return cmp.Or(s.failure(), err)
}
