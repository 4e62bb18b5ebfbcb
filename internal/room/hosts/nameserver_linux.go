package hosts

import (
	"encoding/binary"
	"io"
	"net/netip"
	"os"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/linux/sockets"
	"github.com/contain/contain/internal/linux/trap"
)

func (h dialer) ResolverFile(p *policy.Policy, name string) string {
	switch name {
	case policy.HostsFile:
		machine, _ := os.Hostname()
		return h.HostsFile(p, machine)
	case policy.ResolverFile:
		// The option use-vc has lookups go over TCP, where the connect is seen.
		return "nameserver " + sockets.Nameserver.Addr().String() + "\nsearch .\noptions use-vc attempts:1\n"
	}
	return "multi on\n" // or glibc returns only a name's first address
}

// Nameserver answers from the table of placeholders, so no query of the session's leaves the machine.
func (h dialer) Nameserver(c *trap.Call, isStream bool) func(io.ReadWriter) {
	s, authorizer, process := c.Session, c.Authorizer, c.Describe() // the call is reused before a query comes
	lookup := func(name string) ([]netip.Addr, bool) {
		p, endpoint := s.Policy, grant.Endpoint{Host: name}
		if name == "*" || policy.NetFacet(grant.Connect, endpoint) == (grant.Facet{}) {
			return nil, false // no facet could have this name
		}
		if p.NamesHost(name) || p.ReachesAnyHost() || p.InDomains(name) || s.Learning || s.Asks {
			return h.Lookup(s, name)
		}
		e := &event.Event{Call: "lookup", Endpoint: endpoint, Refusal: h.Refusal(s, endpoint)}
		// There is no call to refuse: the query ends here, and the filter leaves the query no other way out.
		trap.AddBusy(s, 1)
		defer trap.AddBusy(s, -1)
		authorizer.Authorize(s, esauth.Connect, e, trap.Stopped{Process: process, By: "resolver"})
		return nil, false
	}
	if isStream {
		return func(conn io.ReadWriter) { serveStream(conn, lookup) }
	}
	return func(conn io.ReadWriter) { servePackets(conn, lookup) }
}

// hostsFileWith returns a hosts file with some lines in it. It also lists the machine's own name, unless that is "",
// since many programs look the name up unasked.
func hostsFileWith(lines, machine string) string {
	text := "127.0.0.1 localhost\n::1 localhost\n" + lines
	if machine != "" && machine != "localhost" {
		text += "127.0.0.1 " + machine + "\n"
	}
	return text
}

// maxQuery is far above a real query, which holds one name.
const maxQuery = 4096

// lookupFunc gives the addresses of a name, which is in lower case with no final dot.
// It reports false if the session is to be told that there is no such name.
type lookupFunc func(name string) ([]netip.Addr, bool)

// serveStream answers queries as DNS over TCP frames them, until a query is malformed.
func serveStream(conn io.ReadWriter, lookup lookupFunc) {
	for {
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) != nil || size > maxQuery {
			return
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		reply, err := answerQuery(query, lookup)
		if err != nil {
			return
		}
		frame := binary.BigEndian.AppendUint16(nil, uint16(len(reply)))
		if _, err := conn.Write(append(frame, reply...)); err != nil {
			return
		}
	}
}

// servePackets answers one query for each read, until a query is malformed.
func servePackets(conn io.ReadWriter, lookup lookupFunc) {
	query := make([]byte, maxQuery)
	for {
		n, err := conn.Read(query)
		if err != nil {
			return
		}
		reply, err := answerQuery(query[:n], lookup)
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

// answerQuery replies to one query. Only addresses are ever looked up.
func answerQuery(untrustedQuery []byte, lookup lookupFunc) ([]byte, error) {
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
