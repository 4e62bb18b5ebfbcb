package route

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestInternalAddresses(t *testing.T) {
	const internal = `127.0.0.1 0.0.0.0 0.1.2.3 10.0.0.1 172.31.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1
		::1 :: fe80::1 fd00::1 64:ff9b::a00:1`
	for _, text := range strings.Fields(internal) {
		assert.True(t, isInternal(netip.MustParseAddr(text)), text)
	}
	for _, text := range strings.Fields("192.0.2.1 172.32.0.1 2001:db8::1 64:ff9b::c000:201") {
		assert.False(t, isInternal(netip.MustParseAddr(text)), text)
	}
}
