package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestNetGrantedAddressAloneIsReached(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		database, otherPort := f.loopbackGreeter("database"), f.loopbackGreeter("other port")
		otherHost := f.greeter("tcp", "127.0.0.2:"+database.port(), "other host")
		for _, mode := range [][]string{nil, {"--fast"}} {
			for _, host := range []string{"127.0.0.1", "localhost"} {
				granted := f.contain(append(mode, mayConnect(host+":"+database.port()))...)
				r := granted.probe("greeting", database.address, "then", "greeting", otherPort.address).prints("ok database\nEACCES\n")
				assert.Equal(t, "allowed", r.decisions("connect", "")[0].Enforcement.Outcome)
				granted.probe("greeting", otherHost.address).answers("EACCES").deniedFor("connect", "net:connect:"+otherHost.address)
			}
		}
		r := f.contain(mayConnect("127.0.0.2")).probe("greeting", "0.0.0.0:"+otherPort.port()).answers("EACCES")
		assert.Zero(t, otherPort.visits()+otherHost.visits())
		f.contain(f.pasted(r, "connect")...).probe("greeting", "0.0.0.0:"+otherPort.port()).answers("ok other port")
		f.contain(mayConnect("127.0.0.2")).probe("greeting", otherHost.address).answers("ok other host")
	})
}

func TestNetIPv6Literals(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		f.needIPv6()
		six, four := f.greeter("tcp", "[::1]:0", "six"), f.loopbackGreeter("four")
		mapped := "[::ffff:127.0.0.1]:" + four.port()
		f.contain(mayConnect("127.0.0.1")).probe("greeting", six.address).answers("EACCES").deniedFor("connect", "net:connect:"+six.address)
		f.contain(mayConnect("[::1]")).probe("greeting", mapped).answers("EACCES")
		assert.Zero(t, six.visits()+four.visits())
		f.contain(mayConnect("[0:0::1]:"+six.port())).probe("greeting", six.address).answers("ok six")
		f.contain(mayConnect("localhost")).probe("greeting", six.address).answers("ok six")
		f.contain(mayConnect(four.address)).probe("greeting", mapped).answers("ok four")
	})
}

func TestNetListenAndConnectAreSeparate(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		address, outside := f.vacantAddress(), f.loopbackGreeter("outside")
		f.contain(mayConnect(address)).probe("greet", address).answers("EACCES").deniedFor("listen", "net:listen:"+address)
		f.contain("--fast", mayConnect("localhost")).probe("greet", "127.0.0.1:0").answers("EACCES")
		f.contain(mayListen(address)).probe("greet", "127.0.0.1:0").answers("EACCES")
		f.contain(mayListen(address)).probe("greet", f.vacantAddress()).answers("EACCES")
		f.contain(mayListen("localhost")).probe("greeting", outside.address).answers("EACCES")
		f.contain(mayListen("localhost")).probe("greet", "127.0.0.2:"+outside.port(), "then", "greeting", outside.address).answers("EACCES in step 1")
		f.contain(mayListen("127.0.0.2")).probe("greet", "127.0.0.2:"+outside.port(), "then", "greeting", outside.address).answers("ECONNREFUSED")
		assert.Zero(t, outside.visits())

		p := f.contain(mayListen(address)).start(probePath, "greet", address, "then", "wait").await("ready")
		assert.Equal(t, "inside", f.greetingFrom("tcp", address))
		p.wait().succeeds()
	})
}

func TestNetSessionCallsItsOwnServer(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		r := f.contain(mayListen("localhost")).probe("greet", "127.0.0.1:0", "then", "greeting", "@1", "then", "fetch", "@1").answers("ok inside")
		assert.Empty(t, r.stderr)
	})
}

func TestNetClosedListenerVouchesForNothing(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		for _, stop := range [][]any{call(unix.SYS_CLOSE, "@1"), call(unix.SYS_SHUTDOWN, "@1", unix.SHUT_RDWR)} {
			address := f.vacantAddress()
			args := steps(newTCPSocket, setOption("@1", unix.SOL_SOCKET, unix.SO_REUSEADDR, "words:1", 4),
				[]any{"bind", "@1", address}, call(unix.SYS_LISTEN, "@1", 1), stop, []any{"wait"}, []any{"greeting", address})
			p := f.contain(mayListen("localhost")).start(append([]string{probePath}, probeWords(args)...)...).await("ready")
			var successor net.Listener
			f.eventually("the port is free", func() bool {
				successor, _ = net.Listen("tcp", address)
				return successor != nil
			})
			// Not closed and opened again: another test's fork could hold it open in between.
			outside := f.greeterOn(successor, "outside")
			p.wait().answers("ECONNREFUSED")
			assert.Zero(t, outside.visits())
		}
	})
}

func TestNetListenerOnAnotherInterfaceVouchesForNothing(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		outside, address := f.reserve("127.0.0.1:0")
		require.NoError(t, unix.SetsockoptInt(outside, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, 1))
		require.NoError(t, unix.Listen(outside, 1))
		// Only a parent with the whole network can make such a socket, and hand it down.
		inChild := func(flag string) result {
			return f.launching(mayListen("localhost"), mayConnect("*")).probe(steps(newTCPSocket,
				setOption("@1", unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, fmt.Sprint("words:", noInterface), 4), call(unix.SYS_DUP3, "@1", 0, 0),
				[]any{"exec", containPath, mayListen("localhost"), flag, "--", probePath, "bind", 0, address},
				call(unix.SYS_LISTEN, 0, 1), newTCPSocket, []any{"connect", "@3", address})...)
		}
		inChild("--quiet").answers("ECONNREFUSED")
		assert.False(t, f.contacted(outside))
		inChild(mayConnect(address)).answers("ok")
		f.eventually("the control arrives", func() bool { return f.contacted(outside) })
	})
}

// The controls listen on every interface, so they need a network of their own.
func TestNetListenOnEveryInterface(t *testing.T) {
	inPrivateNetwork(t, func(t *testing.T, f netFixture, _ *zone) {
		unbound := steps(newTCPSocket, call(unix.SYS_LISTEN, "@1", 1))
		// A socket that has been connected looks as if it were bound to loopback.
		disconnected := steps(newTCPSocket, []any{"connect", "@1", f.loopbackGreeter("hello").address},
			call(unix.SYS_CONNECT, "@1", "buf", 16), call(unix.SYS_LISTEN, "@1", 1))
		for _, flags := range [][]string{nil, {mayListen("localhost")}, {mayListen("*:8000")}, {mayConnect("*")}} {
			f.contain(flags...).probe(unbound...).answers("EACCES").deniedFor("listen", "net:listen:0.0.0.0")
		}
		f.contain(mayListen("localhost"), mayConnect("localhost")).probe(disconnected...).exits(1)
		f.contain(mayListen("localhost")).probe("greet", "0.0.0.0:8000").answers("EACCES")
		f.contain(mayListen("0.0.0.0")).probe(unbound...).answers("ok 0")
		f.contain(mayListen("0.0.0.0:8000")).probe("greet", "0.0.0.0:8000", "then", "greeting", "127.0.0.1:8000").answers("ok inside")
	})
}

func TestNetUnixSocketNeedsWriteAccess(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		daemon, sibling := f.greeter("unix", f.decoy+"/docker.sock", "daemon"), f.greeter("unix", f.decoy+"/bus", "sibling")
		abstract := f.greeter("unix", "@"+filepath.Base(f.root), "abstract")
		for _, mode := range [][]string{nil, {"--fast"}} {
			reading := f.contain(append(mode, ro(f.decoy), mayConnect("localhost"))...)
			reading.probe("greeting", daemon.address).answers("EACCES").deniedFor("connect", "fs:rw:"+daemon.address)
			reading.probe("greeting", abstract.address).answers("EACCES")
		}
		f.contain(ro(daemon.address)).probe("greeting", daemon.address).answers("EACCES")
		f.contain().probe("greeting", f.symlink(daemon.address, "link")).exits(1)
		f.contain(rw(daemon.address)).probe("greeting", sibling.address).exits(1)
		assert.Zero(t, daemon.visits()+sibling.visits()+abstract.visits())
		f.contain(rw(daemon.address)).probe("greeting", daemon.address, "then", "greeting", "link").prints("ok daemon\nok daemon\n")
	})
}

func TestNetOwnUnixSocketsNeedNoFacet(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		for _, name := range []string{"relative", f.project + "/absolute", "@" + filepath.Base(f.root)} {
			r := f.contain().probe("greet", name, "then", "greeting", name).prints("ok " + name + "\nok inside\n")
			assert.Empty(t, r.stderr)
		}
		f.contain().probe("pass-socket").answers("ok passed")
		unchanged := f.guard(f.decoy)
		f.contain(ro(f.decoy)).probe("greet", f.decoy+"/socket").answers("EACCES")
		unchanged()
	})
}

func TestNetHasNoSideDoors(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		server, decoy := f.loopbackGreeter("granted"), f.loopbackGreeter("decoy")
		granted := f.contain(mayConnect(server.address), mayListen("localhost"))
		for _, socket := range [][]any{
			{unix.AF_INET, unix.SOCK_DGRAM, 0}, {unix.AF_INET6, unix.SOCK_DGRAM, unix.IPPROTO_UDP}, {unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_ICMP},
			{unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_TCP}, {unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP},
			{unix.AF_PACKET, unix.SOCK_DGRAM, 0}, {unix.AF_INET, unix.SOCK_PACKET, 0}, {unix.AF_VSOCK, unix.SOCK_STREAM, 0},
		} {
			if r := granted.probe(call(unix.SYS_SOCKET, socket...)...); imitatedHost == "docker" && socket[0] == unix.AF_VSOCK {
				r.answers("EPERM").refusedByHost()
			} else {
				r.answers("EACCES")
			}
		}
		granted.probe(call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP)...).answers("EPROTONOSUPPORT")
		granted.probe(steps(newTCPSocket, []any{"fast-open", "@1", decoy.address})...).answers("ENOTSUP")

		deferring := setOption("@1", unix.IPPROTO_TCP, unix.TCP_FASTOPEN_CONNECT, "words:1", 4)
		granted.probe(steps(newTCPSocket, deferring, []any{"connect", "@1", decoy.address})...).answers("EACCES")
		granted.probe(steps(newTCPSocket, deferring, []any{"connect", "@1", server.address},
			[]any{"send-to", "@1", decoy.address}, []any{"receive", "@1"})...).answers("ok granted")

		reconnect := steps(newTCPSocket, []any{"connect", "@1", server.address}, call(unix.SYS_CONNECT, "@1", "buf", 16), []any{"connect", "@1", decoy.address})
		granted.probe(reconnect...).answers(map[bool]string{false: "EACCES", true: "EISCONN in step 3"}[f.keepsCopies])
		assert.Zero(t, decoy.visits())
		f.outside().probe(reconnect...).answers("ok")
		assert.Equal(t, 1, decoy.visits())
	})
}

func TestNetSocketForMuslsProbeSendsNothing(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		decoy := f.decoySocket(unix.AF_INET, unix.SOCK_DGRAM, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
		local, err := unix.Getsockname(decoy)
		require.NoError(t, err)
		address := fmt.Sprint("127.0.0.1:", local.(*unix.SockaddrInet4).Port)
		socket := call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.IPPROTO_UDP)
		send := steps(socket, []any{"send-to", "@1", address})
		f.contain(mayConnect(address)).probe(send...).answers("ENOTCONN")
		f.contain(mayConnect(address)).probe(steps(socket, []any{"connect", "@1", address})...).answers("EACCES").deniedFor("connect", "net:connect:*")
		assert.False(t, f.contacted(decoy))
		f.outside().probe(send...).answers("ok")
		f.eventually("the datagram arrives", func() bool { return f.contacted(decoy) })
	})
}

func TestNetRacesNeverReachTheDecoy(t *testing.T) {
	rounds := raceRounds(20000)
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		server, decoy := f.loopbackGreeter("granted"), f.loopbackGreeter("decoy")
		granted := f.contain(mayConnect(server.address), "--quiet").unaudited().patient()
		for _, race := range [][]any{{"race-address", server.address, decoy.address, rounds}, {"race-descriptor", decoy.address, rounds}} {
			untilRaced(t, "connects made and connects refused", func() bool {
				var made, refused int
				_, err := fmt.Sscanf(granted.probe(race...).value(), "%d/%d", &made, &refused)
				require.NoError(t, err)
				assert.Zero(t, decoy.visits())
				return made > 0 && refused > 0
			})
		}
		assert.Positive(t, server.visits())

		untilRaced(t, "a visit to the decoy with no sandbox", func() bool {
			f.outside().probe("race-descriptor", decoy.address, rounds).succeeds()
			return decoy.visits() > 0
		})
	})
}

func TestNetConnectBehavesAsOutside(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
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
		args := []any{"manners", listener.Addr(), f.vacantAddress(), f.stalledServer("127.0.0.1:0")}
		want := f.outside().probe(args...).succeeds().stdout
		require.Contains(t, want, "interrupted: [interrupted system call]")
		f.contain(mayConnect("localhost")).probe(args...).prints(want)
	})
}

func TestNetCloseTakesEffectAtOnce(t *testing.T) {
	onBothRoutes(t, func(_ *testing.T, f netFixture) {
		f.contain().unaudited().patient().probe("count-late-closes", "socket", raceRounds(2000)).answers("ok 0")
	})
}

func TestNetSlowPeerHoldsUpNothing(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		f.contain(mayConnect("localhost")).probe("connect-aside", f.stalledServer("127.0.0.1:0"),
			"then", "create", "file", "text", "then", "greeting", f.loopbackGreeter("prompt").address).answers("ok prompt")
	})
}

func TestNetAbandonedConnectsLeaveNothingBehind(t *testing.T) {
	const connects, slack = 200, 50
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		p := f.contain(mayConnect("localhost")).start(probePath, "abandon-connects", f.stalledServer("127.0.0.1:0"), fmt.Sprint(connects)).await("abandoned")
		entries := func(dir string) int {
			found, err := os.ReadDir(fmt.Sprintf("/proc/%d/%s", p.pid(), dir))
			assert.NoError(t, err)
			return len(found)
		}
		assert.Less(t, entries("task"), slack)
		f.eventually("the supervisor closes its copies", func() bool { return entries("fd") < slack })
		p.wait().succeeds()
	})
}

func TestNetChildSessionsNarrowAddresses(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		shared, private := f.loopbackGreeter("shared"), f.loopbackGreeter("private")
		both := []any{"greeting", shared.address, "then", "greeting", private.address}
		const narrowed = "ok shared\nEACCES\n"
		for _, mode := range [][]string{nil, {"--fast"}} {
			parent := func(flags ...string) runner { return f.launching(append(flags, mode...)...) }
			parent(mayConnect("localhost")).nest(mayConnect("localhost:" + shared.port())).probe(both...).prints(narrowed)
			parent(mayConnect(shared.address)).nest(mayConnect(shared.address), mayConnect(private.address)).probe(both...).prints(narrowed)
			parent(mayConnect("127.0.0.1"), "--children=net:connect:"+shared.address).probe(asTool(both...)...).prints(narrowed)
			parent(mayListen("localhost")).nest().probe("greet", "127.0.0.1:0").answers("EACCES")
		}
		assert.Zero(t, private.visits())
		f.launching(mayConnect("127.0.0.1"), "--children=net:connect:"+shared.address).probe(both...).answers("ok private")
	})
}

func TestNetParentReachesChildAndNeverTheReverse(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		agent := f.launching(mayListen("localhost"), "--children=net:listen:localhost", "--children=fs:rw:"+f.project)
		for _, address := range []string{f.vacantAddress(), "@" + filepath.Base(f.root)} {
			agent.probe(steps([]any{"greet", address}, asTool("greeting", address))...).answers("EACCES")
			agent.probe("greet-in-child", address, "then", "greeting", address).answers("ok inside")
		}
	})
}
