package hosts

import (
	"net/netip"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/contain/contain/internal/linux/sockets"
)

func TestPlaceholdersLeadBackToTheirName(t *testing.T) {
	table := newTable()
	for i := range maxPermanent {
		name := strconv.Itoa(i) + ".test"
		for _, addr := range table.placeholders(name) {
			if got := table.Name(addr); got != name {
				t.Fatalf("%v leads to %q, not %q", addr, got, name)
			}
		}
	}
	assert.Empty(t, table.placeholders("one-too-many.test"))
	assert.Len(t, table.placeholders("0.test"), 2)
}

func TestOtherAddressesHaveNoName(t *testing.T) {
	table := newTable()
	table.placeholders("a.test")
	for _, text := range []string{sockets.Nameserver.Addr().String(), "127.77.0.2", "127.0.0.1", "::1"} {
		assert.Empty(t, table.Name(netip.MustParseAddr(text)), text)
	}
}

func TestGrantedNamesAreListed(t *testing.T) {
	const granted = "127.0.0.1 localhost\n::1 localhost\n" +
		"127.77.0.1 a.test a.test.\nfd63:6f6e:7461:696e::1 a.test a.test.\n"
	table := newTable()
	assert.Equal(t, granted+"127.0.0.1 machine\n", table.list([]string{"a.test"}, "machine"))
	assert.Equal(t, granted, table.list([]string{"a.test"}, "A.test"))
}

func TestManyTransientNamesExhaustNothing(t *testing.T) {
	table := newTable()
	granted := table.placeholders("granted.test")
	inUse, unused := table.transientPlaceholders("in-use.test"), table.transientPlaceholders("unused.test")
	for i := range 4 * maxTransient {
		name := strconv.Itoa(i) + ".test"
		if got := table.Name(table.transientPlaceholders(name)[i%2]); got != name {
			t.Fatalf("the placeholder address of %q leads to %q", name, got)
		}
		if i%1000 == 0 {
			table.Name(inUse[0])
		}
	}
	want := map[string]netip.Addr{"granted.test": granted[0], "in-use.test": inUse[1], "": unused[0]}
	for name, addr := range want {
		got := table.Name(addr)
		assert.Equal(t, name, got)
	}
	assert.LessOrEqual(t, len(table.names), maxTransient+1)

	table.last = lastTransient - 1
	assert.Equal(t, "127.127.255.255", table.transientPlaceholders("last.test")[0].String())
	wrapped := table.transientPlaceholders("wrapped.test")
	assert.Equal(t, "127.78.0.1", wrapped[0].String(), "the first number is still in use")
}

func TestOnlyDivertedNamesLeaveTheHostsFile(t *testing.T) {
	assert.Equal(t, "10.0.0.1 db # note\n", withoutNames("10.0.0.1 db API.test. # note\n", []string{"api.test"}))
}
