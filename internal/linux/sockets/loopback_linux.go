package sockets

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/linux/trap"
	"github.com/contain/contain/session"
)

// Loopback confines the sockets of the sessions that may talk to themselves. Each fd is the supervisor's copy.
type Loopback interface {
	// ConfinesUDP reports whether the session's UDP sockets come from UDPSocket, and are used as AllowsUDP says.
	ConfinesUDP(*session.Session) bool
	UDPSocket(s *session.Session, family, kind, protocol int) (fd int, err error)
	// AllowsUDP judges a bind, a connect or a sendto, given by its system call number.
	AllowsUDP(fd int, number uintptr, to netip.AddrPort) bool
	// Restrict is called before a socket starts to receive on an endpoint that the authorizer has allowed.
	Restrict(s *session.Session, fd int, on grant.Endpoint) error
	// CouldListenOn reports whether the session is free to take a port on loopback.
	CouldListenOn(s *session.Session, port uint16) bool
	// Release frees what was kept for a session that has ended.
	Release(*session.Session)
}

func (c call) confinesUDP() bool {
	return c.net.loopback != nil && c.net.loopback.ConfinesUDP(c.Session)
}

func (c call) isConfined(s socket) bool {
	return c.confinesUDP() && s.isInternet() && s.option(unix.SO_TYPE) == unix.SOCK_DGRAM
}

func (c call) restrictToLoopback(s socket, on grant.Endpoint) error {
	if c.net.loopback == nil {
		return nil
	}
	return c.net.loopback.Restrict(c.Session, s.fd, on)
}

func (c call) couldListenOn(port uint16) bool {
	return c.net.loopback != nil && c.net.loopback.CouldListenOn(c.Session, port)
}

// useConfined handles a bind or a connect of a confined UDP socket.
func (c call) useConfined(s socket, to address, number uintptr) error {
	if c.net.loopback.AllowsUDP(s.fd, number, to.ip) {
		return c.makeUnjudged(s, number, to)
	}
	return c.refuseDatagrams()
}

func (c call) refuseDatagrams() error {
	c.describeDatagrams()
	return c.Authorize(esauth.Connect, func() trap.Reply { return trap.Failure(unix.ENETUNREACH) })
}

// sendTo is trapped only to record a denial. The kernel sends nothing out of a confined socket, whatever the address.
func sendTo(c call) error {
	s, err := c.borrowSocket()
	if err == nil && c.isConfined(s) {
		to, err := c.addressAt(4)
		if err == nil && to.ip.IsValid() && !c.net.loopback.AllowsUDP(s.fd, unix.SYS_SENDTO, to.ip) {
			return c.refuseDatagrams()
		}
	}
	c.MayBlock()
	return c.Reply(trap.PassOn)
}
