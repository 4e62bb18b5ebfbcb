package network

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// noInterface is an index that no machine has, so nothing that is steered there leaves.
const noInterface = 1 << 30

// steeringOptions are set on descriptor 0. All name the loopback interface, or none.
func steeringOptions() map[string][]any {
	const (
		group4 = ",0x030201e800000002" // a sockaddr of 232.1.2.3
		group6 = ",0xa,0x35ff,1"       // of ff35::100:0:0:0
		peer4  = ",0x0100007f00000002"
		peer6  = ",0xa,0,0x0100000000000000"
	)
	pad4, pad6 := strings.Repeat(",0", 15), strings.Repeat(",0", 13)
	return map[string][]any{
		"interface name":  SetOption(0, unix.SOL_SOCKET, unix.SO_BINDTODEVICE, "str:lo", 2),
		"interface index": SetOption(0, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, "words:1", 4),
		"IPv4 options":    SetOption(0, unix.IPPROTO_IP, unix.IP_OPTIONS, "words:0x01010101", 4),
		"free IPv4 bind":  SetOption(0, unix.IPPROTO_IP, unix.IP_FREEBIND, "words:1", 4),
		"free IPv6 bind":  SetOption(0, unix.IPPROTO_IPV6, unix.IPV6_FREEBIND, "words:1", 4),
		"IPv4 group":      SetOption(0, unix.IPPROTO_IP, unix.MCAST_JOIN_GROUP, "words:1"+group4, 136),
		"IPv6 group":      SetOption(0, unix.IPPROTO_IPV6, unix.MCAST_JOIN_GROUP, "words:1"+group6, 136),
		"IPv4 source group": SetOption(0, unix.IPPROTO_IP, unix.MCAST_JOIN_SOURCE_GROUP,
			"words:1"+group4+pad4+peer4, 264),
		"IPv6 source group": SetOption(0, unix.IPPROTO_IPV6, unix.MCAST_JOIN_SOURCE_GROUP,
			"words:1"+group6+pad6+peer6, 264),
		"source membership": SetOption(0, unix.IPPROTO_IP, unix.IP_ADD_SOURCE_MEMBERSHIP,
			"words:0x0100007f030201e8,0x0100007f", 12),
		"junk in upper bits": SetOption(0, 1<<32|unix.SOL_SOCKET, 1<<32|unix.SO_BINDTOIFINDEX, "words:1", 4),
	}
}

// withSocket hands a TCP socket over as standard input. steered reports whether its options have changed since.
func withSocket(f *Fixture, r Runner) (_ Runner, steered func() bool) {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(f.T, err)
	socket := os.NewFile(uintptr(fd), "socket")
	f.T.Cleanup(func() { socket.Close() })
	before := steeringOf(fd)
	return r.With(func(cmd *exec.Cmd) { cmd.Stdin = socket }), func() bool { return steeringOf(fd) != before }
}

func steeringOf(fd int) (state string) {
	// A filter can be read only for a group that has been joined.
	group4 := [20]uint64{1, 0x030201e800000002}
	group6 := [20]uint64{1, 0xa, 0x35ff, 1}
	for _, option := range []struct {
		level, name uintptr
		value       [20]uint64
	}{
		{level: unix.SOL_SOCKET, name: unix.SO_BINDTOIFINDEX},
		{level: unix.IPPROTO_IP, name: unix.IP_OPTIONS},
		{level: unix.IPPROTO_IP, name: unix.IP_FREEBIND},
		{level: unix.IPPROTO_IPV6, name: unix.IPV6_RTHDR},
		{unix.IPPROTO_IP, unix.MCAST_MSFILTER, group4},
		{unix.IPPROTO_IPV6, unix.MCAST_MSFILTER, group6},
	} {
		size := uint32(unsafe.Sizeof(option.value))
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), option.level, option.name,
			uintptr(unsafe.Pointer(&option.value)), uintptr(unsafe.Pointer(&size)), 0)
		state += fmt.Sprintln(errno, size, option.value)
	}
	return state
}

func TestNetSteeringPacketsTakesTheWholeNetwork(t *testing.T) {
	t.Parallel()
	for name, option := range steeringOptions() {
		t.Run(name, func(t *testing.T) {
			f := NewFixture(t)
			f.NeedIPv6()
			for _, flags := range [][]string{nil, {"--fast", MayListen("*"), MayConnect("*:443")}} {
				r, steered := withSocket(f, f.Contain(flags...))
				r.Probe(option...).Answers("EACCES").DeniedFor("connect", "net:connect:*")
				assert.False(t, steered())
			}
			r, steered := withSocket(f, f.Contain(KernelOnly, MayListen("*")))
			r.Probe(option...).Answers("EPERM")
			assert.False(t, steered())

			for _, flags := range [][]string{nil, {KernelOnly}} {
				r, steered := withSocket(f, f.Contain(append(flags, MayConnect("*"))...))
				r.Probe(option...).Answers("ok 0")
				assert.True(t, steered())
			}
		})
	}
}

// Newer kernels refuse a routing header themselves, with EPERM, so the control only has to get as far as the kernel.
func TestNetRoutingHeadersTakeTheWholeNetwork(t *testing.T) {
	f := NewFixture(t)
	f.NeedIPv6()
	for _, option := range [][]any{
		SetOption(0, unix.IPPROTO_IPV6, unix.IPV6_RTHDR, "words:0x40200,1,1", 24),
		SetOption(0, unix.IPPROTO_IPV6, unix.IPV6_2292PKTOPTIONS, "words:20,0x3400000029,1", 24),
	} {
		r, steered := withSocket(f, f.Contain(MayConnect("*:443")))
		r.Probe(option...).Answers("EACCES").DeniedFor("connect", "net:connect:*")
		assert.False(t, steered())

		r, _ = withSocket(f, f.Contain(MayConnect("*")))
		control := r.Probe(option...)
		assert.Contains(t, []string{"ok 0", "EPERM"}, control.Answer())
		require.Len(t, control.Decisions("connect", ""), 1)
		assert.EqualValues(t, "passed", control.Decisions("connect", "")[0].Enforcement.Outcome)
	}
}

// The kernel refuses these to TCP, but --loopback gives UDP sockets too.
func TestNetPlainMembershipIsClosed(t *testing.T) {
	f := NewFixture(t)
	f.NeedIPv6()
	r, steered := withSocket(f, f.Contain())
	r.Probe(SetOption(0, unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, "words:0x0100007f030201e8", 8)...).Answers("EACCES")
	r.Probe(SetOption(0, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, "words:0x35ff,1,1", 20)...).Answers("EACCES")
	assert.False(t, steered())
}

func TestNetClearingSteeringOptionsNeedsNoFacet(t *testing.T) {
	f := NewFixture(t)
	r := f.Contain().Probe(Steps(NewTCPSocket,
		SetOption("@1", unix.IPPROTO_IP, unix.IP_OPTIONS, "buf", 0),
		SetOption("@1", unix.SOL_SOCKET, unix.SO_BINDTODEVICE, "buf", 0))...).Succeeds()
	assert.Empty(t, r.Stderr)
}

// The kernel ties the socket to the address's interface even if the bind then fails.
func TestNetLinkLocalSourceSteersNothing(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		f.NeedIPv6()
		server := f.LoopbackGreeter("loopback")
		args := Steps(Call(unix.SYS_SOCKET, unix.AF_INET6, unix.SOCK_STREAM, 0),
			[]any{"attempt", "bind", "@1", fmt.Sprintf("[fe80::1%%%d]:0", noInterface)},
			[]any{"connect", "@1", "[::ffff:127.0.0.1]:" + server.Port()}, []any{"receive", "@1"})
		r := f.Contain(MayConnect(server.Address)).Probe(args...).Answers("ok loopback").
			DeniedFor("connect", "net:connect:*")
		assert.Contains(t, r.Stdout, "ok EACCES\n")

		for _, flags := range [][]string{{MayConnect("*")}, {MayConnect(server.Address), MayListen("[fe80::1]")}} {
			r = f.Contain(flags...).Probe(args...).Exits(1)
			assert.Contains(t, r.Stdout, "ok ENODEV\n")
		}
		assert.Equal(t, 1, server.Visits())
	})
}
