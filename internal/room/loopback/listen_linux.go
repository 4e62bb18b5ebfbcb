package loopback

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/linux/sockets"
	"github.com/contain/contain/session"
)

// Restrict has a socket receive only by the loopback interface, unless a facet grants the endpoint. Unlike a change of
// address, that leaves a wildcard socket both IPv4 and IPv6, and keeps what getsockname returns. To undo it takes a
// capability that no command keeps.
func (confinement) Restrict(s *session.Session, fd int, on grant.Endpoint) error {
	if _, isGranted := s.Policy.AllowsNet(grant.Listen, on); isGranted || !s.Policy.NarrowsToLoopback(on) {
		return nil
	}
	if index, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX); index == sockets.LoopbackIndex {
		return nil
	}
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, sockets.LoopbackIndex)
}

// CouldListenOn is false if any TCP socket of the machine listens on the port.
func (confinement) CouldListenOn(s *session.Session, port uint16) bool {
	return s.Policy.Loopback && !isListed("/proc/net/tcp", port) && !isListed("/proc/net/tcp6", port)
}

func isListed(table string, port uint16) bool {
	file, err := os.Open(table)
	if err != nil {
		return false
	}
	defer file.Close()
	const listening = "0A"
	lines := bufio.NewScanner(file)
	lines.Scan() // the heading
	for lines.Scan() {
		// The listeners come first, and the rest can be many.
		fields := strings.Fields(lines.Text())
		if len(fields) < 4 || fields[3] != listening {
			break
		}
		if strings.HasSuffix(fields[1], fmt.Sprintf(":%04X", port)) {
			return true
		}
	}
	return false
}
