// Package route chooses the one way that an allowed connection takes: direct, through the company's proxy, or through the relay.
package route

import (
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/room/relay/proxy"
	"github.com/contain/contain/session"
)

// Kind names a route in records.
type Kind string

// The kinds of route.
const (
	Direct  Kind = ""
	Proxied Kind = "proxy"
	Relayed Kind = "relay"
)

// Route is how one connection gets to its host.
type Route struct {
	To grant.Endpoint
	// Proxy, if not nil, makes the connection to the host.
	Proxy *proxy.Server `json:",omitempty"`
	// Secrets are the variables that have a value for the host. With none, TLS is left alone.
	Secrets []string `json:",omitempty"`
	// Swapped are those of them that this session may use.
	Swapped []string `json:",omitempty"`
	// AdmitsSignIn says that the session is an agent, which has credentials of its own for the host.
	AdmitsSignIn bool `json:",omitempty"`
}

// Choose returns the route from a session to a host.
func Choose(s *session.Session, to grant.Endpoint) Route {
	r := Route{To: to}
	for _, secret := range s.Policy.Secrets {
		i := slices.IndexFunc(secret.Hosts, func(host grant.Endpoint) bool { return policy.IsSameHost(host, to) })
		if i < 0 || r.Secrets != nil && r.To != secret.Hosts[i] {
			continue
		}
		r.To, r.Secrets = secret.Hosts[i], append(r.Secrets, secret.Name)
		if !secret.IsWithheld {
			r.Swapped = append(r.Swapped, secret.Name)
		}
		if s.Parent == nil && slices.Contains(secret.SignInHosts, r.To) {
			r.AdmitsSignIn = true
		}
	}
	r.Proxy = s.Policy.Proxy.For(r.To)
	return r
}

// Kind says which of the three routes this is.
func (r Route) Kind() Kind {
	switch {
	case r.Secrets != nil:
		return Relayed
	case r.Proxy != nil:
		return Proxied
	}
	return Direct
}

// ProxyRefusal is why a session cannot connect to the proxy itself. Through it every host could be reached.
const ProxyRefusal = "contain itself goes through the proxy, and the command may not; remove the tool's own proxy setting"

// IsProxy reports whether an endpoint is a proxy of the session's, by name or by address. Port zero stands for any.
func IsProxy(s *session.Session, to grant.Endpoint) bool {
	return slices.ContainsFunc(s.Policy.Proxy.Servers(), func(server *proxy.Server) bool {
		if to.Port != 0 && to.Port != server.Address.Port {
			return false
		}
		addr, err := netip.ParseAddr(to.Host)
		if err != nil {
			return to.Host == server.Address.Host
		}
		own, _ := Resolve(server.Address.Host)
		// A proxy on this machine may listen on all of loopback.
		return slices.ContainsFunc(own, func(a netip.Addr) bool {
			return a == addr || a.IsLoopback() && (addr.IsLoopback() || addr.IsUnspecified())
		})
	})
}

// Vet parts the addresses of a name into those that the session may be led to, and the rest. Whoever controls a name
// beneath a domain chooses its addresses, so those on this machine or its network need a facet of their own.
func Vet(s *session.Session, to grant.Endpoint, addrs []netip.Addr) (fit []netip.Addr, barred []grant.Endpoint) {
	for _, addr := range addrs {
		at := grant.Endpoint{Host: addr.String(), Port: to.Port}
		if IsProxy(s, at) || isInternal(addr) && lacksAddress(s, to, at) && !isInHostsFile(to.Host, addr) {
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
