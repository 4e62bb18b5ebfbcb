package sockets

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func spelled(family int, to string, scope uint32) []byte {
	raw, _ := internetAddress(family, netip.MustParseAddrPort(to), scope)
	return raw
}

func TestParseAddress(t *testing.T) {
	four, six := netip.MustParseAddrPort("192.0.2.1:443"), netip.MustParseAddrPort("[fe80::1]:80")
	assert.Equal(t, []byte{2, 0, 1, 187, 192, 0, 2, 1, 0, 0, 0, 0, 0, 0, 0, 0}, spelled(unix.AF_INET, four.String(), 0))
	for name, want := range map[string]address{
		"IPv4":            {raw: spelled(unix.AF_INET, four.String(), 0), family: unix.AF_INET, ip: four},
		"mapped":          {raw: spelled(unix.AF_INET6, four.String(), 0), family: unix.AF_INET6, ip: four},
		"scoped":          {raw: spelled(unix.AF_INET6, six.String(), 7), family: unix.AF_INET6, ip: six, scope: 7},
		"no scope field":  {raw: spelled(unix.AF_INET6, six.String(), 7)[:minInet6], family: unix.AF_INET6, ip: six},
		"path":            {raw: unixAddress("a/b"), family: unix.AF_UNIX, path: "a/b"},
		"path and litter": {raw: unixAddress("a\x00b"), family: unix.AF_UNIX, path: "a"},
		"abstract":        {raw: unixAddress("\x00a\x00"), family: unix.AF_UNIX, abstract: "\x00a\x00"},
		"unnamed":         {raw: unixAddress(""), family: unix.AF_UNIX},
	} {
		got, err := parseAddress(want.raw)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

var malformedAddresses = [][]byte{
	nil, {2},
	spelled(unix.AF_INET, "192.0.2.1:1", 0)[:15],
	spelled(unix.AF_INET6, "[::1]:1", 0)[:minInet6-1],
	unixAddress(strings.Repeat("a", 109)),
}

func TestMalformedAddressesAreInvalid(t *testing.T) {
	for _, raw := range malformedAddresses {
		_, err := parseAddress(raw)
		assert.Equal(t, unix.EINVAL, err, "%q", raw)
	}
}

func TestIPv4SocketCannotReachIPv6(t *testing.T) {
	_, reachable := internetAddress(unix.AF_INET, netip.MustParseAddrPort("[::1]:1"), 0)
	assert.False(t, reachable)
}

// FuzzParseAddress checks that the address which is dialled is the one that was judged.
func FuzzParseAddress(f *testing.F) {
	seeds := append(malformedAddresses,
		spelled(unix.AF_INET, "192.0.2.1:443", 0), spelled(unix.AF_INET6, "192.0.2.1:443", 0),
		spelled(unix.AF_INET6, "[fe80::1]:80", 3), unixAddress("/run/a\x00b"), unixAddress("\x00a"))
	for _, raw := range seeds {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		judged, err := parseAddress(raw)
		if err != nil {
			return
		}
		require.NotContains(t, judged.path, "\x00")
		require.False(t, judged.path != "" && judged.abstract != "")
		if judged.family == unix.AF_INET || judged.family == unix.AF_INET6 {
			again, reachable := internetAddress(judged.family, judged.ip, judged.scope)
			dialled, err := parseAddress(again)
			require.NoError(t, err)
			require.True(t, reachable)
			require.False(t, judged.ip.Addr().Is4In6())
			judged.raw = again
			require.Equal(t, judged, dialled)
		}
	})
}
