package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/contain/contain/grant"
)

// Domain is a standing approval of a name and of those beneath it. A port of zero means any.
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
