package hosts

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/route"
	"github.com/contain/contain/session"
)

// A placeholder address is one of these addresses plus its name's number. Neither range is routed, so
// an address that escaped translation would reach no other machine.
var placeholderBases = [...]netip.Addr{netip.MustParseAddr("127.77.0.0"), netip.MustParseAddr("fd63:6f6e:7461:696e::")}

const (
	maxPermanent = 1<<16 - 1
	// Transient numbers run up to 127.127.255.255 before they are used again. So a placeholder address that has been
	// forgotten stands for nothing, and not for another name.
	firstTransient, lastTransient = maxPermanent + 1, (128-77)<<16 - 1
	// maxTransient other names must be used before a name is forgotten.
	maxTransient = 16384
)

// table numbers the names of one supervisor. Knowing a placeholder address grants nothing, since each connection is
// still judged by name. No other lock is taken under mu.
type table struct {
	mu        sync.Mutex
	names     map[int]string
	permanent map[string]int
	transient *simplelru.LRU[string, int]
	last      int // the latest transient number
}

func newTable() *table {
	t := &table{names: map[int]string{}, permanent: map[string]int{}}
	forget := func(_ string, number int) { delete(t.names, number) }
	t.transient, _ = simplelru.NewLRU(maxTransient, forget) // only a size below one fails
	return t
}

// placeholders returns the two addresses of a granted name, or none if the table is full.
func (t *table) placeholders(name string) []netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	number, isKnown := t.permanent[name]
	if !isKnown {
		if len(t.permanent) == maxPermanent {
			return nil
		}
		number = len(t.permanent) + 1
		t.permanent[name], t.names[number] = number, name
	}
	return placeholdersOf(number)
}

// transientPlaceholders returns the two addresses of a name that the session chose, which may be one of millions.
// The name is forgotten if it goes unused.
func (t *table) transientPlaceholders(name string) []netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	if number, isKnown := t.transient.Get(name); isKnown {
		return placeholdersOf(number)
	}
	for {
		t.last++
		if t.last < firstTransient || t.last > lastTransient {
			t.last = firstTransient
		}
		if _, isTaken := t.names[t.last]; !isTaken {
			t.names[t.last] = name
			t.transient.Add(name, t.last)
			return placeholdersOf(t.last)
		}
	}
}

func placeholdersOf(number int) (addrs []netip.Addr) {
	for _, base := range placeholderBases {
		bytes := base.As16()
		binary.BigEndian.PutUint32(bytes[12:], binary.BigEndian.Uint32(bytes[12:])+uint32(number))
		addrs = append(addrs, netip.AddrFrom16(bytes).Unmap())
	}
	return addrs
}

// numberOf returns zero for an address that is no placeholder address.
func numberOf(addr netip.Addr) int {
	for _, base := range placeholderBases {
		from, to := base.As16(), addr.As16()
		number := binary.BigEndian.Uint32(to[12:]) - binary.BigEndian.Uint32(from[12:])
		if [12]byte(from[:]) == [12]byte(to[:]) && number <= lastTransient {
			return int(number)
		}
	}
	return 0
}

func (t *table) Name(addr netip.Addr) string {
	number := numberOf(addr)
	t.mu.Lock()
	defer t.mu.Unlock()
	name := t.names[number]
	if number >= firstTransient {
		t.transient.Get(name) // counts as a use
	}
	return name
}

func (t *table) Lookup(s *session.Session, name string) ([]netip.Addr, bool) {
	switch p := s.Policy; {
	case p.NamesHost(name) || p.ReachesAnyHost() && p.Diverted.HasHost(name):
		return t.placeholders(name), true
	case p.ReachesAnyHost() && !p.Diverted.All && !p.InDomains(name):
		addrs, err := route.Resolve(name)
		return addrs, err == nil
	}
	return t.transientPlaceholders(name), true // the name is judged, with its port, when it is dialled
}

func (t *table) HostsFile(p *policy.Policy, machine string) string {
	if !p.UsesHostsResolver() {
		return t.list(p.HostNames(), machine)
	}
	own, _ := os.ReadFile(policy.HostsFile)
	diverted := slices.DeleteFunc(p.HostNames(), func(host string) bool { return !p.Diverted.HasHost(host) })
	return withoutNames(string(own), diverted) + t.list(diverted, "")
}

// list returns a hosts file that gives some names their placeholder addresses.
func (t *table) list(granted []string, machine string) string {
	var lines strings.Builder
	for _, name := range granted {
		for _, addr := range t.placeholders(name) {
			// Resolvers do not all take "host" and "host." for one name.
			fmt.Fprintf(&lines, "%s %s %s.\n", addr, name, name)
		}
		if strings.EqualFold(name, machine) {
			machine = ""
		}
	}
	return hostsFileWith(lines.String(), machine)
}

func withoutNames(hostsFile string, unwanted []string) string {
	isUnwanted := func(word string) bool {
		return slices.Contains(unwanted, strings.ToLower(strings.TrimSuffix(word, ".")))
	}
	var text strings.Builder
	for line := range strings.Lines(hostsFile) {
		text.WriteString(strings.Join(slices.DeleteFunc(strings.Fields(line), isUnwanted), " ") + "\n")
	}
	return text.String()
}
