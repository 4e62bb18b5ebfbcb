package network

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

var udpSocket = Call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK, 0)

func TestLoopbackLetsTheSessionTalkToItself(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		for _, address := range []string{"127.0.0.1:0", "127.0.0.9:0", "0.0.0.0:0", ":0"} {
			f.Contain(Loopback).Probe("greet", address, "then", "fetch", "@1").Answers("ok inside")
			f.Contain().Probe("greet", address).Answers("EACCES")
		}
		f.Launching(Loopback).Nest(Loopback).Probe("greet", ":0", "then", "fetch", "@1").Answers("ok inside")
		assert.Contains(t, f.Launching().Nest(Loopback).Probe("greet", "127.0.0.1:0").Answers("EACCES").Stderr,
			"--loopback is narrowed")
		f.Launching(Loopback).Nest().Probe("greet", "127.0.0.1:0").Answers("EACCES")
	})
}

func TestLoopbackKeepsTheHostsServicesClosed(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		service := f.LoopbackGreeter(SecretText)
		f.Contain(Loopback).Probe("greeting", service.Address).Answers("ECONNREFUSED").Blocked("connect", "")
		assert.Zero(t, service.Visits())
		f.Contain(Loopback, MayConnect(service.Address)).Probe("greeting", service.Address).Answers("ok " + SecretText)

		// A script that waits for its own server is not told of a denial.
		assert.Empty(t, f.Contain(Loopback).Probe("greeting", f.VacantAddress()).Answers("ECONNREFUSED").Stderr)
	})
}

// The private network has a second interface. What comes to its address is taken to have arrived by it.
func TestToolsAsRootLoopbackNarrowsTheWildcardAddress(t *testing.T) {
	const outward = "198.51.100.1"
	InPrivateNetwork(t, func(t *testing.T, f NetFixture, _ *Zone) {
		reaches := func(host string) bool {
			conn, err := net.DialTimeout("tcp", net.JoinHostPort(host, "8080"), UsualTimeout)
			if err == nil {
				conn.Close()
			}
			return err == nil
		}
		for flag, isOpen := range map[string]bool{Loopback: false, MayListen("0.0.0.0:8080"): true} {
			server := f.Contain(flag).Start(ProbePath, "greet", ":8080", "then", "wait").Await("ready")
			assert.True(t, reaches("127.0.0.1"))
			assert.Equal(t, isOpen, reaches(outward), flag)
			server.Wait()
		}
		f.Contain(Loopback).Probe("greet", outward+":8080").Answers("EACCES")
	}, "add-interface", outward, "then")
}

// The kernel refuses to clear the option only if it is set.
func TestLoopbackListenerCannotLeaveItsInterface(t *testing.T) {
	f := NewFixture(t)
	listensAndLeaves := Steps(Call(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, 0), Call(unix.SYS_LISTEN, "@1", 1),
		Call(unix.SYS_SETSOCKOPT, "@1", unix.SOL_SOCKET, unix.SO_BINDTODEVICE, 0, 0))
	f.Contain(Loopback).Probe(listensAndLeaves...).Answers("EPERM")
	f.Contain(MayListen("*")).Probe(listensAndLeaves...).Succeeds()
}

func TestLoopbackUDPReachesOnlyTheSessionsOwnSockets(t *testing.T) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		service, err := net.ListenPacket("udp", "127.0.0.1:0")
		require.NoError(t, err)
		defer service.Close()
		address := service.LocalAddr().String()
		// The marker comes after whatever the session has sent.
		received := func() (texts string) {
			_, err := service.WriteTo([]byte("."), service.LocalAddr())
			require.NoError(t, err)
			require.NoError(t, service.SetReadDeadline(time.Now().Add(UsualTimeout)))
			for text := make([]byte, 64); !strings.HasSuffix(texts, "."); {
				n, _, err := service.ReadFrom(text)
				require.NoError(t, err)
				texts += string(text[:n])
			}
			return texts
		}
		toItself := Steps(udpSocket, []any{
			"bind", "@1", "0.0.0.0:0", "then", "local-address", "@1", "then", "send-to", "@1", "@3",
			"then", "receive", "@1",
		})
		hosts := map[bool]Runner{false: f.Contain(Loopback).OnHost("no-userns")}
		if ImitatedHost == "" {
			hosts[true] = f.Contain(Loopback)
		}
		for hasNamespaces, c := range hosts {
			if hasNamespaces {
				c.Probe(toItself...).Answers("ok probe")
			} else {
				c.Probe(toItself...).Answers("EACCES in step 4").Blocked("connect", "")
				c.Probe(Steps(udpSocket, []any{"bind", "@1", "127.0.0.1:5353"})...).Answers("EACCES")
			}
			for _, send := range [][]any{
				{"send-to", "@1", address}, {"send-message", "@1", address},
				{"connect", "@1", address, "then", "send-message", "@1"},
			} {
				c.Probe(Steps(udpSocket, send)...)
			}
			assert.Equal(t, ".", received())
			c.Probe(Steps(udpSocket, []any{"send-to", "@1", "192.0.2.99:53"})...).
				Answers("EACCES").Blocked("connect", "")
		}
		f.Contain(MayConnect("*")).Probe(Steps(udpSocket, []any{"send-message", "@1", address})...).Answers("ok")
		assert.Equal(t, "probe.", received())
	})
}

func TestLoopbackSocketsDescribeTheHostAndAdministerNothing(t *testing.T) {
	f := NewFixture(t)
	want := f.Outside().Probe("interfaces").Value()
	assert.Contains(t, want, "lo")
	f.Contain(Loopback).Probe("interfaces").Answers("ok " + want)
	f.Contain(Loopback).OnHost("no-userns").Probe("interfaces").Answers("ok " + want)

	const replaceFirewall, getNamespace = 64, 0x894c
	for _, step := range [][]any{
		Call(unix.SYS_IOCTL, "@1", unix.SIOCSIFFLAGS, "str:lo"), Call(unix.SYS_IOCTL, "@1", getNamespace),
		SetOption("@1", unix.IPPROTO_IP, replaceFirewall, "str:table", 4),
		SetOption("@1", unix.IPPROTO_IP, unix.IP_XFRM_POLICY, "str:rule", 4),
		SetOption("@1", unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, "str:\xe0\x01\x01\x01\x7f\x01\x01\x01", 8),
	} {
		assert.Contains(t, []string{"EPERM", "EOPNOTSUPP", "ENOTSUP", "EACCES"},
			f.Contain(Loopback).Probe(Steps(udpSocket, step)...).Answer(), "%v", step)
	}
}
