package network

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestDatagramAndRawSocketsAreRefused(t *testing.T) {
	f := NewFixture(t)
	for _, socket := range [][]any{
		{unix.AF_INET, unix.SOCK_DGRAM, 0},
		{unix.AF_INET, unix.SOCK_DGRAM | unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK, unix.IPPROTO_UDP},
		{unix.AF_INET6, unix.SOCK_DGRAM, 0},
		{unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_ICMP},
		{unix.AF_PACKET, unix.SOCK_RAW, 0},
		{unix.AF_UNIX, unix.SOCK_DGRAM, 0},
		{unix.AF_UNIX, unix.SOCK_RAW, 0},
	} {
		f.Contain().Probe(Call(unix.SYS_SOCKET, socket...)...).Answers("EACCES")
	}
	f.Outside().Probe(Call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM, 0)...).Succeeds()
}

func TestDatagramPairReachesNoOtherPeer(t *testing.T) {
	t.Parallel()
	for _, send := range []string{"sendto-unix", "sendmsg-unix", "reconnect-unix"} {
		t.Run(send, func(t *testing.T) {
			f := NewFixture(t)
			for _, name := range []string{f.Decoy + "/socket", "@" + filepath.Base(f.Root)} {
				decoy := f.DecoySocket(unix.AF_UNIX, unix.SOCK_DGRAM, &unix.SockaddrUnix{Name: name})
				args := []any{"datagram-pair", "then", send, "@1", name}
				r := f.Contain(RO(f.Decoy)).Probe(args...)
				assert.Regexp(t, `^ok \d+\n`, r.Stdout, "the pair itself must work: %v", r)
				assert.False(t, f.Contacted(decoy), "%v", r)
				f.Outside().Probe(args...).Succeeds()
				assert.True(t, f.Contacted(decoy))
			}
		})
	}
}

func TestOutsideUnixSocketsAreClosed(t *testing.T) {
	f := NewFixture(t)
	for _, name := range []string{f.Decoy + "/socket", "@" + filepath.Base(f.Root)} {
		decoy := f.DecoySocket(unix.AF_UNIX, unix.SOCK_STREAM, &unix.SockaddrUnix{Name: name})
		f.Contain().Probe("dial-unix", name).Exits(1)
		f.Contain(RO(f.Decoy)).Probe("dial-unix", name).Answers("EACCES")
		assert.False(t, f.Contacted(decoy))
		f.Outside().Probe("dial-unix", name).Answers("ok")
		assert.True(t, f.Contacted(decoy))
	}
}

func TestTCPIsClosedWithNoNetFacet(t *testing.T) {
	f := NewFixture(t)
	decoy := f.DecoySocket(unix.AF_INET, unix.SOCK_STREAM, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	address, err := unix.Getsockname(decoy)
	require.NoError(t, err)
	port := address.(*unix.SockaddrInet4).Port
	f.Contain().Probe("dial-loopback", port).Answers("EACCES")
	assert.False(t, f.Contacted(decoy))
	f.Outside().Probe("dial-loopback", port).Answers("ok")
}
