package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// publicAddress is from a range that is kept for documentation, and exists only in a test's own network.
const publicAddress = "192.0.2.7"

func TestDomainAdmitsTheNamesBeneathIt(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		host, otherPort := f.greeter("tcp", publicAddress+":443", "reached"), f.greeter("tcp", publicAddress+":444", "other port")
		for _, name := range []string{"example.test", "a.b.example.test", "badexample.test", "example.test.evil.test"} {
			zone.set(name, publicAddress)
		}
		for _, mode := range []string{"--fast", "--report"} {
			granted := f.contain(mode, "--domain=example.test:443")
			granted.probe("fetch", "badexample.test:443").answers("ENODATA").deniedFor("connect", "net:connect:badexample.test")
			granted.probe("fetch", "example.test.evil.test:443").answers("ENODATA")
			granted.probe("fetch", "example.test:444").answers("EACCES")
			granted.probe("fetch", host.address).answers("EACCES")
			granted.probe("look-up-many", "example.test", 20_000).answers("ok 20000")
		}
		assert.Zero(t, host.visits()+otherPort.visits())
		assert.Empty(t, zone.queries(), "a lookup alone sent something")

		profile := f.write(f.decoy+"/domain.toml", "version = 1\ndomains = [\"*.Example.test\"]\n")
		r := f.contain("-p", profile).probe("fetch", "a.b.example.test:443", "then", "fetch", "a.b.example.test:443", "then", "fetch", "example.test:444").
			prints("ok reached\nok reached\nok other port\n")
		var admitted []change
		for _, rec := range r.records {
			if rec.Type == "change" {
				admitted = append(admitted, rec.Change)
			}
		}
		assert.Equal(t, []change{{"admit", []string{"net:connect:a.b.example.test:443"}}, {"admit", []string{"net:connect:example.test:444"}}}, admitted)

		r = f.contain(mayConnect("edge1.example.test")).probe("fetch", "edge2.example.test:443")
		assert.Contains(t, r.stderr, "--domain example.test admits")
	}, "add-address", publicAddress, "then")
}

func TestDomainLeadsToNoInternalAddressByDNS(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		inner := f.greeter("tcp", "127.0.0.2:443", "inner")
		f.greeter("tcp", publicAddress+":443", "public")
		granted := f.contain("--domain=example.test")
		for _, addr := range []string{"127.0.0.2", "10.0.0.1", "169.254.7.7", "0.0.0.0", "[fd00::1]"} {
			zone.set(apiHost, strings.Trim(addr, "[]"))
			granted.probe("fetch", apiTLS).answers("EACCES").deniedFor("connect", "net:connect:"+addr+":443")
		}
		zone.set(apiHost, "127.0.0.2", publicAddress)
		granted.probe("fetch", apiTLS).answers("ok public")
		zone.set(apiHost, "127.0.0.2")
		f.launching("--domain=example.test").nest(mayConnect(apiTLS)).probe("fetch", apiTLS).answers("EACCES")
		assert.Zero(t, inner.visits())

		f.contain("--domain=example.test", mayConnect(inner.address)).probe("fetch", apiTLS).answers("ok inner")
		f.contain("--domain=example.test", mayConnect(apiTLS)).probe("fetch", apiTLS).answers("ok inner")
		f.greeter("tcp", "127.0.0.4:443", "listed")
		f.contain("--domain=listed.test").probe("fetch", "listed.test:443").answers("ok listed")
	}, "add-address", publicAddress, "then")
}

func TestDomainInChildSessions(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		host := f.greeter("tcp", publicAddress+":443", "reached")
		zone.set(apiHost, publicAddress)
		zone.set("other.test", publicAddress)
		parent := f.launching("--domain=example.test:443")
		parent.nest().probe("fetch", apiTLS).answers("ENODATA")
		parent.nest("--domain=b.example.test").probe("fetch", apiTLS).answers("ENODATA")
		assert.Contains(t, parent.nest("--domain=other.test").probe("fetch", "other.test:443").answers("EACCES").stderr, "the domain other.test is narrowed")
		f.launching("--domain=example.test", "--children=fs:ro:"+binDir).probe(asTool("fetch", apiTLS)...).answers("ENODATA")
		assert.Zero(t, host.visits())
		for _, flag := range []string{"--domain=" + apiTLS, mayConnect(apiTLS), mayConnect(apiHost), mayConnect("*")} {
			parent.nest(flag).probe("fetch", apiTLS).answers("ok reached")
		}
	}, "add-address", publicAddress, "then")
}

func TestDomainThatAnyoneCouldJoinIsRefused(t *testing.T) {
	f := newFixture(t)
	for flag, message := range map[string]string{
		"--domain=com": "public suffix", "--domain=co.uk:443": "public suffix", "--domain=*.github.io": "public suffix", "--domain=test": "public suffix",
		"--domain=*": "not a name", "--domain=192.0.2.1": "not a name", "--domain=": "host is missing", "--domain=a.test/x": "no path",
		mayConnect("*.example.test"): "--domain",
	} {
		assert.Contains(t, f.contain(flag).probe("env").exits(125).stderr, message, flag)
	}
}
