package policy

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
)

// This file alone knows which hosts are special. Whether one pattern covers another is left to package grant.

// aliases are the addresses that a granted host stands for, besides itself.
var aliases = map[string][]string{
	"localhost": {"127.0.0.1", "::1"},
	"0.0.0.0":   {"::"}, // Go binds :: when asked for 0.0.0.0
	"::":        {"0.0.0.0"},
}

var defaultPorts = map[string]uint16{"http": 80, "https": 443, "ssh": 22, "ws": 80, "wss": 443}

// HostKind is what the host of a net facet amounts to.
type HostKind uint8

// The kinds of host. A facet that is not a net facet has none.
const (
	AnyHost HostKind = iota + 1
	Loopback
	Address
	Name
)

// HostOf classifies the host of a facet.
func HostOf(facet grant.Facet) HostKind {
	host := facet.Endpoint().Host
	switch addr, err := netip.ParseAddr(host); {
	case host == "":
		return 0
	case host == "*", facet.Mode() == grant.Listen && addr.IsUnspecified():
		return AnyHost
	case host == "localhost" || slices.Contains(aliases["localhost"], host):
		return Loopback
	case err == nil:
		return Address
	}
	return Name
}

// WithDefaultPort gives a well-known scheme its port. The scheme itself is dropped: nothing checks a scheme on the
// wire, so a scheme must not narrow a child session either.
func WithDefaultPort(facet grant.Facet) grant.Facet {
	e := facet.Endpoint()
	if e.Scheme == "" {
		return facet
	}
	return NetFacet(facet.Mode(), grant.Endpoint{Host: e.Host, Port: cmp.Or(e.Port, defaultPorts[e.Scheme])})
}

// NetFacet returns the facet for an endpoint, or the zero Facet if none can name it.
func NetFacet(mode grant.Mode, endpoint grant.Endpoint) grant.Facet {
	facets, err := grant.ParseSpec("net:" + string(mode) + ":" + endpoint.String())
	if err != nil || facets[0].Endpoint() != endpoint {
		return grant.Facet{}
	}
	return facets[0]
}

// netRule is a granted facet, under its own host or under an alias.
type netRule struct{ pattern, granted grant.Facet }

func (p *Policy) addNet(facet grant.Facet) {
	p.net = append(p.net, netRule{facet, facet})
	for _, alias := range aliases[facet.Endpoint().Host] {
		pattern := NetFacet(facet.Mode(), grant.Endpoint{Host: alias, Port: facet.Endpoint().Port})
		p.net = append(p.net, netRule{pattern, facet})
	}
}

// AllowsNet returns the narrowest facet that covers an endpoint, or a literal facet if only a domain admits it.
// An endpoint with no port is covered only by a facet for any port.
func (p *Policy) AllowsNet(mode grant.Mode, to grant.Endpoint) (grant.Facet, bool) {
	if _, isAdmitted := p.ByDomainAlone(to); isAdmitted && mode == grant.Connect {
		literal := NetFacet(mode, to)
		return literal, literal.Kind() == grant.Net
	}
	return p.facetFor(mode, to)
}

func (p *Policy) facetFor(mode grant.Mode, to grant.Endpoint) (grant.Facet, bool) {
	wanted, best := NetFacet(mode, to), netRule{}
	for _, rule := range p.Now().net {
		covers := wanted.Kind() == grant.Net && rule.pattern.Covers(wanted)
		if covers && (best == netRule{} || best.pattern.Covers(rule.pattern)) {
			best = rule
		}
	}
	return best.granted, best != netRule{}
}

func (p *Policy) anyNet(test func(grant.Facet) bool) bool {
	return slices.ContainsFunc(p.Now().net, func(rule netRule) bool { return test(rule.granted) })
}

// HasNet reports whether there is any net facet or domain.
func (p *Policy) HasNet() bool { return len(p.Now().net)+len(p.Domains) > 0 }

// Listens reports whether any address may be listened on.
func (p *Policy) Listens() bool {
	return p.anyNet(func(f grant.Facet) bool { return f.Mode() == grant.Listen })
}

// OpenNetwork reports whether every host and port may be reached, which opens UDP too.
func (p *Policy) OpenNetwork() bool {
	return p.anyNet(func(f grant.Facet) bool {
		return f.Mode() == grant.Connect && HostOf(f) == AnyHost && f.Endpoint().Port == 0
	})
}

// ReachesAnyHost reports whether some port of every host may be reached.
func (p *Policy) ReachesAnyHost() bool {
	return p.anyNet(func(f grant.Facet) bool { return f.Mode() == grant.Connect && HostOf(f) == AnyHost })
}

// NamesHost reports whether a facet has this very host.
func (p *Policy) NamesHost(host string) bool {
	return p.anyNet(func(f grant.Facet) bool { return f.Endpoint().Host == host })
}

// HostNames returns the names in the net facets and of the diverted hosts, apart from localhost.
func (p *Policy) HostNames() (names []string) {
	for _, rule := range p.Now().net {
		if HostOf(rule.granted) == Name {
			names = append(names, rule.granted.Endpoint().Host)
		}
	}
	for _, to := range p.Diverted.Hosts {
		if HostOf(NetFacet(grant.Connect, to)) == Name && p.ReachesAnyHost() {
			names = append(names, to.Host)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// NeedsResolver reports whether lookups only work through the supervisor. A nil policy needs none.
func (p *Policy) NeedsResolver() bool {
	if p == nil {
		return false
	} else if p.UsesHostsResolver() {
		return p.Diverted.Hosts != nil
	}
	return p.ReachesAnyHost() || len(p.HostNames())+len(p.Domains) > 0
}

// UsesHostsResolver reports whether the session makes its own queries, as outside.
func (p *Policy) UsesHostsResolver() bool { return p.OpenNetwork() && !p.Diverted.All }

// Unless its network is open, a session reads its own versions of these files.
const (
	HostsFile    = "/etc/hosts"
	ResolverFile = "/etc/resolv.conf"
	HostConfFile = "/etc/host.conf"
)

// ResolverFiles are the files that set up name lookup.
var ResolverFiles = []string{HostsFile, ResolverFile, HostConfFile}

// Served returns the file that the supervisor serves to a reader of o, or nil if there is none.
// It goes by the directory entry, which may be a symlink or absent.
func (p *Policy) Served(o *resolve.Object) *resolve.Object {
	isPlainLookup := !o.WantsDir && !o.CutShort && !o.ByDescriptor
	for _, name := range ResolverFiles {
		isNamed := isPlainLookup && (o.Path == name || slices.Contains(o.Symlinks, name))
		if !isNamed || p.UsesHostsResolver() && (name != HostsFile || p.Diverted.Hosts == nil) {
			continue
		}
		if p.NeedsResolver() || p.Reach(o.Path).Root != nil {
			return &resolve.Object{Requested: o.Requested, Base: o.Base, Left: o.Left, Path: name, Served: true}
		}
	}
	return nil
}

// NarrowsToLoopback reports whether the session may listen on an endpoint, for this machine's use alone.
func (p *Policy) NarrowsToLoopback(e grant.Endpoint) bool {
	addr, err := netip.ParseAddr(e.Host)
	return p.Loopback && (e.Host == "*" || err == nil && (addr.IsLoopback() || addr.IsUnspecified()))
}

// IsSameHost reports whether an endpoint is a granted endpoint, under any of its names.
func IsSameHost(granted, to grant.Endpoint) bool {
	return granted.Port == to.Port && (granted.Host == to.Host || slices.Contains(aliases[granted.Host], to.Host))
}

// Domain is a standing approval of a name and of the names beneath it. A port of zero means any.
type Domain struct {
	grant.Endpoint
	Origin string
}

func (d Domain) hasName(name string) bool {
	return name == d.Host || strings.HasSuffix(name, "."+d.Host)
}

func (d Domain) has(to grant.Endpoint) bool {
	return d.hasName(to.Host) && (d.Port == 0 || d.Port == to.Port)
}

// InDomains reports whether some port of a name is admitted by a domain.
func (p *Policy) InDomains(name string) bool {
	return slices.ContainsFunc(p.Domains, func(d Domain) bool { return d.hasName(name) })
}

// ByDomainAlone returns the domain that admits an endpoint which no facet covers.
func (p *Policy) ByDomainAlone(to grant.Endpoint) (Domain, bool) {
	i := slices.IndexFunc(p.Domains, func(d Domain) bool { return d.has(to) })
	if i < 0 {
		return Domain{}, false
	}
	_, isCovered := p.facetFor(grant.Connect, to)
	return p.Domains[i], !isCovered
}

// CoversDomain reports whether a child session can have all of a domain.
func (p *Policy) CoversDomain(d Domain) bool {
	_, isOpen := p.facetFor(grant.Connect, grant.Endpoint{Host: "*", Port: d.Port})
	return isOpen || slices.ContainsFunc(p.Domains, func(own Domain) bool { return own.has(d.Endpoint) })
}

// shareOfDomains returns what a child that asks for some facets gets of this policy's domains.
func (p *Policy) shareOfDomains(asked []grant.Facet) (literals []grant.Facet, domains []Domain) {
	for _, d := range p.Domains {
		for _, facet := range asked {
			to := facet.Endpoint()
			port := cmp.Or(to.Port, d.Port)
			switch {
			case facet.Mode() != grant.Connect || d.Port != 0 && d.Port != port:
			case HostOf(facet) == AnyHost:
				domains = append(domains, Domain{grant.Endpoint{Host: d.Host, Port: port}, OriginParent})
			case d.hasName(to.Host):
				literals = append(literals, NetFacet(grant.Connect, grant.Endpoint{Host: to.Host, Port: port}))
			}
		}
	}
	return literals, domains
}
