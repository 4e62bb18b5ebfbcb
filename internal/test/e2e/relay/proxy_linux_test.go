package relay

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// These tests name hosts that only the proxy knows. They have a network of their own, so that no mistake could send a
// query elsewhere.

func TestProxyCarriesOnlyGrantedHosts(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		c := companyOn(f)
		for _, scheme := range []string{"http", "https"} {
			p, other := c.newProxy(scheme), f.LoopbackGreeter("other")
			p.hosts.Store(APIHost+":22", f.LoopbackGreeter("SSH-2.0").Address)
			p.hosts.Store("other.test:22", other.Address)
			granted := c.launching("--proxy="+p.url, MayConnect(APIHost))
			r := granted.Probe("fetch", APIHost+":22", "then", "lookup", APIHost, 22, "then", "greeting", "@2").
				Answers("ok SSH-2.0")
			assert.Equal(t, "proxy", lastConnect(r).Enforcement.Route)
			granted.Probe("fetch", "other.test:22").Answers("ENODATA").DeniedFor("connect", "net:connect:other.test")
			assert.Equal(t, []string{"CONNECT " + APIHost + ":22"}, p.requests())
			assert.Zero(t, other.Visits())

			for _, wide := range []string{MayConnect("*:22"), "--domain=other.test"} {
				c.launching("--proxy=env", "--fast", wide).Env("HTTPS_PROXY="+p.url).
					Probe("fetch", "other.test:22").Answers("ok other")
			}
			nonBlocking := Call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
			connect := []any{"connect", "@2", "@1"}
			granted.Probe(Steps([]any{"lookup", APIHost, 22}, nonBlocking, append([]any{"attempt"}, connect...),
				connect)...).Answers("ok")
			granted.Nest(MayConnect(APIHost)).Probe("fetch", APIHost+":22").Answers("ok SSH-2.0")
			f.AsProject(MayConnect(APIHost)).Env("https_proxy="+p.url, "SSL_CERT_FILE="+c.caFile).
				Probe("fetch", APIHost+":22").Answers("ok SSH-2.0")
		}
		assert.Empty(t, zone.Queries())

		p := c.newProxy("http")
		p.hosts.Store("other.test:22", f.LoopbackGreeter("other").Address)
		c.launching("--proxy="+p.url, MayConnect("*")).Probe("fetch", "other.test:22").Answers("ok other")
	})
}

func TestProxyIsNeitherSeenNorReached(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		c := companyOn(f)
		p := c.newProxy("http")
		_, port, _ := net.SplitHostPort(p.address)
		zone.Set("proxy.test", "127.0.0.1")
		zone.Set("alias.test", "127.0.0.1")
		named := strings.Replace(p.url, "127.0.0.1", "proxy.test", 1)
		open := c.launching("--proxy=env", MayConnect("*"), "-e", "*").Env("https_proxy="+named, "no_proxy=alias.test")
		for _, host := range []string{"proxy.test", "127.0.0.1", "localhost", "0.0.0.0", "alias.test"} {
			r := open.Probe("fetch", host+":"+port).Answers("EACCES")
			assert.Contains(t, r.Blocked("connect", "").Policy.Reason, "goes through the proxy")
			assert.NotContains(t, r.Stderr, "--grant")
		}
		assert.Empty(t, p.requests())
		r := open.Nest("--audit", f.Path("inner.jsonl"), "-e", "*").Probe("env").Succeeds()
		assert.NotContains(t, r.Stdout+f.Read("inner.jsonl"), "proxy.test")

		run := c.launching("--proxy", named, MayConnect(APIHost)).Start(ProbePath, "env", "then", "wait").Await("ok")
		assert.Zero(t, relayPID(run.PID()), "nothing has needed a relay yet")
		line := f.Read(fmt.Sprintf("/proc/%d/cmdline", run.PID()))
		assert.NotContains(t, line+run.Wait().Stderr+f.Read(run.Log), "ssword")
		assert.Contains(t, f.Read(run.Log), "http://proxy.test:"+port)
	})
}

func TestProxyRefusalIsReportedAsThat(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		c := companyOn(f)
		p := c.newProxy("http")
		zone.Set(APIHost, "127.0.0.2")
		direct := f.Greeter("tcp", "127.0.0.2:443", "direct")
		for url, cause := range map[string]string{
			p.url:                         "the proxy refused it (403 Forbidden)",
			p.address:                     "the proxy refused the login (407",
			"http://" + f.VacantAddress(): "the proxy cannot be reached: connection refused",
		} {
			r := c.launching("--proxy="+url, MayConnect(APITLS)).Probe("lookup", APIHost, 443, "then", "greeting", "@1")
			assert.Contains(t, []string{"ECONNREFUSED", "ECONNRESET"}, r.Answer()) // the second if the answer was slow
			assert.Contains(t, r.Stderr, APITLS+" is granted, but could not be reached: "+cause)
			assert.NotContains(t, r.Stderr, "blocked")
		}
		assert.Zero(t, direct.Visits())

		c.launching("--proxy=env", MayConnect(APITLS)).Env("https_proxy="+p.url, "NO_PROXY=.example.test").
			Probe("fetch", APITLS).Answers("ok direct")
		f.AsProject("--proxy=none", MayConnect(APITLS)).Env("https_proxy="+p.url).
			Probe("fetch", APITLS).Answers("ok direct")
		r := c.launching(MayConnect("absent.test")).Env("https_proxy="+p.url).Probe("fetch", "absent.test:443")
		assert.Contains(t, r.Stderr, " --proxy env\n")
	})
}

func TestToolsWorkThroughAProxy(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		f.NeedTools("curl")
		c := companyOn(f)
		p, a := c.newProxy("https"), c.newAPI("", checkKey)
		p.hosts.Store(APITLS, a.host)
		through := func(flags ...string) Runner { return c.launching(append(flags, "--proxy="+p.url)...) }

		through(MayConnect(APIHost+":80")).Sh(`curl -s http://$1/a http://$1/b; `+
			`curl -sH 'Host: other.test' http://$1/; curl -s --request-target http://other.test/ http://$1`, APIHost).
			Prints("fetched http://" + APIHost + "/a\nfetched http://" + APIHost + "/b\n" +
				strings.Repeat("contain: a request named another host\n", 2))
		through(MayConnect(APIHost+":80")).Sh(`curl -s http://$1/echo; curl -sX trace http://$1/`, APIHost).
			Prints("Basic " + strings.Repeat("x", 24) + "\ncontain: the relay passes no trace request\n")
		through(MayConnect(APITLS), RO(c.caFile)).Sh(`curl -sS --cacert "$2" https://$1`, APIHost, c.caFile).
			Prints("wrong key\n")
		through("--secret=KEY="+APIHost).Sh(`curl -sS -u me:$KEY https://$1`, APIHost).Prints("right key\n")
		assert.NotContains(t, strings.Join(p.requests(), " "), "other.test")
		assert.Empty(t, zone.Queries())

		// With the network open and no proxy, a secret's host is the only one that is diverted.
		c.newAPI("127.0.0.4:443", checkKey)
		zone.Set(APIHost, "127.0.0.4")
		zone.Set("other.example.test", "127.0.0.4")
		for _, wide := range []string{"*", "*:443"} {
			c.launching(MayConnect(wide), "--secret=KEY="+APIHost).
				Sh(`for h in api other; do curl -sS -u me:$KEY https://$h.example.test; done`).
				Prints("right key\nwrong key\n")
		}
	})
}
