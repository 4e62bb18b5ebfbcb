package names

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
)

func TestPlaceholdersLeadBackToTheirName(t *testing.T) {
	var table Table
	for i := range maxPermanent {
		name := strconv.Itoa(i) + ".test"
		for _, addr := range table.Placeholders(name) {
			if got, _ := table.Name(addr); got != name {
				t.Fatalf("%v stands in for %q, not %q", addr, got, name)
			}
		}
	}
	assert.Empty(t, table.Placeholders("one-too-many.test"))
	assert.Len(t, table.Placeholders("0.test"), 2)
}

func TestOtherAddressesPlaceholderForNothing(t *testing.T) {
	var table Table
	table.Placeholders("a.test")
	for _, text := range []string{Nameserver.Addr().String(), "127.77.0.2", "127.0.0.1", "::1"} {
		_, isNamed := table.Name(netip.MustParseAddr(text))
		assert.False(t, isNamed, text)
	}
}

func TestHosts(t *testing.T) {
	const granted = "127.0.0.1 localhost\n::1 localhost\n" +
		"127.77.0.1 a.test a.test.\nfd63:6f6e:7461:696e::1 a.test a.test.\n"
	var table Table
	assert.Equal(t, granted+"127.0.0.1 machine\n", table.Hosts([]string{"a.test"}, "machine"))
	assert.Equal(t, granted, table.Hosts([]string{"a.test"}, "A.test"))
}

func query(t testing.TB, name string, kind dnsmessage.Type) []byte {
	packed, err := (&dnsmessage.Message{
		Header:    dnsmessage.Header{ID: 7},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}},
	}).Pack()
	require.NoError(t, err)
	return packed
}

func onlyA(name string) ([]netip.Addr, bool) {
	if name != "a.test" {
		return nil, false
	}
	return []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.IPv6Loopback()}, true
}

func TestAnswer(t *testing.T) {
	for _, c := range []struct {
		name string
		kind dnsmessage.Type
		code dnsmessage.RCode
		want []dnsmessage.ResourceBody
	}{
		{"A.Test.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, []dnsmessage.ResourceBody{
			&dnsmessage.AResource{A: [4]byte{192, 0, 2, 1}},
		}},
		{"a.test.", dnsmessage.TypeAAAA, dnsmessage.RCodeSuccess, []dnsmessage.ResourceBody{
			&dnsmessage.AAAAResource{AAAA: [16]byte{15: 1}},
		}},
		{"b.test.", dnsmessage.TypeA, dnsmessage.RCodeNameError, nil},
		{"b.test.", dnsmessage.TypeTXT, dnsmessage.RCodeSuccess, nil},
	} {
		packed, err := Answer(query(t, c.name, c.kind), onlyA)
		require.NoError(t, err)
		var reply dnsmessage.Message
		require.NoError(t, reply.Unpack(packed))
		var got []dnsmessage.ResourceBody
		for _, answer := range reply.Answers {
			got = append(got, answer.Body)
		}
		assert.Equal(t, c.want, got, "%+v", c)
		assert.Equal(t, c.code, reply.RCode, "%+v", c)
	}
}

func TestServeStreamStopsAtABadQuery(t *testing.T) {
	frame := func(message []byte) []byte {
		return append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...)
	}
	good := query(t, "a.test.", dnsmessage.TypeA)
	reply, err := Answer(good, onlyA)
	require.NoError(t, err)
	for _, bad := range [][]byte{nil, good[:14], slices.Concat(good, make([]byte, maxQuery))} {
		var output bytes.Buffer
		ServeStream(struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(slices.Concat(frame(good), frame(good), frame(bad), frame(good))), &output}, onlyA)
		assert.Equal(t, bytes.Repeat(frame(reply), 2), output.Bytes())
	}
}

// FuzzAnswer checks that every reply is well formed, matches its query and fits a plain UDP packet.
func FuzzAnswer(f *testing.F) {
	f.Add(query(f, "a.test.", dnsmessage.TypeA))
	f.Add(query(f, ".", dnsmessage.TypeA))
	f.Add(query(f, strings.Repeat(strings.Repeat("x", 61)+".", 4)+"test.", dnsmessage.TypeAAAA))
	// This name points to itself.
	f.Add([]byte("\x00\x01\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\xc0\x0c\x00\x01\x00\x01"))
	many := slices.Repeat([]netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.IPv6Loopback()}, 40)
	f.Fuzz(func(t *testing.T, untrusted []byte) {
		packed, err := Answer(untrusted, func(name string) ([]netip.Addr, bool) {
			require.Equal(t, strings.ToLower(name), name)
			return many, true
		})
		if err != nil {
			return
		}
		var reply dnsmessage.Message
		require.NoError(t, reply.Unpack(packed))
		require.True(t, reply.Response)
		require.Equal(t, untrusted[:2], packed[:2])
		require.LessOrEqual(t, len(packed), 512)
	})
}

func TestAMillionTransientNamesExhaustNothing(t *testing.T) {
	var table Table
	granted := table.Placeholders("granted.test")
	inUse, unused := table.TransientPlaceholders("in-use.test"), table.TransientPlaceholders("unused.test")
	for i := range 1_000_000 {
		name := strconv.Itoa(i) + ".test"
		if got, _ := table.Name(table.TransientPlaceholders(name)[i%2]); got != name {
			t.Fatalf("the placeholder address of %q leads to %q", name, got)
		}
		if i%1000 == 0 {
			table.Name(inUse[0])
		}
	}
	want := map[string]netip.Addr{"granted.test": granted[0], "in-use.test": inUse[1], unused[0].String(): unused[0]}
	for name, addr := range want {
		got, _ := table.Name(addr)
		assert.Equal(t, name, got)
	}
	assert.LessOrEqual(t, len(table.transient.names), maxTransient)

	table.transient.last = lastTransient - 1
	assert.Equal(t, "127.127.255.255", table.TransientPlaceholders("last.test")[0].String())
	wrapped := table.TransientPlaceholders("wrapped.test")
	assert.Equal(t, "127.78.0.1", wrapped[0].String(), "the first number is still in use")
}

func TestAmendDivertsOnlyTheGivenNames(t *testing.T) {
	hosts := new(Table).Amend("10.0.0.1 db API.test. # note\n", []string{"api.test"})
	assert.Contains(t, hosts, "10.0.0.1 db # note\n")
	assert.Contains(t, hosts, "127.77.0.1 api.test api.test.\n")
}
