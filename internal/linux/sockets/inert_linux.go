package sockets

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/linux/trap"
)

// Some libraries make a UDP socket only to learn whether an address family works.
// If it is refused, curl gives up IPv6 and musl fails the whole lookup. Such libraries get a
// socket that can reach nobody, so a wrong guess at the caller opens nothing.

// MuslProbePort is where musl connects, on loopback, to serve AI_ADDRCONFIG.
const MuslProbePort = 65535

func (c call) needsInertSocket() bool {
	s := c.Session
	return !s.Learning && s.Policy.HasNet() && !s.Policy.OpenNetwork() && (c.mayBeCurlProbe() || c.mayBeMuslProbe())
}

func (c call) mayBeCurlProbe() bool {
	return c.Int(0) == unix.AF_INET6 && c.Int(1) == unix.SOCK_DGRAM && c.Int(2) == 0
}

func (c call) mayBeMuslProbe() bool {
	if c.Int(1) != unix.SOCK_DGRAM|unix.SOCK_CLOEXEC || c.Int(2) != unix.IPPROTO_UDP {
		return false
	}
	maps, err := os.ReadFile("/proc/" + strconv.Itoa(c.Thread()) + "/maps")
	return err == nil && !strings.Contains(string(maps), "/libc.so.6")
}

// giveInertSocket answers with a Unix socket, which no send can give a peer.
func (c call) giveInertSocket() trap.Reply {
	return c.giveSocket(unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0))
}

// connectInert lets musl's probe succeed, and refuses any other use as UDP.
func (c call) connectInert(to address) error {
	if to.ip.Addr().IsLoopback() && to.ip.Port() == MuslProbePort {
		return c.Reply(trap.Done(nil))
	}
	c.describeDatagrams()
	return c.Perform(esauth.Connect, func() trap.Reply { return trap.Failure(unix.EINVAL) })
}
