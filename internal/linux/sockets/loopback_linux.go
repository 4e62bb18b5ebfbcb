package sockets

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
)

// narrowsToLoopback reports whether the session may have an address only for this machine's use.
func (c call) narrowsToLoopback(e grant.Endpoint) bool {
	_, isGranted := c.Session.Policy.AllowsNet(grant.Listen, e)
	return !isGranted && c.Session.Policy.NarrowsToLoopback(e)
}

// tieToLoopback has a socket take only what arrives by the loopback interface. Unlike a change of address, that leaves
// a wildcard socket both IPv4 and IPv6, and its own name. To undo it takes a capability that no command keeps.
func (s socket) tieToLoopback() error {
	if s.option(unix.SO_BINDTOIFINDEX) == loopbackIndex {
		return nil
	}
	return unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, loopbackIndex)
}

// hostListensOn reports whether any TCP socket of the machine listens on a port.
func hostListensOn(port uint16) bool {
	return isListed("/proc/net/tcp", port) || isListed("/proc/net/tcp6", port)
}

func isListed(table string, port uint16) bool {
	file, err := os.Open(table)
	if err != nil {
		return false
	}
	defer file.Close()
	const listening = "0A"
	lines := bufio.NewScanner(file)
	for lines.Scan(); lines.Scan(); {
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
