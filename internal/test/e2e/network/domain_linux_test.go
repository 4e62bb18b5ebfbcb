package network

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// publicAddress is from a range that is kept for documentation, and exists only in a test's own network.
const publicAddress = "192.0.2.7"

func TestDomainAdmitsTheNamesBeneathIt(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		host := f.Greeter("tcp", publicAddress+":443", "reached")
		otherPort := f.Greeter("tcp", publicAddress+":444", "other port")
		for _, name := range []string{"example.test", "a.b.example.test", "badexample.test", "example.test.evil.test"} {
			zone.Set(name, publicAddress)
		}
		for _, mode := range []string{"--fast", "--report"} {
			granted := f.Contain(mode, "--domain=example.test:443")
			granted.Probe("fetch", "badexample.test:443").Answers("ENODATA").
				DeniedFor("connect", "net:connect:badexample.test")
			granted.Probe("fetch", "example.test.evil.test:443").Answers("ENODATA")
			granted.Probe("fetch", "example.test:444").Answers("EACCES")
			granted.Probe("fetch", host.Address).Answers("EACCES")
			granted.Probe("look-up-many", "example.test", 20_000).Answers("ok 20000")
		}
		assert.Zero(t, host.Visits()+otherPort.Visits())
		assert.Empty(t, zone.Queries(), "a lookup alone sent something")

		profile := f.Write(f.Decoy+"/domain.toml", "version = 1\ndomains = [\"*.Example.test\"]\n")
		r := f.Contain("-p", profile).Probe("fetch", "a.b.example.test:443", "then", "fetch", "a.b.example.test:443",
			"then", "fetch", "example.test:444").
			Prints("ok reached\nok reached\nok other port\n")
		var admitted []Change
		for _, rec := range r.Records {
			if rec.Type == "change" {
				admitted = append(admitted, rec.Change)
			}
		}
		assert.Equal(t, []Change{
			{Action: "admit", Specs: []string{"net:connect:a.b.example.test:443"}},
			{Action: "admit", Specs: []string{"net:connect:example.test:444"}},
		}, admitted)

		r = f.Contain(MayConnect("edge1.example.test")).Probe("fetch", "edge2.example.test:443")
		assert.Contains(t, r.Stderr, "--domain example.test admits")
	}, "add-address", publicAddress, "then")
}

func TestDomainLeadsToNoInternalAddressByDNS(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		inner := f.Greeter("tcp", "127.0.0.2:443", "inner")
		f.Greeter("tcp", publicAddress+":443", "public")
		granted := f.Contain("--domain=example.test")
		for _, addr := range []string{"127.0.0.2", "10.0.0.1", "169.254.7.7", "0.0.0.0", "[fd00::1]"} {
			zone.Set(APIHost, strings.Trim(addr, "[]"))
			granted.Probe("fetch", APITLS).Answers("EACCES").DeniedFor("connect", "net:connect:"+addr+":443")
		}
		zone.Set(APIHost, "127.0.0.2", publicAddress)
		granted.Probe("fetch", APITLS).Answers("ok public")
		zone.Set(APIHost, "127.0.0.2")
		f.Launching("--domain=example.test").Nest(MayConnect(APITLS)).Probe("fetch", APITLS).Answers("EACCES")
		assert.Zero(t, inner.Visits())

		f.Contain("--domain=example.test", MayConnect(inner.Address)).Probe("fetch", APITLS).Answers("ok inner")
		f.Contain("--domain=example.test", MayConnect(APITLS)).Probe("fetch", APITLS).Answers("ok inner")
		f.Greeter("tcp", "127.0.0.4:443", "listed")
		f.Contain("--domain=listed.test").Probe("fetch", "listed.test:443").Answers("ok listed")
	}, "add-address", publicAddress, "then")
}

func TestDomainInChildSessions(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		host := f.Greeter("tcp", publicAddress+":443", "reached")
		zone.Set(APIHost, publicAddress)
		zone.Set("other.test", publicAddress)
		parent := f.Launching("--domain=example.test:443")
		parent.Nest().Probe("fetch", APITLS).Answers("ENODATA")
		parent.Nest("--domain=b.example.test").Probe("fetch", APITLS).Answers("ENODATA")
		assert.Contains(t, parent.Nest("--domain=other.test").Probe("fetch", "other.test:443").Answers("EACCES").Stderr,
			"the domain other.test is narrowed")
		f.Launching("--domain=example.test", "--children=fs:ro:"+BinDir).Probe(AsTool("fetch", APITLS)...).
			Answers("ENODATA")
		assert.Zero(t, host.Visits())
		for _, flag := range []string{"--domain=" + APITLS, MayConnect(APITLS), MayConnect(APIHost), MayConnect("*")} {
			parent.Nest(flag).Probe("fetch", APITLS).Answers("ok reached")
		}
	}, "add-address", publicAddress, "then")
}

func TestDomainThatAnyoneCouldJoinIsRefused(t *testing.T) {
	f := NewFixture(t)
	for flag, message := range map[string]string{
		"--domain=com": "public suffix", "--domain=co.uk:443": "public suffix", "--domain=*.github.io": "public suffix",
		"--domain=test": "public suffix",
		"--domain=*":    "not a name", "--domain=192.0.2.1": "not a name", "--domain=": "host is missing",
		"--domain=a.test/x":          "no path",
		MayConnect("*.example.test"): "--domain",
	} {
		assert.Contains(t, f.Contain(flag).Probe("env").Exits(125).Stderr, message, flag)
	}
}
