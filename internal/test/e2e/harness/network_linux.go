package harness

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func MayConnect(endpoint string) string { return "--grant=net:connect:" + endpoint }
func MayListen(endpoint string) string  { return "--grant=net:listen:" + endpoint }

// A NetFixture chooses the route by which contain reaches a caller's socket: pidfd_getfd, or the copies that the
// supervisor keeps where that call is refused.
type NetFixture struct {
	*Fixture
	KeepsCopies bool
}

var SocketRoutes = map[string]bool{"getfd": false, "kept": true}

// OnBothRoutes runs a test once for each route of a NetFixture. A test that looks up a host name must use
// InPrivateNetwork instead.
func OnBothRoutes(t *testing.T, test func(t *testing.T, f NetFixture)) {
	t.Parallel()
	for route, keepsCopies := range SocketRoutes {
		keepsCopies = keepsCopies || ImitatedHost == "docker" // which leaves no other route
		t.Run(route, func(t *testing.T) { test(t, NetFixture{NewFixture(t), keepsCopies}) })
	}
}

func (f NetFixture) Contain(flags ...string) Runner {
	return f.Fixture.Contain(flags...).With(func(cmd *exec.Cmd) {
		if f.KeepsCopies {
			cmd.Path, cmd.Args = ProbePath, append([]string{ProbePath, "exec-without-getfd"}, cmd.Args...)
		}
	})
}

// Launching is Contain for a command that starts the probe or another contain.
func (f NetFixture) Launching(flags ...string) Runner {
	return f.Contain(append([]string{ExecFull, RO(BinDir)}, flags...)...)
}

// A Greeter is a server outside any session, which sends its text to each client.
type Greeter struct {
	f                   NetFixture
	listener            net.Listener
	Address, text       string
	accepted, ownVisits atomic.Int64
}

func (f NetFixture) Greeter(network, address, text string) *Greeter {
	f.T.Helper()
	listener, err := net.Listen(network, address)
	require.NoError(f.T, err)
	return f.GreeterOn(listener, text)
}

func (f NetFixture) GreeterOn(listener net.Listener, text string) *Greeter {
	f.T.Cleanup(func() { listener.Close() })
	g := &Greeter{f: f, listener: listener, Address: listener.Addr().String(), text: text}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			g.accepted.Add(1)
			_, _ = io.WriteString(conn, text)
			conn.Close()
		}
	}()
	return g
}

func (f NetFixture) LoopbackGreeter(text string) *Greeter {
	return f.Greeter("tcp", "127.0.0.1:0", text)
}

func (g *Greeter) Port() string { return fmt.Sprint(g.listener.Addr().(*net.TCPAddr).Port) }

// Visits counts the server's clients so far. It makes a connection of its own, which queues behind theirs, so it misses
// none.
func (g *Greeter) Visits() int {
	g.f.T.Helper()
	require.Equal(g.f.T, g.text, g.f.GreetingFrom(g.listener.Addr().Network(), g.Address))
	return int(g.accepted.Load() - g.ownVisits.Add(1))
}

func (f NetFixture) GreetingFrom(network, address string) string {
	f.T.Helper()
	conn, err := net.Dial(network, address)
	require.NoError(f.T, err)
	defer conn.Close()
	text, err := io.ReadAll(conn)
	require.NoError(f.T, err)
	return string(text)
}

// Reserve binds an IPv4 address without listening on it. A server that sets SO_REUSEADDR, as Go does, can still bind
// that address.
func (f NetFixture) Reserve(address string) (fd int, bound string) {
	f.T.Helper()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(f.T, err)
	f.T.Cleanup(func() { unix.Close(fd) })
	at := netip.MustParseAddrPort(address)
	require.NoError(f.T, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	require.NoError(f.T, unix.Bind(fd, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}))
	local, err := unix.Getsockname(fd)
	require.NoError(f.T, err)
	return fd, fmt.Sprint(at.Addr(), ":", local.(*unix.SockaddrInet4).Port)
}

// VacantAddress returns a reserved loopback address on which nothing listens.
func (f NetFixture) VacantAddress() string {
	_, address := f.Reserve("127.0.0.1:0")
	return address
}

// StalledServer returns the address of a listener whose backlog is full, so that a connect gets no answer.
func (f NetFixture) StalledServer(address string) string {
	f.T.Helper()
	fd, address := f.Reserve(address)
	require.NoError(f.T, unix.Listen(fd, 0))
	filler, err := net.Dial("tcp", address)
	require.NoError(f.T, err)
	f.T.Cleanup(func() { filler.Close() })
	f.Eventually("the backlog fills", func() bool { return f.Contacted(fd) })
	return address
}

func (f *Fixture) NeedIPv6() {
	f.T.Helper()
	listener, err := net.Listen("tcp", "[::1]:0")
	f.Need(err == nil, "IPv6 on loopback")
	listener.Close()
}

// DeniedFor checks that an operation was blocked, and that its record suggests granting spec.
func (r Result) DeniedFor(operation, spec string) Result {
	r.T.Helper()
	var suggested []string
	for _, rec := range r.Decisions(operation, "") {
		if rec.Policy.Decision == "deny" && rec.Enforcement.Outcome == "blocked" {
			suggested = append(suggested, rec.Policy.Suggestion)
		}
	}
	assert.Contains(r.T, suggested, spec, "%v", r)
	return r
}

var NewTCPSocket = Call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, 0)

func SetOption(fd any, level, name int, value string, size int) []any {
	return Call(unix.SYS_SETSOCKOPT, fd, level, name, value, size)
}

const (
	APIHost = "api.example.test"
	APITLS  = APIHost + ":443"
)

// DecoySocket binds a non-blocking socket outside any session. A stream socket also listens.
func (f *Fixture) DecoySocket(family, kind int, address unix.Sockaddr) int {
	f.T.Helper()
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	require.NoError(f.T, err)
	f.T.Cleanup(func() { unix.Close(fd) })
	require.NoError(f.T, unix.Bind(fd, address))
	if kind == unix.SOCK_STREAM {
		require.NoError(f.T, unix.Listen(fd, 8))
	}
	return fd
}

// Contacted reports whether a connection or a datagram is waiting on a decoy socket.
func (f *Fixture) Contacted(fd int) bool {
	f.T.Helper()
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if err != unix.EINTR {
			require.NoError(f.T, err)
			return ready > 0
		}
	}
}
