// Package names lets a session reach hosts by name, with no query
// of its own. Each granted name gets a placeholder address in the session's hosts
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

// A placeholder address is one of these addresses plus its name's number. Neither range is routed, so
// an address that escaped translation would reach no other machine.
var (
	firstPlaceholder4 = netip.AddrFrom4([4]byte{127, 77, 0, 0})
	firstPlaceholder6 = netip.MustParseAddr("fd63:6f6e:7461:696e::")
)

// Nameserver is the address at which a session finds the supervisor's nameserver.
var Nameserver = netip.MustParseAddrPort("127.77.0.0:53")

// ResolverConfig sends lookups to Nameserver over TCP, where the connect is seen.
const ResolverConfig = "nameserver 127.77.0.0\nsearch .\noptions use-vc attempts:1\n"

const maxPermanent = 1<<16 - 1

// Table numbers the names of one supervisor. Knowing a placeholder address grants nothing:
// each connection is still judged by name. The zero value is empty.
type Table struct {
	mu        sync.Mutex
	numbers   map[string]int
	names     []string
	transient transient
}

// Placeholders returns a name's two addresses, or none if the table is full.
func (t *Table) Placeholders(name string) []netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	number, known := t.numbers[name]
	if !known {
		if len(t.names) == maxPermanent {
			return nil
		}
		if t.numbers == nil {
			t.numbers = map[string]int{}
		}
		t.names = append(t.names, name)
		number = len(t.names)
		t.numbers[name] = number
	}
	return placeholdersOf(number)
}

// TransientPlaceholders is Placeholders for a name that the session chose, and so may be one of millions.
// The name is forgotten if it goes unused.
func (t *Table) TransientPlaceholders(name string) []netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	return placeholdersOf(t.transient.numberOf(name))
}

func placeholdersOf(number int) (addrs []netip.Addr) {
	for _, first := range []netip.Addr{firstPlaceholder4, firstPlaceholder6} {
		bytes := first.As16()
		binary.BigEndian.PutUint32(bytes[12:], binary.BigEndian.Uint32(bytes[12:])+uint32(number))
		addrs = append(addrs, netip.AddrFrom16(bytes).Unmap())
	}
	return addrs
}

// numberOf returns zero for an address that is no placeholder address.
func numberOf(addr netip.Addr) int {
	for _, first := range []netip.Addr{firstPlaceholder4, firstPlaceholder6} {
		from, to := first.As16(), addr.As16()
		number := binary.BigEndian.Uint32(to[12:]) - binary.BigEndian.Uint32(from[12:])
		if [12]byte(from[:]) == [12]byte(to[:]) && number <= lastTransient {
			return int(number)
		}
	}
	return 0
}

// Name returns the name that an address is the placeholder for, or else the address as text.
func (t *Table) Name(addr netip.Addr) (host string, isNamed bool) {
	number := numberOf(addr)
	t.mu.Lock()
	defer t.mu.Unlock()
	if number > 0 && number <= len(t.names) {
		return t.names[number-1], true
	} else if name := t.transient.nameOf(number); name != "" {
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
		for _, addr := range t.Placeholders(name) {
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

// Amend returns the host's own hosts file, with placeholder addresses for some names in place of
// the addresses that the file has for them.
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
