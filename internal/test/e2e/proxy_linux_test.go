package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

// These tests name hosts that only the proxy knows. They have a network of their own, so that no mistake could send a query elsewhere.

func TestProxyCarriesOnlyGrantedHosts(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		c := f.newCompany()
		for _, scheme := range []string{"http", "https"} {
			p, other := c.newProxy(scheme), f.loopbackGreeter("other")
			p.hosts.Store(apiHost+":22", f.loopbackGreeter("SSH-2.0").address)
			p.hosts.Store("other.test:22", other.address)
			granted := c.launching("--proxy="+p.url, mayConnect(apiHost))
			r := granted.probe("fetch", apiHost+":22", "then", "lookup", apiHost, 22, "then", "greeting", "@2").answers("ok SSH-2.0")
			assert.Equal(t, "proxy", r.lastConnect().Enforcement.Route)
			granted.probe("fetch", "other.test:22").answers("ENODATA").deniedFor("connect", "net:connect:other.test")
			assert.Equal(t, []string{"CONNECT " + apiHost + ":22"}, p.requests())
			assert.Zero(t, other.visits())

			for _, wide := range []string{mayConnect("*:22"), "--domain=other.test"} {
				c.launching("--proxy=env", "--fast", wide).env("HTTPS_PROXY="+p.url).probe("fetch", "other.test:22").answers("ok other")
			}
			nonBlocking := call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
			connect := []any{"connect", "@2", "@1"}
			granted.probe(steps([]any{"lookup", apiHost, 22}, nonBlocking, append([]any{"attempt"}, connect...), connect)...).answers("ok")
			granted.nest(mayConnect(apiHost)).probe("fetch", apiHost+":22").answers("ok SSH-2.0")
			f.asProject(mayConnect(apiHost)).env("https_proxy="+p.url, "SSL_CERT_FILE="+c.caFile).probe("fetch", apiHost+":22").answers("ok SSH-2.0")
		}
		assert.Empty(t, zone.queries())

		p := c.newProxy("http")
		p.hosts.Store("other.test:22", f.loopbackGreeter("other").address)
		c.launching("--proxy="+p.url, mayConnect("*")).probe("fetch", "other.test:22").answers("ok other")
	})
}

func TestProxyIsNeitherSeenNorReached(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		c := f.newCompany()
		p := c.newProxy("http")
		_, port, _ := net.SplitHostPort(p.address)
		zone.set("proxy.test", "127.0.0.1")
		zone.set("alias.test", "127.0.0.1")
		named := strings.Replace(p.url, "127.0.0.1", "proxy.test", 1)
		open := c.launching("--proxy=env", mayConnect("*"), "-e", "*").env("https_proxy="+named, "no_proxy=alias.test")
		for _, host := range []string{"proxy.test", "127.0.0.1", "localhost", "0.0.0.0", "alias.test"} {
			r := open.probe("fetch", host+":"+port).answers("EACCES")
			assert.Contains(t, r.blocked("connect", "").Policy.Reason, "goes through the proxy")
			assert.NotContains(t, r.stderr, "--grant")
		}
		assert.Empty(t, p.requests())
		r := open.nest("--audit", f.path("inner.jsonl"), "-e", "*").probe("env").succeeds()
		assert.NotContains(t, r.stdout+f.read("inner.jsonl"), "proxy.test")

		run := c.launching("--proxy", named, mayConnect(apiHost)).start(probePath, "env", "then", "wait").await("ok")
		assert.Zero(t, relayPID(run.pid()), "nothing has needed a relay yet")
		line := f.read(fmt.Sprintf("/proc/%d/cmdline", run.pid()))
		assert.NotContains(t, line+run.wait().stderr+f.read(run.log), "ssword")
		assert.Contains(t, f.read(run.log), "http://proxy.test:"+port)
	})
}

func TestProxyRefusalIsReportedAsThat(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		c := f.newCompany()
		p := c.newProxy("http")
		zone.set(apiHost, "127.0.0.2")
		direct := f.greeter("tcp", "127.0.0.2:443", "direct")
		for url, cause := range map[string]string{
			p.url:                         "the proxy refused it (403 Forbidden)",
			p.address:                     "the proxy refused the login (407",
			"http://" + f.vacantAddress(): "the proxy cannot be reached: connection refused",
		} {
			r := c.launching("--proxy="+url, mayConnect(apiTLS)).probe("lookup", apiHost, 443, "then", "greeting", "@1")
			assert.Contains(t, []string{"ECONNREFUSED", "ECONNRESET"}, r.answer()) // the second if the answer was slow
			assert.Contains(t, r.stderr, apiTLS+" is granted, but could not be reached: "+cause)
			assert.NotContains(t, r.stderr, "blocked")
		}
		assert.Zero(t, direct.visits())

		c.launching("--proxy=env", mayConnect(apiTLS)).env("https_proxy="+p.url, "NO_PROXY=.example.test").probe("fetch", apiTLS).answers("ok direct")
		f.asProject("--proxy=none", mayConnect(apiTLS)).env("https_proxy="+p.url).probe("fetch", apiTLS).answers("ok direct")
		r := c.launching(mayConnect("absent.test")).env("https_proxy="+p.url).probe("fetch", "absent.test:443")
		assert.Contains(t, r.stderr, " --proxy env\n")
	})
}

func TestToolsWorkThroughAProxy(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		f.needTools("curl")
		c := f.newCompany()
		p, a := c.newProxy("https"), c.newAPI("", checkKey)
		p.hosts.Store(apiTLS, a.host)
		through := func(flags ...string) runner { return c.launching(append(flags, "--proxy="+p.url)...) }

		through(mayConnect(apiHost+":80")).sh(`curl -s http://$1/a http://$1/b; curl -sH 'Host: other.test' http://$1/; curl -s --request-target http://other.test/ http://$1`, apiHost).
			prints("fetched http://" + apiHost + "/a\nfetched http://" + apiHost + "/b\n" + strings.Repeat("contain: a request named another host\n", 2))
		through(mayConnect(apiHost+":80")).sh(`curl -s http://$1/echo; curl -sX trace http://$1/`, apiHost).
			prints("Basic " + strings.Repeat("x", 24) + "\ncontain: the relay passes no trace request\n")
		through(mayConnect(apiTLS), ro(c.caFile)).sh(`curl -sS --cacert "$2" https://$1`, apiHost, c.caFile).prints("wrong key\n")
		through("--secret=KEY="+apiHost).sh(`curl -sS -u me:$KEY https://$1`, apiHost).prints("right key\n")
		assert.NotContains(t, strings.Join(p.requests(), " "), "other.test")
		assert.Empty(t, zone.queries())

		// With the network open and no proxy, a secret's host is the only one that is diverted.
		c.newAPI("127.0.0.4:443", checkKey)
		zone.set(apiHost, "127.0.0.4")
		zone.set("other.example.test", "127.0.0.4")
		for _, wide := range []string{"*", "*:443"} {
			c.launching(mayConnect(wide), "--secret=KEY="+apiHost).sh(`for h in api other; do curl -sS -u me:$KEY https://$h.example.test; done`).prints("right key\nwrong key\n")
		}
	})
}
