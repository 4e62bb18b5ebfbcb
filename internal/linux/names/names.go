// Package names is the supervisor's side of a session's name lookup: a nameserver, and the text of the files that
// lead the C library to it. No query of the session's leaves the machine.
package names

import (
	"encoding/binary"
	"io"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// Nameserver is the address at which a session finds the supervisor's nameserver.
var Nameserver = netip.MustParseAddrPort("127.77.0.0:53")

// ResolverConfig sends lookups to Nameserver over TCP, where the connect is seen.
const ResolverConfig = "nameserver 127.77.0.0\nsearch .\noptions use-vc attempts:1\n"

// HostsFile returns a hosts file with some lines in it. It also lists the machine's own name, unless that is "",
// since many programs look the name up unasked.
func HostsFile(lines, machine string) string {
	text := "127.0.0.1 localhost\n::1 localhost\n" + lines
	if machine != "" && machine != "localhost" {
		text += "127.0.0.1 " + machine + "\n"
	}
	return text
}

// maxQuery is far above a real query, which holds one name.
const maxQuery = 4096

// Lookup gives the addresses of a name, which is in lower case with no final dot.
// It reports false if the session is to be told that there is no such name.
type Lookup func(name string) ([]netip.Addr, bool)

// ServeStream answers queries as DNS over TCP frames them, until a query is malformed.
func ServeStream(conn io.ReadWriter, lookup Lookup) {
	for {
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) != nil || size > maxQuery {
			return
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		reply, err := Answer(query, lookup)
		if err != nil {
			return
		}
		frame := binary.BigEndian.AppendUint16(nil, uint16(len(reply)))
		if _, err := conn.Write(append(frame, reply...)); err != nil {
			return
		}
	}
}

// ServePackets answers one query for each read, until a query is malformed.
func ServePackets(conn io.ReadWriter, lookup Lookup) {
	query := make([]byte, maxQuery)
	for {
		n, err := conn.Read(query)
		if err != nil {
			return
		}
		reply, err := Answer(query[:n], lookup)
		if err != nil {
			return
		}
		if _, err := conn.Write(reply); err != nil {
			return
		}
	}
}

// maxAnswers keeps a reply within one small packet.
const maxAnswers = 8

// Answer replies to one query. Only addresses are ever looked up.
func Answer(untrustedQuery []byte, lookup Lookup) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(untrustedQuery)
	if err != nil {
		return nil, err
	}
	question, err := parser.Question()
	if err != nil {
		return nil, err
	}
	reply := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
		},
		Questions: []dnsmessage.Question{question},
	}
	if question.Type != dnsmessage.TypeA && question.Type != dnsmessage.TypeAAAA {
		return reply.Pack()
	}
	addrs, exists := lookup(strings.ToLower(strings.TrimSuffix(question.Name.String(), ".")))
	if !exists {
		reply.RCode = dnsmessage.RCodeNameError
	}
	for _, addr := range addrs {
		var answer dnsmessage.Resource
		answer.Header.Name, answer.Header.Class = question.Name, dnsmessage.ClassINET
		switch {
		case len(reply.Answers) == maxAnswers:
		case addr.Is4() && question.Type == dnsmessage.TypeA:
			answer.Body = &dnsmessage.AResource{A: addr.As4()}
		case addr.Is6() && question.Type == dnsmessage.TypeAAAA:
			answer.Body = &dnsmessage.AAAAResource{AAAA: addr.As16()}
		}
		if answer.Body != nil {
			reply.Answers = append(reply.Answers, answer)
		}
	}
	return reply.Pack()
}
