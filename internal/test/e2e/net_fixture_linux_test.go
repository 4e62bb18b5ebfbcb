package e2e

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

func mayConnect(endpoint string) string { return "--grant=net:connect:" + endpoint }
func mayListen(endpoint string) string  { return "--grant=net:listen:" + endpoint }

// A netFixture starts contain so that it takes one of its two routes to a caller's socket.
type netFixture struct {
	*fixture
	keepsCopies bool
}

var socketRoutes = map[string]bool{"getfd": false, "kept": true}

// onBothRoutes is for tests that look no name up. The others use inPrivateNetwork.
func onBothRoutes(t *testing.T, test func(t *testing.T, f netFixture)) {
	t.Parallel()
	for route, keepsCopies := range socketRoutes {
		keepsCopies = keepsCopies || imitatedHost == "docker" // which leaves no other route
		t.Run(route, func(t *testing.T) { test(t, netFixture{newFixture(t), keepsCopies}) })
	}
}

func (f netFixture) contain(flags ...string) runner {
	return f.fixture.contain(flags...).with(func(cmd *exec.Cmd) {
		if f.keepsCopies {
			cmd.Path, cmd.Args = probePath, append([]string{probePath, "exec-without-getfd"}, cmd.Args...)
		}
	})
}

// launching is contain for a command that starts the probe or contain.
func (f netFixture) launching(flags ...string) runner {
	return f.contain(append([]string{execFull, ro(binDir)}, flags...)...)
}

// A greeter is a server outside any session, which says its text to each client.
type greeter struct {
	f                netFixture
	listener         net.Listener
	address, text    string
	accepted, counts atomic.Int64
}

func (f netFixture) greeter(network, address, text string) *greeter {
	f.t.Helper()
	listener, err := net.Listen(network, address)
	require.NoError(f.t, err)
	return f.greeterOn(listener, text)
}

func (f netFixture) greeterOn(listener net.Listener, text string) *greeter {
	f.t.Cleanup(func() { listener.Close() })
	g := &greeter{f: f, listener: listener, address: listener.Addr().String(), text: text}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			g.accepted.Add(1)
			_, _ = io.WriteString(conn, text)
			conn.Close()
		}
	}()
	return g
}

func (f netFixture) loopbackGreeter(text string) *greeter {
	return f.greeter("tcp", "127.0.0.1:0", text)
}

func (g *greeter) port() string { return fmt.Sprint(g.listener.Addr().(*net.TCPAddr).Port) }

// visits counts the clients so far. It queues behind them, so it misses none.
func (g *greeter) visits() int {
	g.f.t.Helper()
	require.Equal(g.f.t, g.text, g.f.greetingFrom(g.listener.Addr().Network(), g.address))
	return int(g.accepted.Load() - g.counts.Add(1))
}

func (f netFixture) greetingFrom(network, address string) string {
	f.t.Helper()
	conn, err := net.Dial(network, address)
	require.NoError(f.t, err)
	defer conn.Close()
	text, err := io.ReadAll(conn)
	require.NoError(f.t, err)
	return string(text)
}

// reserve holds an IPv4 address with no server on it. One that sets SO_REUSEADDR, as Go does, can still bind it.
func (f netFixture) reserve(address string) (fd int, bound string) {
	f.t.Helper()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { unix.Close(fd) })
	at := netip.MustParseAddrPort(address)
	require.NoError(f.t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	require.NoError(f.t, unix.Bind(fd, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}))
	local, err := unix.Getsockname(fd)
	require.NoError(f.t, err)
	return fd, fmt.Sprint(at.Addr(), ":", local.(*unix.SockaddrInet4).Port)
}

func (f netFixture) vacantAddress() string {
	_, address := f.reserve("127.0.0.1:0")
	return address
}

// stalledServer has a full backlog, so a connect to it gets no answer.
func (f netFixture) stalledServer(address string) string {
	f.t.Helper()
	fd, address := f.reserve(address)
	require.NoError(f.t, unix.Listen(fd, 0))
	filler, err := net.Dial("tcp", address)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { filler.Close() })
	f.eventually("the backlog fills", func() bool { return f.contacted(fd) })
	return address
}

func (f *fixture) needIPv6() {
	f.t.Helper()
	listener, err := net.Listen("tcp", "[::1]:0")
	f.need(err == nil, "IPv6 on loopback")
	listener.Close()
}

// deniedFor checks that an operation was blocked, and which facet the record suggests.
func (r result) deniedFor(operation, spec string) result {
	r.t.Helper()
	var suggested []string
	for _, rec := range r.decisions(operation, "") {
		if rec.Policy.Decision == "deny" && rec.Enforcement.Outcome == "blocked" {
			suggested = append(suggested, rec.Policy.Suggestion)
		}
	}
	assert.Contains(r.t, suggested, spec, "%v", r)
	return r
}

var newTCPSocket = call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, 0)

func setOption(fd any, level, name int, value string, size int) []any {
	return call(unix.SYS_SETSOCKOPT, fd, level, name, value, size)
}
