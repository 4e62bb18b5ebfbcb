package network

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestNetGrantedNameAloneIsReached(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		zone.Set(APIHost, "127.0.0.2")
		zone.Set("other.test", "127.0.0.2")
		api, otherPort := f.Greeter("tcp", "127.0.0.2:443", "api"), f.Greeter("tcp", "127.0.0.2:444", "other port")
		for _, mode := range [][]string{nil, {"--fast"}} {
			granted := f.Contain(append(mode, MayConnect(APITLS))...)
			granted.Probe("fetch", "other.test:443").Answers("ENODATA").DeniedFor("connect", "net:connect:other.test")
			granted.Probe("fetch", "sub."+APITLS).Answers("ENODATA")
			granted.Probe("fetch", APIHost+":444").Answers("EACCES").DeniedFor("connect", "net:connect:"+APIHost+":444")
			granted.Probe("fetch", api.Address).Answers("EACCES").DeniedFor("connect", "net:connect:"+api.Address)
		}
		assert.Zero(t, api.Visits()+otherPort.Visits())
		assert.Empty(t, zone.Queries())

		assert.Empty(t, f.Contain(MayConnect(APITLS)).Probe("fetch", APITLS).Answers("ok api").Stderr)
		f.Contain("--fast", MayConnect(APITLS)).Probe("fetch", APITLS).Answers("ok api")
		f.Contain(MayConnect("https://"+APIHost)).Probe("fetch", APITLS, "then", "fetch", APIHost+":444").
			Prints("ok api\nEACCES\n")
		f.Contain(MayConnect(APIHost)).Probe("fetch", APIHost+":444").Answers("ok other port")
		f.Contain(MayConnect("API.Example.test:443")).
			Probe("fetch", "api.EXAMPLE.TEST:443", "then", "fetch", APIHost+".:443").Prints("ok api\nok api\n")
		assert.Equal(t, []string{APIHost}, zone.Queries())
	})
}

func TestNetUngrantedNameIsReportedAndNeverAskedFor(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		zone.Set("secret.test", "127.0.0.2")
		f.Greeter("tcp", "127.0.0.2:80", "reached")
		var r Result
		for _, flags := range [][]string{{MayConnect(APITLS)}, {MayConnect("127.0.0.2")}, {MayListen("*")}, nil} {
			r = f.Contain(flags...).Probe("fetch", "secret.test:80").Answers("ENODATA")
			assert.Contains(t, r.Stderr, "--grant net:connect:secret.test")
		}
		f.Contain(Fast, NoView).Probe("fetch", "secret.test:80").Answers("EACCES")
		f.Contain(MayConnect(APITLS)).Probe("greeting", ResolverAddress+":53").Answers("EACCES")
		assert.Empty(t, zone.Queries())
		f.Contain(f.FlagsSuggestedFor(r, "connect")...).Probe("fetch", "secret.test:80").Answers("ok reached")
		assert.Equal(t, []string{"secret.test"}, zone.Queries())
	})
}

func TestNetWildcards(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		zone.Set(APIHost, "127.0.0.4")
		f.Greeter("tcp", "127.0.0.4:443", "secure")
		plain := f.Greeter("tcp", "127.0.0.4:80", "plain")
		datagram := Call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM, 0)
		hosts := []string{APIHost, "listed.test", "127.0.0.4"}
		for _, host := range hosts {
			f.Contain(MayConnect("*:443")).Probe("fetch", host+":443", "then", "fetch", host+":80").
				Prints("ok secure\nEACCES\n")
		}
		f.Contain(MayConnect("*:443")).Probe("fetch", "absent.test:443").Answers("ENODATA")
		f.Contain(MayConnect("*:443")).Probe(datagram...).Answers("EACCES")
		assert.Zero(t, plain.Visits())

		open := f.Contain(MayConnect("*"))
		for _, host := range hosts {
			open.Probe("fetch", host+":80").Answers("ok plain")
		}
		receiver := f.DecoySocket(unix.AF_INET, unix.SOCK_DGRAM,
			&unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: 99})
		open.Probe(Steps(datagram, []any{"send-to", "@1", "127.0.0.1:99"})...).Answers("ok")
		f.Eventually("the datagram arrives", func() bool { return f.Contacted(receiver) })
		open.Probe("greet", "127.0.0.1:8000").Answers("EACCES")
		open.Probe(Call(unix.SYS_SOCKET, unix.AF_PACKET, unix.SOCK_RAW, 0)...).Answers("EACCES")
		open.Probe("greeting", f.Greeter("unix", "@outside", "no").Address).Answers("EACCES")
	})
}

func TestNetNameIsResolvedAtEachConnect(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		f.Greeter("tcp", "127.0.0.2:443", "old")
		f.Greeter("tcp", "127.0.0.3:443", "new")
		granted := f.Contain(MayConnect(APITLS))
		granted.Probe("lookup", APIHost, 443, "then", "greeting", "@1").Answers("EHOSTUNREACH")
		zone.Set(APIHost, "127.0.0.2")
		p := granted.Start(ProbePath, "fetch", APITLS, "then", "wait", "then", "fetch", APITLS).Await("ready")
		zone.Set(APIHost, "127.0.0.3")
		p.Wait().Prints("ok old\nready\nok\nok new\n")
	})
}

func TestNetNameWithADeadFirstAddress(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		// Resolvers put first the address that shares most with the source, 127.0.0.1.
		f.Greeter("tcp", "127.0.0.200:443", "alive")
		f.StalledServer("127.0.0.3:443")
		zone.Set("refusing.test", "127.0.0.2", "127.0.0.200")
		zone.Set("silent.test", "127.0.0.3", "127.0.0.200")
		zone.Set("dead.test", "127.0.0.2", "127.0.0.5")
		var runs []*Process
		for _, host := range []string{"refusing.test", "silent.test"} {
			runs = append(runs, f.Contain(MayConnect(host)).Start(ProbePath, "fetch", host+":443"),
				f.Contain(MayConnect(host)).Start(ProbePath, "lookup", host, "443", "then", "greeting", "@1"))
		}
		for _, p := range runs {
			p.Wait().Answers("ok alive")
		}
		f.Contain(MayConnect("dead.test")).Probe("lookup", "dead.test", 443, "then", "greeting", "@1").
			Answers("ECONNREFUSED")
	})
}

func TestNetNameWithOnlyIPv6(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		f.NeedIPv6()
		zone.Set(APIHost, "::1")
		f.Greeter("tcp", "[::1]:443", "six")
		f.Contain(MayConnect(APITLS)).Probe("fetch", APITLS, "then", "fetch", "[::1]:443").Prints("ok six\nEACCES\n")
		f.Contain(MayConnect("localhost")).Probe("fetch", "localhost:443").Answers("ok six")
		f.Contain(MayListen("localhost")).Probe("greet", "localhost:80", "then", "fetch", "localhost:80").
			Answers("ok inside")
	})
}

func TestNetListenOnAName(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		zone.Set("dev.test", "127.0.0.7")
		f.Contain(MayConnect("dev.test")).Probe("greet", "dev.test:80").Answers("EACCES")
		assert.Empty(t, zone.Queries())
		p := f.Contain(MayListen("dev.test:80")).
			Start(ProbePath, "greet", "dev.test:80", "then", "fetch", "dev.test:80", "then", "wait").Await("ready")
		assert.Equal(t, "inside", f.GreetingFrom("tcp", "127.0.0.7:80"))
		p.Wait().Prints("ok 127.0.0.7:80\nok inside\nready\nok\n")
	})
}

func TestNetSlowResolverHoldsUpNothing(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		zone.Set(APIHost, "127.0.0.2")
		f.Greeter("tcp", "127.0.0.2:443", "api")
		granted := f.Contain(MayConnect("slow.test"), MayConnect(APITLS))
		p := granted.Start(ProbePath, "lookup", "slow.test", "443", "then", "connect-aside", "@1", "then", "wait",
			"then", "fetch", APITLS).Await("ready")
		f.Eventually("the slow name is asked for", func() bool { return slices.Contains(zone.Queries(), "slow.test") })
		p.Wait().Answers("ok api")

		granted.Probe(Steps(NewTCPSocket, []any{"lookup", "slow.test", 443},
			SetOption("@1", unix.SOL_SOCKET, unix.SO_SNDTIMEO, "words:0,30000", 16),
			[]any{"connect", "@1", "@2"})...).Answers("ETIMEDOUT")
	})
}

func TestNetChildSessionsNarrowNames(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		zone.Set(APIHost, "127.0.0.2")
		zone.Set("other.test", "127.0.0.2")
		f.Greeter("tcp", "127.0.0.2:443", "api")
		both := []any{"fetch", APITLS, "then", "fetch", "other.test:443"}
		for _, parent := range []string{"*", "*:443", APIHost} {
			f.Launching(MayConnect(parent)).Nest(MayConnect(APITLS)).Probe(both...).Prints("ok api\nENODATA\n")
		}
		f.Launching(MayConnect(APITLS)).Nest(MayConnect(APITLS), MayConnect("other.test")).
			Probe(both...).Prints("ok api\nENODATA\n")
		f.Launching("--fast", MayConnect(APITLS)).Nest(MayConnect(APITLS)).Probe(both...).Prints("ok api\nENODATA\n")
		f.Launching("--fast", MayConnect("*"), "--children=net:connect:"+APITLS).Probe(AsTool(both...)...).
			Prints("ok api\nENODATA\n")

		agent := f.Launching(MayConnect(APITLS), "--children=fs:rw:"+f.Project)
		agent.Probe(Steps([]any{"fetch", APITLS}, AsTool("fetch", APITLS))...).Prints("ok api\nENODATA\n")
		standIn := agent.Probe("lookup", APIHost, 443).Value()
		agent.Probe(Steps([]any{"fetch", APITLS}, AsTool("greeting", standIn))...).Prints("ok api\nEACCES\n")

		r := f.Launching(Fast, NoView, MayConnect("*")).Nest(MayConnect(APITLS)).
			Probe("fetch", APITLS).Answers("EACCES")
		assert.Contains(t, r.Stderr, "host names will not resolve")
		assert.Equal(t, []string{APIHost}, zone.Queries())
	})
}

func TestNetNameInFullIgnoresTheSearchDomain(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, zone *Zone) {
		f.Write("/etc/resolv.conf", "nameserver "+ResolverAddress+"\nsearch corp.test\noptions ndots:5\n")
		f.Greeter("tcp", "127.0.0.2:443", "meant")
		f.Greeter("tcp", "127.0.0.3:443", "searched")
		f.Greeter("tcp", "127.0.0.4:443", "listed")
		zone.Set("api.decoy.test", "127.0.0.2")
		for _, name := range []string{"api.decoy.test", "absent.decoy.test", "short"} {
			zone.Set(name+".corp.test", "127.0.0.3")
		}
		// The second has a module, so the C library is asked if there is one.
		for _, sources := range []string{"files dns", "absent files dns"} {
			if _, err := os.Stat("/etc/nsswitch.conf"); err == nil {
				f.Write("/etc/nsswitch.conf", "hosts: "+sources+"\n")
			}
			for host, want := range map[string]string{
				"api.decoy.test": "ok meant", "absent.decoy.test": "EHOSTUNREACH", "short": "ok searched",
				"listed.test": "ok listed",
			} {
				f.Contain(MayConnect(host)).Probe("lookup", host, 443, "then", "greeting", "@1").Answers(want)
			}
		}
	})
}
