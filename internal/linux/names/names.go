// Package names lets a session reach hosts by name, with no proxy and no query
// of its own. Each granted name gets a stand-in address in the session's hosts
// file; dialling that address says which name is meant, and only then is the
// name resolved, outside.
package names

import (
	"fmt"
	"net/netip"
	"strings"
	"sync"
)

// Stand-ins are numbered by their last two bytes. Neither range is routed, so
// one that escaped translation would reach no other machine.
var (
	standIns4 = netip.MustParsePrefix("127.77.0.0/16")
	standIns6 = netip.MustParsePrefix("fd63:6f6e:7461:696e::/112")
)

// Nameserver is the address at which a session finds the supervisor's own.
var Nameserver = netip.MustParseAddrPort("127.77.0.0:53")

// ResolverConfig sends lookups to Nameserver over TCP, where the connect is seen.
const ResolverConfig = "nameserver 127.77.0.0\nsearch .\noptions use-vc attempts:1\n"

const maxStandIns = 1<<16 - 1

// Table numbers the names of one supervisor. Knowing a stand-in grants nothing:
// each connection is still judged by name. The zero value is empty.
type Table struct {
	mu      sync.RWMutex
	numbers map[string]int
	names   []string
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
	v4, v6 := standIns4.Addr().As4(), standIns6.Addr().As16()
	v4[2], v4[3] = byte(number>>8), byte(number)
	copy(v6[14:], v4[2:])
	return []netip.Addr{netip.AddrFrom4(v4), netip.AddrFrom16(v6)}
}

// Name returns the name that an address stands in for, or else the address as text.
func (t *Table) Name(addr netip.Addr) (host string, isNamed bool) {
	if !standIns4.Contains(addr) && !standIns6.Contains(addr) {
		return addr.String(), false
	}
	bytes := addr.As16()
	number := int(bytes[14])<<8 | int(bytes[15])
	t.mu.RLock()
	defer t.mu.RUnlock()
	if number == 0 || number > len(t.names) {
		return addr.String(), false
	}
	return t.names[number-1], true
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
