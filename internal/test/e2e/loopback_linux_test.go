package e2e

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const loopback = "--loopback"

var udpSocket = call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK, 0)

func TestLoopbackLetsTheSessionTalkToItself(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		for _, address := range []string{"127.0.0.1:0", "127.0.0.9:0", "0.0.0.0:0", ":0"} {
			f.contain(loopback).probe("greet", address, "then", "fetch", "@1").answers("ok inside")
			f.contain().probe("greet", address).answers("EACCES")
		}
		f.launching(loopback).nest(loopback).probe("greet", ":0", "then", "fetch", "@1").answers("ok inside")
		assert.Contains(t, f.launching().nest(loopback).probe("greet", "127.0.0.1:0").answers("EACCES").stderr, "--loopback is narrowed")
		f.launching(loopback).nest().probe("greet", "127.0.0.1:0").answers("EACCES")
	})
}

func TestLoopbackKeepsTheHostsServicesClosed(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		service := f.loopbackGreeter(secretText)
		f.contain(loopback).probe("greeting", service.address).answers("ECONNREFUSED").blocked("connect", "")
		assert.Zero(t, service.visits())
		f.contain(loopback, mayConnect(service.address)).probe("greeting", service.address).answers("ok " + secretText)

		// A script that waits for its own server is not told of a denial.
		assert.Empty(t, f.contain(loopback).probe("greeting", f.vacantAddress()).answers("ECONNREFUSED").stderr)
	})
}

// The private network has a second interface. What comes to its address is taken to have arrived by it.
func TestToolsAsRootLoopbackNarrowsTheWildcardAddress(t *testing.T) {
	const outward = "198.51.100.1"
	inPrivateNetwork(t, func(t *testing.T, f netFixture, _ *zone) {
		reaches := func(host string) bool {
			conn, err := net.DialTimeout("tcp", net.JoinHostPort(host, "8080"), usualPatience)
			if err == nil {
				conn.Close()
			}
			return err == nil
		}
		for flag, isOpen := range map[string]bool{loopback: false, mayListen("0.0.0.0:8080"): true} {
			server := f.contain(flag).start(probePath, "greet", ":8080", "then", "wait").await("ready")
			assert.True(t, reaches("127.0.0.1"))
			assert.Equal(t, isOpen, reaches(outward), flag)
			server.wait()
		}
		f.contain(loopback).probe("greet", outward+":8080").answers("EACCES")
	}, "add-interface", outward, "then")
}

// The kernel refuses to clear the option only if it is set.
func TestLoopbackListenerCannotLeaveItsInterface(t *testing.T) {
	f := newFixture(t)
	listensAndLeaves := steps(call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, 0), call(unix.SYS_LISTEN, "@1", 1),
		call(unix.SYS_SETSOCKOPT, "@1", unix.SOL_SOCKET, unix.SO_BINDTODEVICE, 0, 0))
	f.contain(loopback).probe(listensAndLeaves...).answers("EPERM")
	f.contain(mayListen("*")).probe(listensAndLeaves...).succeeds()
}

func TestLoopbackUDPReachesOnlyTheSessionsOwnSockets(t *testing.T) {
	onBothRoutes(t, func(t *testing.T, f netFixture) {
		service, err := net.ListenPacket("udp", "127.0.0.1:0")
		require.NoError(t, err)
		defer service.Close()
		address := service.LocalAddr().String()
		// The marker comes after whatever the session has sent.
		received := func() (texts string) {
			_, err := service.WriteTo([]byte("."), service.LocalAddr())
			require.NoError(t, err)
			require.NoError(t, service.SetReadDeadline(time.Now().Add(usualPatience)))
			for text := make([]byte, 64); !strings.HasSuffix(texts, "."); {
				n, _, err := service.ReadFrom(text)
				require.NoError(t, err)
				texts += string(text[:n])
			}
			return texts
		}
		toItself := steps(udpSocket, []any{"bind", "@1", "0.0.0.0:0", "then", "local-address", "@1", "then", "send-to", "@1", "@3", "then", "receive", "@1"})
		hosts := map[bool]runner{false: f.contain(loopback).on("no-userns")}
		if imitatedHost == "" {
			hosts[true] = f.contain(loopback)
		}
		for hasNamespaces, c := range hosts {
			if hasNamespaces {
				c.probe(toItself...).answers("ok probe")
			} else {
				c.probe(toItself...).answers("EACCES in step 4").blocked("connect", "")
				c.probe(steps(udpSocket, []any{"bind", "@1", "127.0.0.1:5353"})...).answers("EACCES")
			}
			for _, send := range [][]any{{"send-to", "@1", address}, {"send-message", "@1", address}, {"connect", "@1", address, "then", "send-message", "@1"}} {
				c.probe(steps(udpSocket, send)...)
			}
			assert.Equal(t, ".", received())
			c.probe(steps(udpSocket, []any{"send-to", "@1", "192.0.2.99:53"})...).answers("EACCES").blocked("connect", "")
		}
		f.contain(mayConnect("*")).probe(steps(udpSocket, []any{"send-message", "@1", address})...).answers("ok")
		assert.Equal(t, "probe.", received())
	})
}

func TestLoopbackSocketsDescribeTheHostAndAdministerNothing(t *testing.T) {
	f := newFixture(t)
	want := f.outside().probe("interfaces").value()
	assert.Contains(t, want, "lo")
	f.contain(loopback).probe("interfaces").answers("ok " + want)
	f.contain(loopback).on("no-userns").probe("interfaces").answers("ok " + want)

	const replaceFirewall, getNamespace = 64, 0x894c
	for _, step := range [][]any{
		call(unix.SYS_IOCTL, "@1", unix.SIOCSIFFLAGS, "str:lo"), call(unix.SYS_IOCTL, "@1", getNamespace),
		setOption("@1", unix.IPPROTO_IP, replaceFirewall, "str:table", 4), setOption("@1", unix.IPPROTO_IP, unix.IP_XFRM_POLICY, "str:rule", 4),
		setOption("@1", unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, "str:\xe0\x01\x01\x01\x7f\x01\x01\x01", 8),
	} {
		assert.Contains(t, []string{"EPERM", "EOPNOTSUPP", "ENOTSUP", "EACCES"}, f.contain(loopback).probe(steps(udpSocket, step)...).answer(), "%v", step)
	}
}
