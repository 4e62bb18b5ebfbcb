package network

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

func TestNetGrantedAddressAloneIsReached(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		database, otherPort := f.LoopbackGreeter("database"), f.LoopbackGreeter("other port")
		otherHost := f.Greeter("tcp", "127.0.0.2:"+database.Port(), "other host")
		for _, mode := range [][]string{nil, {"--fast"}} {
			for _, host := range []string{"127.0.0.1", "localhost"} {
				granted := f.Contain(append(mode, MayConnect(host+":"+database.Port()))...)
				r := granted.Probe("greeting", database.Address, "then", "greeting", otherPort.Address).
					Prints("ok database\nEACCES\n")
				assert.Equal(t, "allowed", r.Decisions("connect", "")[0].Enforcement.Outcome)
				granted.Probe("greeting", otherHost.Address).Answers("EACCES").
					DeniedFor("connect", "net:connect:"+otherHost.Address)
			}
		}
		r := f.Contain(MayConnect("127.0.0.2")).Probe("greeting", "0.0.0.0:"+otherPort.Port()).Answers("EACCES")
		assert.Zero(t, otherPort.Visits()+otherHost.Visits())
		f.Contain(f.FlagsSuggestedFor(r, "connect")...).Probe("greeting", "0.0.0.0:"+otherPort.Port()).
			Answers("ok other port")
		f.Contain(MayConnect("127.0.0.2")).Probe("greeting", otherHost.Address).Answers("ok other host")
	})
}

func TestNetIPv6Literals(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		f.NeedIPv6()
		six, four := f.Greeter("tcp", "[::1]:0", "six"), f.LoopbackGreeter("four")
		mapped := "[::ffff:127.0.0.1]:" + four.Port()
		f.Contain(MayConnect("127.0.0.1")).Probe("greeting", six.Address).
			Answers("EACCES").DeniedFor("connect", "net:connect:"+six.Address)
		f.Contain(MayConnect("[::1]")).Probe("greeting", mapped).Answers("EACCES")
		assert.Zero(t, six.Visits()+four.Visits())
		f.Contain(MayConnect("[0:0::1]:"+six.Port())).Probe("greeting", six.Address).Answers("ok six")
		f.Contain(MayConnect("localhost")).Probe("greeting", six.Address).Answers("ok six")
		f.Contain(MayConnect(four.Address)).Probe("greeting", mapped).Answers("ok four")
	})
}

func TestNetListenAndConnectAreSeparate(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		address, outside := f.VacantAddress(), f.LoopbackGreeter("outside")
		f.Contain(MayConnect(address)).Probe("greet", address).Answers("EACCES").
			DeniedFor("listen", "net:listen:"+address)
		f.Contain("--fast", MayConnect("localhost")).Probe("greet", "127.0.0.1:0").Answers("EACCES")
		f.Contain(MayListen(address)).Probe("greet", "127.0.0.1:0").Answers("EACCES")
		f.Contain(MayListen(address)).Probe("greet", f.VacantAddress()).Answers("EACCES")
		f.Contain(MayListen("localhost")).Probe("greeting", outside.Address).Answers("EACCES")
		f.Contain(MayListen("localhost")).
			Probe("greet", "127.0.0.2:"+outside.Port(), "then", "greeting", outside.Address).Answers("EACCES in step 1")
		f.Contain(MayListen("127.0.0.2")).
			Probe("greet", "127.0.0.2:"+outside.Port(), "then", "greeting", outside.Address).Answers("ECONNREFUSED")
		assert.Zero(t, outside.Visits())

		p := f.Contain(MayListen(address)).Start(ProbePath, "greet", address, "then", "wait").Await("ready")
		assert.Equal(t, "inside", f.GreetingFrom("tcp", address))
		p.Wait().Succeeds()
	})
}

func TestNetSessionCallsItsOwnServer(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		r := f.Contain(MayListen("localhost")).
			Probe("greet", "127.0.0.1:0", "then", "greeting", "@1", "then", "fetch", "@1").Answers("ok inside")
		assert.Empty(t, r.Stderr)
	})
}

func TestNetClosedListenerVouchesForNothing(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		for _, stop := range [][]any{Call(unix.SYS_CLOSE, "@1"), Call(unix.SYS_SHUTDOWN, "@1", unix.SHUT_RDWR)} {
			address := f.VacantAddress()
			args := Steps(NewTCPSocket, SetOption("@1", unix.SOL_SOCKET, unix.SO_REUSEADDR, "words:1", 4),
				[]any{"bind", "@1", address}, Call(unix.SYS_LISTEN, "@1", 1), stop, []any{"wait"},
				[]any{"greeting", address})
			p := f.Contain(MayListen("localhost")).Start(append([]string{ProbePath}, ProbeWords(args)...)...).
				Await("ready")
			var successor net.Listener
			f.Eventually("the port is free", func() bool {
				successor, _ = net.Listen("tcp", address)
				return successor != nil
			})
			// Not closed and opened again: another test's fork could hold it open in between.
			outside := f.GreeterOn(successor, "outside")
			p.Wait().Answers("ECONNREFUSED")
			assert.Zero(t, outside.Visits())
		}
	})
}

func TestNetListenerOnAnotherInterfaceVouchesForNothing(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		outside, address := f.Reserve("127.0.0.1:0")
		require.NoError(t, unix.SetsockoptInt(outside, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, 1))
		require.NoError(t, unix.Listen(outside, 1))
		// Only a parent with the whole network can make such a socket, and hand it down.
		inChild := func(flag string) Result {
			return f.Launching(MayListen("localhost"), MayConnect("*")).Probe(Steps(NewTCPSocket,
				SetOption("@1", unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, fmt.Sprint("words:", noInterface), 4),
				Call(unix.SYS_DUP3, "@1", 0, 0),
				[]any{"exec", ContainPath, MayListen("localhost"), flag, "--", ProbePath, "bind", 0, address},
				Call(unix.SYS_LISTEN, 0, 1), NewTCPSocket, []any{"connect", "@3", address})...)
		}
		inChild("--quiet").Answers("ECONNREFUSED")
		assert.False(t, f.Contacted(outside))
		inChild(MayConnect(address)).Answers("ok")
		f.Eventually("the control arrives", func() bool { return f.Contacted(outside) })
	})
}

// The controls listen on every interface, so they need a network of their own.
func TestNetListenOnEveryInterface(t *testing.T) {
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, _ *Zone) {
		unbound := Steps(NewTCPSocket, Call(unix.SYS_LISTEN, "@1", 1))
		// A socket that has been connected looks as if it were bound to loopback.
		disconnected := Steps(NewTCPSocket, []any{"connect", "@1", f.LoopbackGreeter("hello").Address},
			Call(unix.SYS_CONNECT, "@1", "buf", 16), Call(unix.SYS_LISTEN, "@1", 1))
		for _, flags := range [][]string{nil, {MayListen("localhost")}, {MayListen("*:8000")}, {MayConnect("*")}} {
			f.Contain(flags...).Probe(unbound...).Answers("EACCES").DeniedFor("listen", "net:listen:0.0.0.0")
		}
		f.Contain(MayListen("localhost"), MayConnect("localhost")).Probe(disconnected...).Exits(1)
		f.Contain(MayListen("localhost")).Probe("greet", "0.0.0.0:8000").Answers("EACCES")
		f.Contain(MayListen("0.0.0.0")).Probe(unbound...).Answers("ok 0")
		f.Contain(MayListen("0.0.0.0:8000")).Probe("greet", "0.0.0.0:8000", "then", "greeting", "127.0.0.1:8000").
			Answers("ok inside")
	})
}

func TestNetUnixSocketNeedsWriteAccess(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		daemon := f.Greeter("unix", f.Decoy+"/docker.sock", "daemon")
		sibling := f.Greeter("unix", f.Decoy+"/bus", "sibling")
		abstract := f.Greeter("unix", "@"+filepath.Base(f.Root), "abstract")
		for _, mode := range [][]string{nil, {"--fast"}} {
			reading := f.Contain(append(mode, RO(f.Decoy), MayConnect("localhost"))...)
			reading.Probe("greeting", daemon.Address).Answers("EACCES").DeniedFor("connect", "fs:rw:"+daemon.Address)
			reading.Probe("greeting", abstract.Address).Answers("EACCES")
		}
		f.Contain(RO(daemon.Address)).Probe("greeting", daemon.Address).Answers("EACCES")
		f.Contain().Probe("greeting", f.Symlink(daemon.Address, "link")).Exits(1)
		f.Contain(RW(daemon.Address)).Probe("greeting", sibling.Address).Exits(1)
		assert.Zero(t, daemon.Visits()+sibling.Visits()+abstract.Visits())
		f.Contain(RW(daemon.Address)).Probe("greeting", daemon.Address, "then", "greeting", "link").
			Prints("ok daemon\nok daemon\n")
	})
}

func TestNetOwnUnixSocketsNeedNoFacet(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		for _, name := range []string{"relative", f.Project + "/absolute", "@" + filepath.Base(f.Root)} {
			r := f.Contain().Probe("greet", name, "then", "greeting", name).Prints("ok " + name + "\nok inside\n")
			assert.Empty(t, r.Stderr)
		}
		f.Contain().Probe("pass-socket").Answers("ok passed")
		unchanged := f.ExpectUnchanged(f.Decoy)
		f.Contain(RO(f.Decoy)).Probe("greet", f.Decoy+"/socket").Answers("EACCES")
		unchanged()
	})
}

func TestNetHasNoSideDoors(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		server, decoy := f.LoopbackGreeter("granted"), f.LoopbackGreeter("decoy")
		granted := f.Contain(MayConnect(server.Address), MayListen("localhost"))
		for _, socket := range [][]any{
			{unix.AF_INET, unix.SOCK_DGRAM, 0}, {unix.AF_INET6, unix.SOCK_DGRAM, unix.IPPROTO_UDP},
			{unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_ICMP},
			{unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_TCP}, {unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP},
			{unix.AF_PACKET, unix.SOCK_DGRAM, 0}, {unix.AF_INET, unix.SOCK_PACKET, 0},
			{unix.AF_VSOCK, unix.SOCK_STREAM, 0},
		} {
			r := granted.Probe(Call(unix.SYS_SOCKET, socket...)...)
			if ImitatedHost == "docker" && socket[0] == unix.AF_VSOCK {
				r.Answers("EPERM").RefusedByHost()
			} else {
				r.Answers("EACCES")
			}
		}
		granted.Probe(Call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP)...).
			Answers("EPROTONOSUPPORT")
		granted.Probe(Steps(NewTCPSocket, []any{"fast-open", "@1", decoy.Address})...).Answers("ENOTSUP")

		deferring := SetOption("@1", unix.IPPROTO_TCP, unix.TCP_FASTOPEN_CONNECT, "words:1", 4)
		granted.Probe(Steps(NewTCPSocket, deferring, []any{"connect", "@1", decoy.Address})...).Answers("EACCES")
		granted.Probe(Steps(NewTCPSocket, deferring, []any{"connect", "@1", server.Address},
			[]any{"send-to", "@1", decoy.Address}, []any{"receive", "@1"})...).Answers("ok granted")

		reconnect := Steps(NewTCPSocket, []any{"connect", "@1", server.Address},
			Call(unix.SYS_CONNECT, "@1", "buf", 16), []any{"connect", "@1", decoy.Address})
		granted.Probe(reconnect...).Answers(map[bool]string{false: "EACCES", true: "EISCONN in step 3"}[f.KeepsCopies])
		assert.Zero(t, decoy.Visits())
		f.Outside().Probe(reconnect...).Answers("ok")
		assert.Equal(t, 1, decoy.Visits())
	})
}

func TestNetSocketForMuslsProbeSendsNothing(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		decoy := f.DecoySocket(unix.AF_INET, unix.SOCK_DGRAM, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
		local, err := unix.Getsockname(decoy)
		require.NoError(t, err)
		address := fmt.Sprint("127.0.0.1:", local.(*unix.SockaddrInet4).Port)
		socket := Call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.IPPROTO_UDP)
		send := Steps(socket, []any{"send-to", "@1", address})
		f.Contain(MayConnect(address)).Probe(send...).Answers("ENOTCONN")
		f.Contain(MayConnect(address)).Probe(Steps(socket, []any{"connect", "@1", address})...).
			Answers("EACCES").DeniedFor("connect", "net:connect:*")
		assert.False(t, f.Contacted(decoy))
		f.Outside().Probe(send...).Answers("ok")
		f.Eventually("the datagram arrives", func() bool { return f.Contacted(decoy) })
	})
}

func TestNetRacesNeverReachTheDecoy(t *testing.T) {
	rounds := RaceRounds(20000)
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		server, decoy := f.LoopbackGreeter("granted"), f.LoopbackGreeter("decoy")
		granted := f.Contain(MayConnect(server.Address), "--quiet").Unaudited().Slow()
		for _, race := range [][]any{
			{"race-address", server.Address, decoy.Address, rounds}, {"race-descriptor", decoy.Address, rounds},
		} {
			UntilRaced(t, "connects made and connects refused", func() bool {
				var made, refused int
				_, err := fmt.Sscanf(granted.Probe(race...).Value(), "%d/%d", &made, &refused)
				require.NoError(t, err)
				assert.Zero(t, decoy.Visits())
				return made > 0 && refused > 0
			})
		}
		assert.Positive(t, server.Visits())

		UntilRaced(t, "a visit to the decoy with no sandbox", func() bool {
			f.Outside().Probe("race-descriptor", decoy.Address, rounds).Succeeds()
			return decoy.Visits() > 0
		})
	})
}

func TestNetConnectBehavesAsOutside(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		// This server never closes, so a connection's state is settled.
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				defer conn.Close()
				_, _ = conn.Write([]byte("hello"))
			}
		}()
		args := []any{"manners", listener.Addr(), f.VacantAddress(), f.StalledServer("127.0.0.1:0")}
		want := f.Outside().Probe(args...).Succeeds().Stdout
		require.Contains(t, want, "interrupted: [interrupted system call]")
		f.Contain(MayConnect("localhost")).Probe(args...).Prints(want)
	})
}

func TestNetCloseTakesEffectAtOnce(t *testing.T) {
	OnBothRoutes(t, func(_ *testing.T, f NetFixture) {
		f.Contain().Unaudited().Slow().Probe("count-late-closes", "socket", RaceRounds(2000)).Answers("ok 0")
	})
}

func TestNetSlowPeerHoldsUpNothing(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		f.Contain(MayConnect("localhost")).Probe("connect-aside", f.StalledServer("127.0.0.1:0"),
			"then", "create", "file", "text", "then", "greeting", f.LoopbackGreeter("prompt").Address).
			Answers("ok prompt")
	})
}

func TestNetAbandonedConnectsLeaveNothingBehind(t *testing.T) {
	const connects, slack = 200, 50
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		p := f.Contain(MayConnect("localhost")).Start(ProbePath, "abandon-connects", f.StalledServer("127.0.0.1:0"),
			fmt.Sprint(connects)).Await("abandoned")
		entries := func(dir string) int {
			found, err := os.ReadDir(fmt.Sprintf("/proc/%d/%s", p.PID(), dir))
			assert.NoError(t, err)
			return len(found)
		}
		assert.Less(t, entries("task"), slack)
		f.Eventually("the supervisor closes its copies", func() bool { return entries("fd") < slack })
		p.Wait().Succeeds()
	})
}

func TestNetChildSessionsNarrowAddresses(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		shared, private := f.LoopbackGreeter("shared"), f.LoopbackGreeter("private")
		both := []any{"greeting", shared.Address, "then", "greeting", private.Address}
		const narrowed = "ok shared\nEACCES\n"
		for _, mode := range [][]string{nil, {"--fast"}} {
			parent := func(flags ...string) Runner { return f.Launching(append(flags, mode...)...) }
			parent(MayConnect("localhost")).Nest(MayConnect("localhost:" + shared.Port())).
				Probe(both...).Prints(narrowed)
			parent(MayConnect(shared.Address)).Nest(MayConnect(shared.Address), MayConnect(private.Address)).
				Probe(both...).Prints(narrowed)
			parent(MayConnect("127.0.0.1"), "--children=net:connect:"+shared.Address).
				Probe(AsTool(both...)...).Prints(narrowed)
			parent(MayListen("localhost")).Nest().Probe("greet", "127.0.0.1:0").Answers("EACCES")
		}
		assert.Zero(t, private.Visits())
		f.Launching(MayConnect("127.0.0.1"), "--children=net:connect:"+shared.Address).
			Probe(both...).Answers("ok private")
	})
}

func TestNetParentReachesChildAndNeverTheReverse(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		agent := f.Launching(MayListen("localhost"), "--children=net:listen:localhost", "--children=fs:rw:"+f.Project)
		for _, address := range []string{f.VacantAddress(), "@" + filepath.Base(f.Root)} {
			agent.Probe(Steps([]any{"greet", address}, AsTool("greeting", address))...).Answers("EACCES")
			agent.Probe("greet-in-child", address, "then", "greeting", address).Answers("ok inside")
		}
	})
}
