// Package names lets a session reach hosts by name, with no query
// of its own. Each granted name gets a stand-in address in the session's hosts
// file; dialling that address says which name is meant, and only then is the
// name resolved, outside.
package names

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// A stand-in is one of these addresses plus its name's number. Neither range is routed, so
// one that escaped translation would reach no other machine.
var (
	firstStandIn4 = netip.AddrFrom4([4]byte{127, 77, 0, 0})
	firstStandIn6 = netip.MustParseAddr("fd63:6f6e:7461:696e::")
)

// Nameserver is the address at which a session finds the supervisor's own.
var Nameserver = netip.MustParseAddrPort("127.77.0.0:53")

// ResolverConfig sends lookups to Nameserver over TCP, where the connect is seen.
const ResolverConfig = "nameserver 127.77.0.0\nsearch .\noptions use-vc attempts:1\n"

const maxStandIns = 1<<16 - 1

// Table numbers the names of one supervisor. Knowing a stand-in grants nothing:
// each connection is still judged by name. The zero value is empty.
type Table struct {
	mu      sync.Mutex
	numbers map[string]int
	names   []string
	passing passing
}

// StandIns returns a name's two addresses, or none if the table is full.
func (t *Table) StandIns(name string) []netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	number, known := t.numbers[name]
	if !known {
		if len(t.names) == maxStandIns {
			return nil
		}
		if t.numbers == nil {
			t.numbers = map[string]int{}
		}
		t.names = append(t.names, name)
		number = len(t.names)
		t.numbers[name] = number
	}
	return standInsOf(number)
}

// PassingStandIns is StandIns for a name that the session chose, and so may be one of millions. It is forgotten if it goes unused.
func (t *Table) PassingStandIns(name string) []netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	return standInsOf(t.passing.numberOf(name))
}

func standInsOf(number int) (addrs []netip.Addr) {
	for _, first := range []netip.Addr{firstStandIn4, firstStandIn6} {
		bytes := first.As16()
		binary.BigEndian.PutUint32(bytes[12:], binary.BigEndian.Uint32(bytes[12:])+uint32(number))
		addrs = append(addrs, netip.AddrFrom16(bytes).Unmap())
	}
	return addrs
}

// numberOf returns zero for an address that is no stand-in.
func numberOf(addr netip.Addr) int {
	for _, first := range []netip.Addr{firstStandIn4, firstStandIn6} {
		from, to := first.As16(), addr.As16()
		if number := binary.BigEndian.Uint32(to[12:]) - binary.BigEndian.Uint32(from[12:]); [12]byte(from[:]) == [12]byte(to[:]) && number <= lastPassing {
			return int(number)
		}
	}
	return 0
}

// Name returns the name that an address stands in for, or else the address as text.
func (t *Table) Name(addr netip.Addr) (host string, isNamed bool) {
	number := numberOf(addr)
	t.mu.Lock()
	defer t.mu.Unlock()
	if number > 0 && number <= len(t.names) {
		return t.names[number-1], true
	} else if name := t.passing.nameOf(number); name != "" {
		return name, true
	}
	return addr.String(), false
}

// Hosts returns a hosts file for the granted names. The machine's own name is
// in it too, since many programs look that up unasked.
func (t *Table) Hosts(granted []string, machine string) string {
	var text strings.Builder
	text.WriteString("127.0.0.1 localhost\n::1 localhost\n")
	for _, name := range granted {
		for _, addr := range t.StandIns(name) {
			// Resolvers do not all take "host" and "host." for one name.
			fmt.Fprintf(&text, "%s %s %s.\n", addr, name, name)
		}
		if strings.EqualFold(name, machine) {
			machine = ""
		}
	}
	if machine != "" && machine != "localhost" {
		fmt.Fprintf(&text, "127.0.0.1 %s\n", machine)
	}
	return text.String()
}

// Amend returns the host's own hosts file, with stand-ins for some names in place of any addresses that it has for them.
func (t *Table) Amend(hosts string, diverted []string) string {
	var text strings.Builder
	for line := range strings.Lines(hosts) {
		isDiverted := func(word string) bool {
			return slices.Contains(diverted, strings.ToLower(strings.TrimSuffix(word, ".")))
		}
		text.WriteString(strings.Join(slices.DeleteFunc(strings.Fields(line), isDiverted), " ") + "\n")
	}
	return text.String() + t.Hosts(diverted, "")
}
