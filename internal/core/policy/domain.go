package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/contain/contain/grant"
)

// Domain is a standing approval of a name and of those beneath it. A port of zero means any.
type Domain struct {
	grant.Endpoint
	Origin string
}

// ParseDomain takes NAME[:PORT]. It also takes the spellings of other tools, "*.NAME" and ".NAME".
func ParseDomain(text, origin string) (Domain, error) {
	facet, err := ParseHost(strings.TrimPrefix(strings.TrimPrefix(text, "*."), "."))
	name := facet.Endpoint().Host
	if suffix, _ := publicsuffix.PublicSuffix(name); err == nil && HostOf(facet) != Name {
		err = errors.New("it is not a name; grant it with net:connect")
	} else if err == nil && suffix == name {
		err = errors.New("it is a public suffix, beneath which anyone can have a name; name a domain under it")
	}
	if err != nil {
		return Domain{}, fmt.Errorf("cannot admit the domain %q: %w", text, err)
	}
	return Domain{facet.Endpoint(), origin}, nil
}

// ParseHost returns the facet for connecting to [SCHEME://]HOST[:PORT]. Its error does not speak of specs.
func ParseHost(text string) (grant.Facet, error) {
	if text == "" {
		return grant.Facet{}, errors.New("the host is missing")
	}
	facets, err := grant.ParseSpec("net:connect:" + text)
	if bad, ok := errors.AsType[*grant.SpecError](err); ok {
		return grant.Facet{}, errors.New(bad.Reason)
	}
	return WithDefaultPort(facets[0]), nil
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

// Secret is a variable whose value the relay puts into requests to some hosts. The policy never has that value.
type Secret struct {
	Name   string
	Hosts  []grant.Endpoint
	Origin string
	// SignInHosts are those of the hosts at which the outermost session may send other credentials too.
	SignInHosts []grant.Endpoint
	// IsWithheld says that the session cannot use the value. Its requests to the hosts are still checked.
	IsWithheld bool
}

// IsWithin reports whether another secret is this one, for the same hosts or more.
func (s Secret) IsWithin(other Secret) bool {
	return s.Name == other.Name && !other.IsWithheld && !slices.ContainsFunc(s.Hosts, func(to grant.Endpoint) bool { return !slices.Contains(other.Hosts, to) })
}

// IsSameHost reports whether a connection to one endpoint is a connection to a granted one, under any of its names.
func IsSameHost(granted, to grant.Endpoint) bool {
	return granted.Port == to.Port && (granted.Host == to.Host || slices.Contains(aliases[granted.Host], to.Host))
}

// HasSecretFor reports whether a secret goes to some port of a host.
func (p *Policy) HasSecretFor(host string) bool {
	return slices.ContainsFunc(p.Secrets, func(s Secret) bool {
		return slices.ContainsFunc(s.Hosts, func(e grant.Endpoint) bool { return e.Host == host })
	})
}
