package hosts

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
)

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
		packed, err := answerQuery(query(t, c.name, c.kind), onlyA)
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
	reply, err := answerQuery(good, onlyA)
	require.NoError(t, err)
	for _, bad := range [][]byte{nil, good[:14], slices.Concat(good, make([]byte, maxQuery))} {
		var output bytes.Buffer
		serveStream(struct {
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
		packed, err := answerQuery(untrusted, func(name string) ([]netip.Addr, bool) {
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
