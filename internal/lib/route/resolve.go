package route

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/getent"
)

// NoAddress is why a name that does not resolve was not reached.
const NoAddress = "this machine finds no address for the name"

// HeadStart is how long one of a name's addresses gets before the next is tried.
const HeadStart = 750 * time.Millisecond

// resolveTimeout is above what a resolver's own retries take.
const resolveTimeout = time.Minute

// Resolve looks a name up as the host would, afresh. A name with a dot is taken as written in full: under a search
// domain it would be another host than was granted.
func Resolve(name string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{addr}, nil
	}
	addrs, err, _ := lookups.Do(name, func() (any, error) { return lookUp(name) })
	return slices.Clone(addrs.([]netip.Addr)), err
}

// lookups lets a connect that a signal has restarted join its own lookup. Under a timer, new lookups never finish.
var lookups singleflight.Group

func lookUp(name string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(context.Background(), resolveTimeout)
	defer cancel()
	isFull := strings.Contains(name, ".")
	if settings, _ := os.ReadFile("/etc/nsswitch.conf"); usesModules(string(settings)) {
		if addrs, err := askLibrary(ctx, name, isFull); err == nil {
			return addrs, nil
		}
	}
	if isFull {
		name += "."
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	for i := range addrs {
		addrs[i] = addrs[i].Unmap()
	}
	return addrs, err
}

// usesModules reports whether hosts are looked up in more than the hosts file and DNS, which Go can do itself.
func usesModules(nsswitch string) bool {
	for line := range strings.Lines(nsswitch) {
		line, _, _ = strings.Cut(line, "#")
		if database, sources, _ := strings.Cut(line, ":"); strings.TrimSpace(database) == "hosts" {
			return slices.ContainsFunc(strings.Fields(sources), func(word string) bool {
				return word != "files" && word != "dns" && !strings.ContainsAny(word, "[=]")
			})
		}
	}
	return false
}

func askLibrary(ctx context.Context, name string, isFull bool) (addrs []netip.Addr, err error) {
	env := []string{"RES_OPTIONS=" + os.Getenv("RES_OPTIONS")}
	if isFull {
		env = append(env, "LOCALDOMAIN=") // a final dot would not do: the hosts file takes the dot literally
	}
	text, err := getent.Run(ctx, env, "ahosts", "--", name)
	for line := range strings.Lines(text) {
		first, _, _ := strings.Cut(line, " ")
		addr, err := netip.ParseAddr(first)
		if err == nil && !slices.Contains(addrs, addr.Unmap()) {
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs, err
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
	return policy.WithDefaultPort(facets[0]), nil
}
