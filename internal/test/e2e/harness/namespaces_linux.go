package harness

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

const (
	// NoNamespaces is set by whoever runs the tests where namespaces cannot be made.
	NoNamespaces = "CONTAIN_TEST_NO_NAMESPACES"
	// privateTest names the test for which this process has been given namespaces.
	privateTest = "CONTAIN_TEST_PRIVATE_NETWORK"

	ResolverAddress = "127.0.0.153"
)

// InPrivateNetwork runs a test on both routes of OnBothRoutes, each time in a new process with its own network and
// mount namespaces. In that network every port is free, and zone is the only resolver. The probe first takes the steps
// of setUp there, before an imitated host drops its capabilities.
func InPrivateNetwork(t *testing.T, test func(t *testing.T, f NetFixture, zone *Zone), setUp ...string) {
	OnBothRoutes(t, func(t *testing.T, f NetFixture) {
		if os.Getenv(privateTest) == t.Name() {
			require.Contains(t, f.Read("/etc/resolv.conf"), ResolverAddress)
			test(t, f, f.newZone())
			return
		}
		f.NeedNamespaces()
		f.rerunInNamespaces(setUp)
	})
}

// NeedNamespaces skips the test on an imitated host that forbids namespaces. .ci/hosts then runs the test again where
// they are allowed.
func (f *Fixture) NeedNamespaces() {
	if os.Getenv(NoNamespaces) != "" {
		f.T.Skip(NoNamespaces + " is set")
	}
}

func (f NetFixture) rerunInNamespaces(setUp []string) {
	t := f.T
	f.Write("hosts", "127.0.0.1 localhost\n::1 localhost\n127.0.0.4 listed.test\n")
	f.Write("resolv.conf", "nameserver "+ResolverAddress+"\nsearch .\noptions timeout:30\n")
	f.Write("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
	self, err := os.Executable()
	require.NoError(t, err)
	run := func(attributes *syscall.SysProcAttr) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), ProbePath, "private-network", f.Project, "then")
		cmd.Args = append(cmd.Args, setUp...)
		if ImitatedHost != "" {
			cmd.Args = append(cmd.Args, "imitate", ImitatedHost, "then")
		}
		cmd.Args = append(cmd.Args, "exec", self, "-test.v", "-test.timeout=20m",
			"-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
		cmd.Env = append(os.Environ(), privateTest+"="+t.Name(), "CONTAIN_TEST_BIN="+BinDir)
		attributes.Cloneflags |= unix.CLONE_NEWNET | unix.CLONE_NEWNS
		cmd.SysProcAttr = attributes
		return cmd.CombinedOutput()
	}
	output, err := run(&syscall.SysProcAttr{})
	if errors.Is(err, unix.EPERM) {
		output, err = run(&syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN},
		})
	}
	if !strings.Contains(string(output), "=== RUN") {
		t.Logf("cannot make a private network: %v\n%s", err, output)
		f.Need(false, "user namespaces")
	}
	require.NoError(t, err, "%s", output)
	if strings.Contains(string(output), "--- SKIP: "+t.Name()) {
		t.Skipf("%s", output)
	}
	require.Contains(t, string(output), "--- PASS: "+t.Name())
}

// A Zone is the DNS server of a private network. It never answers for slow.test.
type Zone struct {
	mu      sync.Mutex
	records map[string][]string
	asked   []string
}

func (f NetFixture) newZone() *Zone {
	conn, err := net.ListenPacket("udp", ResolverAddress+":53")
	require.NoError(f.T, err)
	f.T.Cleanup(func() { conn.Close() })
	z := &Zone{records: map[string][]string{}}
	go func() {
		for packet := make([]byte, 4096); ; {
			n, client, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			var message dnsmessage.Message
			if message.Unpack(packet[:n]) == nil && z.answer(&message) {
				reply, _ := message.Pack()
				_, _ = conn.WriteTo(reply, client)
			}
		}
	}()
	return z
}

func (z *Zone) answer(m *dnsmessage.Message) bool {
	z.mu.Lock()
	defer z.mu.Unlock()
	question := m.Questions[0]
	name := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
	z.asked = append(z.asked, name)
	m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
	if z.records[name] == nil {
		m.RCode = dnsmessage.RCodeNameError
	}
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}
	for _, text := range z.records[name] {
		switch addr := netip.MustParseAddr(text); {
		case addr.Is4() && question.Type == dnsmessage.TypeA:
			m.Answers = append(m.Answers,
				dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
		case addr.Is6() && question.Type == dnsmessage.TypeAAAA:
			m.Answers = append(m.Answers,
				dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}})
		}
	}
	return name != "slow.test"
}

func (z *Zone) Set(name string, addresses ...string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.records[name] = addresses
}

// Queries returns the names that have been looked up, sorted and without duplicates.
func (z *Zone) Queries() []string {
	z.mu.Lock()
	defer z.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(z.asked)))
}
