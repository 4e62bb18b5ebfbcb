// Package route chooses the one way that an allowed connection takes, and resolves and vets the names of hosts.
package route

import (
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/session"
)

// Router takes over some of the connections of a tree of sessions. It acts with the supervisor's rights.
type Router interface {
	// Refusal returns why no session may connect to an endpoint whatever its grant, or "". Port zero stands for any.
	Refusal(to grant.Endpoint) string
	// Route returns nil for a connection that the supervisor is to make directly.
	Route(s *session.Session, to grant.Endpoint) Route
}

// Route is how one connection that is not direct gets to its host.
type Route interface {
	// Name is what records call the route.
	Name() string
	// Carry is lent the far end of the session's connection. Once settled is closed, hasFailed says whether the host
	// was not reached. If settled is nil, there is nothing to wait for.
	Carry(fd int) (settled <-chan struct{}, hasFailed func() bool, err error)
}

// SetRouter gives an outermost session, and all the sessions in it, a router. It must precede their first process.
func SetRouter(s *session.Session, r Router) { *session.State[Router](s) = r }

func routerOf(s *session.Session) Router { return *session.State[Router](s.Outermost()) }

// Choose asks the session's router, if it has one.
func Choose(s *session.Session, to grant.Endpoint) Route {
	if r := routerOf(s); r != nil {
		return r.Route(s, to)
	}
	return nil
}

// Refusal asks the session's router, if it has one.
func Refusal(s *session.Session, to grant.Endpoint) string {
	if r := routerOf(s); r != nil {
		return r.Refusal(to)
	}
	return ""
}

// Vet parts the addresses of a name into those that the session may be led to, and the rest. Whoever controls a name
// beneath a domain chooses its addresses, so those on this machine or its network need a facet of their own.
func Vet(s *session.Session, to grant.Endpoint, addrs []netip.Addr) (fit []netip.Addr, barred []grant.Endpoint) {
	for _, addr := range addrs {
		at := grant.Endpoint{Host: addr.String(), Port: to.Port}
		if Refusal(s, at) != "" || isInternal(addr) && lacksAddress(s, to, at) && !isInHostsFile(to.Host, addr) {
			barred = append(barred, at)
		} else {
			fit = append(fit, addr)
		}
	}
	return fit, barred
}

// lacksAddress reports whether some session has the name by a domain alone, and no facet for its address.
func lacksAddress(s *session.Session, name, address grant.Endpoint) bool {
	for ; s != nil; s = s.Parent {
		_, isByDomain := s.Policy.ByDomainAlone(name)
		if _, isGranted := s.Policy.AllowsNet(grant.Connect, address); isByDomain && !isGranted && !s.Learning {
			return true
		}
	}
	return false
}

func isInternal(addr netip.Addr) bool {
	isIn := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) }
	if bytes := addr.As16(); isIn("64:ff9b::/96") { // NAT64 leads to the IPv4 address in it
		return isInternal(netip.AddrFrom4([4]byte(bytes[12:])))
	}
	// Carriers' and VPNs' shared space has cloud metadata too.
	return !addr.IsGlobalUnicast() || addr.IsPrivate() || slices.ContainsFunc([]string{"0.0.0.0/8", "100.64.0.0/10", "fec0::/10", "64:ff9b:1::/48"}, isIn)
}

func isInHostsFile(name string, addr netip.Addr) bool {
	text, _ := os.ReadFile(policy.HostsFile)
	for line := range strings.Lines(strings.ToLower(string(text))) {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(line); len(words) > 1 && (slices.Contains(words[1:], name) || slices.Contains(words[1:], name+".")) {
			if listed, err := netip.ParseAddr(words[0]); err == nil && listed.Unmap() == addr {
				return true
			}
		}
	}
	return false
}
