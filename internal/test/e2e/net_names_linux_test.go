package e2e

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

const (
	apiHost = "api.example.test"
	apiTLS  = apiHost + ":443"
)

func TestNetGrantedNameAloneIsReached(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		zone.set(apiHost, "127.0.0.2")
		zone.set("other.test", "127.0.0.2")
		api, otherPort := f.greeter("tcp", "127.0.0.2:443", "api"), f.greeter("tcp", "127.0.0.2:444", "other port")
		for _, mode := range [][]string{nil, {"--fast"}} {
			granted := f.contain(append(mode, mayConnect(apiTLS))...)
			granted.probe("fetch", "other.test:443").answers("ENODATA").deniedFor("connect", "net:connect:other.test")
			granted.probe("fetch", "sub."+apiTLS).answers("ENODATA")
			granted.probe("fetch", apiHost+":444").answers("EACCES").deniedFor("connect", "net:connect:"+apiHost+":444")
			granted.probe("fetch", api.address).answers("EACCES").deniedFor("connect", "net:connect:"+api.address)
		}
		assert.Zero(t, api.visits()+otherPort.visits())
		assert.Empty(t, zone.queries())

		assert.Empty(t, f.contain(mayConnect(apiTLS)).probe("fetch", apiTLS).answers("ok api").stderr)
		f.contain("--fast", mayConnect(apiTLS)).probe("fetch", apiTLS).answers("ok api")
		f.contain(mayConnect("https://"+apiHost)).probe("fetch", apiTLS, "then", "fetch", apiHost+":444").prints("ok api\nEACCES\n")
		f.contain(mayConnect(apiHost)).probe("fetch", apiHost+":444").answers("ok other port")
		f.contain(mayConnect("API.Example.test:443")).probe("fetch", "api.EXAMPLE.TEST:443", "then", "fetch", apiHost+".:443").prints("ok api\nok api\n")
		assert.Equal(t, []string{apiHost}, zone.queries())
	})
}

func TestNetUngrantedNameIsReportedAndNeverAskedFor(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		zone.set("secret.test", "127.0.0.2")
		f.greeter("tcp", "127.0.0.2:80", "reached")
		var r result
		for _, flags := range [][]string{{mayConnect(apiTLS)}, {mayConnect("127.0.0.2")}, {mayListen("*")}, nil} {
			r = f.contain(flags...).probe("fetch", "secret.test:80").answers("ENODATA")
			assert.Contains(t, r.stderr, "--grant net:connect:secret.test")
		}
		f.contain(fast, noView).probe("fetch", "secret.test:80").answers("EACCES")
		f.contain(mayConnect(apiTLS)).probe("greeting", resolverAddress+":53").answers("EACCES")
		assert.Empty(t, zone.queries())
		f.contain(f.pasted(r, "connect")...).probe("fetch", "secret.test:80").answers("ok reached")
		assert.Equal(t, []string{"secret.test"}, zone.queries())
	})
}

func TestNetWildcards(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		zone.set(apiHost, "127.0.0.4")
		f.greeter("tcp", "127.0.0.4:443", "secure")
		plain := f.greeter("tcp", "127.0.0.4:80", "plain")
		datagram := call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM, 0)
		hosts := []string{apiHost, "listed.test", "127.0.0.4"}
		for _, host := range hosts {
			f.contain(mayConnect("*:443")).probe("fetch", host+":443", "then", "fetch", host+":80").prints("ok secure\nEACCES\n")
		}
		f.contain(mayConnect("*:443")).probe("fetch", "absent.test:443").answers("ENODATA")
		f.contain(mayConnect("*:443")).probe(datagram...).answers("EACCES")
		assert.Zero(t, plain.visits())

		open := f.contain(mayConnect("*"))
		for _, host := range hosts {
			open.probe("fetch", host+":80").answers("ok plain")
		}
		receiver := f.decoySocket(unix.AF_INET, unix.SOCK_DGRAM, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: 99})
		open.probe(steps(datagram, []any{"send-to", "@1", "127.0.0.1:99"})...).answers("ok")
		f.eventually("the datagram arrives", func() bool { return f.contacted(receiver) })
		open.probe("greet", "127.0.0.1:8000").answers("EACCES")
		open.probe(call(unix.SYS_SOCKET, unix.AF_PACKET, unix.SOCK_RAW, 0)...).answers("EACCES")
		open.probe("greeting", f.greeter("unix", "@outside", "no").address).answers("EACCES")
	})
}

func TestNetNameIsResolvedAtEachConnect(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		f.greeter("tcp", "127.0.0.2:443", "old")
		f.greeter("tcp", "127.0.0.3:443", "new")
		granted := f.contain(mayConnect(apiTLS))
		granted.probe("lookup", apiHost, 443, "then", "greeting", "@1").answers("EHOSTUNREACH")
		zone.set(apiHost, "127.0.0.2")
		p := granted.start(probePath, "fetch", apiTLS, "then", "wait", "then", "fetch", apiTLS).await("ready")
		zone.set(apiHost, "127.0.0.3")
		p.wait().prints("ok old\nready\nok\nok new\n")
	})
}

func TestNetNameWithADeadFirstAddress(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		// Resolvers put first the address that shares most with the source, 127.0.0.1.
		f.greeter("tcp", "127.0.0.200:443", "alive")
		f.stalledServer("127.0.0.3:443")
		zone.set("refusing.test", "127.0.0.2", "127.0.0.200")
		zone.set("silent.test", "127.0.0.3", "127.0.0.200")
		zone.set("dead.test", "127.0.0.2", "127.0.0.5")
		var runs []*process
		for _, host := range []string{"refusing.test", "silent.test"} {
			runs = append(runs, f.contain(mayConnect(host)).start(probePath, "fetch", host+":443"),
				f.contain(mayConnect(host)).start(probePath, "lookup", host, "443", "then", "greeting", "@1"))
		}
		for _, p := range runs {
			p.wait().answers("ok alive")
		}
		f.contain(mayConnect("dead.test")).probe("lookup", "dead.test", 443, "then", "greeting", "@1").answers("ECONNREFUSED")
	})
}

func TestNetNameWithOnlyIPv6(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		f.needIPv6()
		zone.set(apiHost, "::1")
		f.greeter("tcp", "[::1]:443", "six")
		f.contain(mayConnect(apiTLS)).probe("fetch", apiTLS, "then", "fetch", "[::1]:443").prints("ok six\nEACCES\n")
		f.contain(mayConnect("localhost")).probe("fetch", "localhost:443").answers("ok six")
		f.contain(mayListen("localhost")).probe("greet", "localhost:80", "then", "fetch", "localhost:80").answers("ok inside")
	})
}

func TestNetListenOnAName(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		zone.set("dev.test", "127.0.0.7")
		f.contain(mayConnect("dev.test")).probe("greet", "dev.test:80").answers("EACCES")
		assert.Empty(t, zone.queries())
		p := f.contain(mayListen("dev.test:80")).start(probePath, "greet", "dev.test:80", "then", "fetch", "dev.test:80", "then", "wait").await("ready")
		assert.Equal(t, "inside", f.greetingFrom("tcp", "127.0.0.7:80"))
		p.wait().prints("ok 127.0.0.7:80\nok inside\nready\nok\n")
	})
}

func TestNetSlowResolverHoldsUpNothing(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		zone.set(apiHost, "127.0.0.2")
		f.greeter("tcp", "127.0.0.2:443", "api")
		granted := f.contain(mayConnect("slow.test"), mayConnect(apiTLS))
		p := granted.start(probePath, "lookup", "slow.test", "443", "then", "connect-aside", "@1", "then", "wait", "then", "fetch", apiTLS).await("ready")
		f.eventually("the slow name is asked for", func() bool { return slices.Contains(zone.queries(), "slow.test") })
		p.wait().answers("ok api")

		granted.probe(steps(newTCPSocket, []any{"lookup", "slow.test", 443},
			setOption("@1", unix.SOL_SOCKET, unix.SO_SNDTIMEO, "words:0,30000", 16),
			[]any{"connect", "@1", "@2"})...).answers("ETIMEDOUT")
	})
}

func TestNetChildSessionsNarrowNames(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		zone.set(apiHost, "127.0.0.2")
		zone.set("other.test", "127.0.0.2")
		f.greeter("tcp", "127.0.0.2:443", "api")
		both := []any{"fetch", apiTLS, "then", "fetch", "other.test:443"}
		for _, parent := range []string{"*", "*:443", apiHost} {
			f.launching(mayConnect(parent)).nest(mayConnect(apiTLS)).probe(both...).prints("ok api\nENODATA\n")
		}
		f.launching(mayConnect(apiTLS)).nest(mayConnect(apiTLS), mayConnect("other.test")).probe(both...).prints("ok api\nENODATA\n")
		f.launching("--fast", mayConnect(apiTLS)).nest(mayConnect(apiTLS)).probe(both...).prints("ok api\nENODATA\n")
		f.launching("--fast", mayConnect("*"), "--children=net:connect:"+apiTLS).probe(asTool(both...)...).prints("ok api\nENODATA\n")

		agent := f.launching(mayConnect(apiTLS), "--children=fs:rw:"+f.project)
		agent.probe(steps([]any{"fetch", apiTLS}, asTool("fetch", apiTLS))...).prints("ok api\nENODATA\n")
		standIn := agent.probe("lookup", apiHost, 443).value()
		agent.probe(steps([]any{"fetch", apiTLS}, asTool("greeting", standIn))...).prints("ok api\nEACCES\n")

		r := f.launching(fast, noView, mayConnect("*")).nest(mayConnect(apiTLS)).probe("fetch", apiTLS).answers("EACCES")
		assert.Contains(t, r.stderr, "host names will not resolve")
		assert.Equal(t, []string{apiHost}, zone.queries())
	})
}

func TestNetNameInFullIgnoresTheSearchDomain(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, zone *zone) {
		f.write("/etc/resolv.conf", "nameserver "+resolverAddress+"\nsearch corp.test\noptions ndots:5\n")
		f.greeter("tcp", "127.0.0.2:443", "meant")
		f.greeter("tcp", "127.0.0.3:443", "searched")
		f.greeter("tcp", "127.0.0.4:443", "listed")
		zone.set("api.decoy.test", "127.0.0.2")
		for _, name := range []string{"api.decoy.test", "absent.decoy.test", "short"} {
			zone.set(name+".corp.test", "127.0.0.3")
		}
		// The second has a module, so the C library is asked if there is one.
		for _, sources := range []string{"files dns", "absent files dns"} {
			if _, err := os.Stat("/etc/nsswitch.conf"); err == nil {
				f.write("/etc/nsswitch.conf", "hosts: "+sources+"\n")
			}
			for host, want := range map[string]string{
				"api.decoy.test": "ok meant", "absent.decoy.test": "EHOSTUNREACH", "short": "ok searched", "listed.test": "ok listed",
			} {
				f.contain(mayConnect(host)).probe("lookup", host, 443, "then", "greeting", "@1").answers(want)
			}
		}
	})
}
