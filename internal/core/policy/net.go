package policy

import (
	"net/netip"
	"slices"

	"github.com/contain/contain/grant"
)

// WithDefaultPort gives a well-known scheme its port. The scheme itself is
// dropped: nothing checks it on the wire, so it must not narrow a child either.
func WithDefaultPort(facet grant.Facet) grant.Facet {
	endpoint := facet.Endpoint()
	if endpoint.Scheme == "" {
		return facet
	}
	if endpoint.Port == 0 {
		endpoint.Port = map[string]uint16{"http": 80, "https": 443, "ssh": 22}[endpoint.Scheme]
	}
	endpoint.Scheme = ""
	return grant.MustParse(NetSpec(facet.Mode(), endpoint)).Facets()[0]
}

// NetSpec returns the spec that grants connecting to, or listening on, an endpoint.
func NetSpec(mode grant.Mode, endpoint grant.Endpoint) string {
	return "net:" + string(mode) + ":" + endpoint.String()
}

// AllowsNet returns a facet that covers an endpoint, if there is one. An
// endpoint with no port is covered only by a facet for any port.
func (p *Policy) AllowsNet(mode grant.Mode, to grant.Endpoint) (grant.Facet, bool) {
	for _, host := range hostsCovering(to.Host) {
		for _, port := range [...]uint16{to.Port, 0} {
			if facet, ok := p.net[netKey{mode, host, port}]; ok {
				return facet, true
			}
		}
	}
	return grant.Facet{}, false
}

type netKey struct {
	mode grant.Mode
	host string
	port uint16
}

// hostsCovering returns the spellings under which a host may have been granted.
func hostsCovering(host string) []string {
	switch host {
	case "127.0.0.1", "::1":
		return []string{host, "localhost", "*"}
	case "0.0.0.0", "::":
		// Go binds the second when asked for the first.
		return []string{"0.0.0.0", "::", "*"}
	}
	return []string{host, "*"}
}

// HasNet reports whether there is any net facet.
func (p *Policy) HasNet() bool { return len(p.net) > 0 }

// OpenNetwork reports whether every host and port may be reached, which opens UDP too.
func (p *Policy) OpenNetwork() bool {
	_, open := p.net[netKey{grant.Connect, "*", 0}]
	return open
}

// MayResolve reports whether some port of a named host may be reached, and
// whether that is because any host may.
func (p *Policy) MayResolve(name string) (allowed, anyHost bool) {
	for key := range p.net {
		allowed = allowed || key.host == name
		anyHost = anyHost || key.host == "*" && key.mode == grant.Connect
	}
	return allowed || anyHost, anyHost && !allowed
}

// HostNames returns the names in the net facets, apart from localhost.
func (p *Policy) HostNames() (names []string) {
	for key := range p.net {
		if _, err := netip.ParseAddr(key.host); err != nil && key.host != "*" && key.host != "localhost" {
			names = append(names, key.host)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// NeedsResolver reports whether lookups only work through the supervisor.
func (p *Policy) NeedsResolver() bool {
	_, anyHost := p.MayResolve("")
	return !p.OpenNetwork() && (anyHost || len(p.HostNames()) > 0)
}

// Listens reports whether any address may be listened on.
func (p *Policy) Listens() bool {
	for key := range p.net {
		if key.mode == grant.Listen {
			return true
		}
	}
	return false
}
