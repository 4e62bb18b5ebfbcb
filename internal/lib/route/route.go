// Package route is what the rooms that make connections share. It chooses how an allowed connection gets to its host,
// resolves and vets names, and lists the hosts that were not reached.
package route

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/option"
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

// NeedsAuthorizer returns the refusal of a setting that changes how hosts are reached, in a run with no authorizer.
func NeedsAuthorizer() error {
	return option.Errorf("%s, %s and %s need the authorizer, so they cannot go with %s",
		option.Domain, option.Proxy, option.Secret, option.KernelOnly)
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
// beneath a domain chooses its addresses, so addresses on this machine or its network need their own facet.
func Vet(s *session.Session, to grant.Endpoint, addrs []netip.Addr) (fit []netip.Addr, barred []grant.Endpoint) {
	for _, addr := range addrs {
		at := grant.Endpoint{Host: addr.String(), Port: to.Port}
		needsFacet := isInternal(addr) && lacksAddress(s, to, at) && !isInHostsFile(to.Host, addr)
		if needsFacet || Refusal(s, at) != "" {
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
		_, isGranted := s.Policy.AllowsNet(grant.Connect, address)
		if isByDomain && !isGranted && !s.Learning {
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
	// The shared address space of carriers and VPNs has cloud metadata too.
	others := []string{"0.0.0.0/8", "100.64.0.0/10", "fec0::/10", "64:ff9b:1::/48"}
	return !addr.IsGlobalUnicast() || addr.IsPrivate() || slices.ContainsFunc(others, isIn)
}

func isInHostsFile(name string, addr netip.Addr) bool {
	text, _ := os.ReadFile(policy.HostsFile)
	for line := range strings.Lines(strings.ToLower(string(text))) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) > 1 && (slices.Contains(words[1:], name) || slices.Contains(words[1:], name+".")) {
			if listed, err := netip.ParseAddr(words[0]); err == nil && listed.Unmap() == addr {
				return true
			}
		}
	}
	return false
}

// maxUnreached bounds the hosts that an end record lists.
const maxUnreached = 16

// failures is what a session has failed to reach. No other lock is taken under mu.
type failures struct {
	mu   sync.Mutex
	list []esauth.Unreached
}

// NoteDial takes the result of a connection that a facet allowed, before the caller learns the result.
// The failure is "" for a success. Only the last connection to each host and port counts.
func NoteDial(s *session.Session, to grant.Endpoint, failure string) {
	if policy.HostOf(policy.NetFacet(grant.Connect, to)) == policy.Loopback {
		to.Host = "localhost" // clients try each of its addresses
	}
	f, target := session.State[failures](s), to.String()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.list = slices.DeleteFunc(f.list, func(u esauth.Unreached) bool { return u.Target == target })
	if failure != "" && len(f.list) < maxUnreached {
		f.list = append(f.list, esauth.Unreached{Target: target, Error: failure})
	}
}

// Unreached lists the hosts to which the session's last connection failed.
func Unreached(s *session.Session) []esauth.Unreached {
	f := session.State[failures](s)
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.list)
}
