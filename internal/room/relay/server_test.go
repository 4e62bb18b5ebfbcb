package relay

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/wire"
	"github.com/contain/contain/internal/lib/sidecar"
	"github.com/contain/contain/internal/room/relay/proxy"
	"github.com/contain/contain/internal/room/relay/secret"
)

const decoy = "decoy-Zq8x7Lw0Vn3Rt5Yb9Kc2"

// fakeSupervisor is the other end of a relay that runs in the test's process.
type fakeSupervisor struct {
	t           *testing.T
	conn        *wire.Conn
	ready       ready
	trustDir    string
	outcomes    chan outcome
	objections  chan outcome
	isOverruled atomic.Bool
}

// startRelay starts a relay that has a secret called KEY for 127.0.0.1, and that trusts some hosts.
func startRelay(t *testing.T, source secret.Source, trusted ...*httptest.Server) *fakeSupervisor {
	conn, file, err := sidecar.Pair()
	require.NoError(t, err)
	fd, err := syscall.Dup(int(file.Fd()))
	require.NoError(t, errors.Join(err, file.Close()))
	control, err := wire.New(fd)
	require.NoError(t, err)
	ended := make(chan error)
	go func() { ended <- serve(control) }()
	t.Cleanup(func() {
		assert.NoError(t, conn.Send(message{IsEnd: true}))
		assert.NoError(t, <-ended)
		control.Close()
		conn.Close()
	})

	f := &fakeSupervisor{t: t, conn: conn, trustDir: t.TempDir()}
	f.outcomes, f.objections = make(chan outcome, 16), make(chan outcome, 16)
	source.Name = "KEY"
	asked := &setup{Secrets: []secret.Source{source}, Hosts: []string{"127.0.0.1"}, TrustDir: job.Text(f.trustDir)}
	asked.Texts = []string{"--key=" + decoy}
	for _, host := range trusted {
		bundle := t.TempDir() + "/host.pem"
		text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: host.Certificate().Raw})
		require.NoError(t, os.WriteFile(bundle, text, 0o600))
		asked.Named.Bundles = append(asked.Named.Bundles, bundle)
	}
	require.NoError(t, conn.Send(message{Setup: asked}))
	var reply message
	_, err = conn.Receive(&reply)
	require.NoError(t, err)
	f.ready = *reply.Ready
	go f.listen()
	return f
}

func (f *fakeSupervisor) listen() {
	for {
		var m message
		if _, err := f.conn.Receive(&m); err != nil {
			return
		}
		if m.Objection != nil {
			f.objections <- *m.Objection
			_ = f.conn.Send(message{Overrules: f.isOverruled.Load(), Number: m.Number})
		} else {
			f.outcomes <- *m.Outcome
		}
	}
}

// connect hands the relay one end of a loopback connection, and returns the session's end.
func (f *fakeSupervisor) connect(o order) net.Conn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(f.t, err)
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = near.Close() })
	far, err := listener.Accept()
	require.NoError(f.t, err)
	defer far.Close()
	file, err := far.(*net.TCPConn).File()
	require.NoError(f.t, err)
	defer file.Close()
	require.NoError(f.t, f.conn.Send(message{Order: &o}, int(file.Fd())))
	return near
}

// connectSecurely returns a connection to a host that has the secret. The client trusts only the relay's authority.
func (f *fakeSupervisor) connectSecurely(host *httptest.Server, swapped ...string) net.Conn {
	var o order
	o.To, o.Secrets, o.Swapped = endpointOf(host), []string{"KEY"}, swapped
	authority, err := os.ReadFile(f.trustDir + "/extra.pem")
	require.NoError(f.t, err)
	roots := x509.NewCertPool()
	require.True(f.t, roots.AppendCertsFromPEM(authority))
	return tls.Client(f.connect(o), &tls.Config{ServerName: "127.0.0.1", RootCAs: roots})
}

// connectThrough returns a connection to a name that only the proxy is told.
func (f *fakeSupervisor) connectThrough(server *httptest.Server, port uint16) net.Conn {
	var o order
	o.To = grant.Endpoint{Host: "api.test", Port: port}
	o.Proxy = &proxy.Server{Scheme: "http", Address: endpointOf(server), User: "me", Password: "decoy-password"}
	return f.connect(o)
}

func endpointOf(server *httptest.Server) grant.Endpoint {
	address := netip.MustParseAddrPort(server.Listener.Addr().String())
	return grant.Endpoint{Host: address.Addr().String(), Port: address.Port()}
}

func startServer(t *testing.T, start func(*httptest.Server), handle http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handle)
	server.Config.ErrorLog = discard
	start(server)
	t.Cleanup(server.Close)
	return server
}

// startEcho starts a host that sends each request's Authorization header back, and also to a channel.
func startEcho(t *testing.T) (*httptest.Server, chan string) {
	seen := make(chan string, 16)
	return startServer(t, (*httptest.Server).StartTLS, func(w http.ResponseWriter, r *http.Request) {
		seen <- r.Header.Get("Authorization")
		w.Header().Set("Echo", r.Header.Get("Authorization"))
		fmt.Fprint(w, r.Header.Get("Authorization"))
	}), seen
}

// send writes a request's lines, and returns the reply with its body.
func send(t *testing.T, conn net.Conn, lines ...string) (*http.Response, string) {
	_, err := io.WriteString(conn, strings.Join(lines, "\r\n")+"\r\n\r\n")
	require.NoError(t, err)
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return reply, string(body)
}

func get(t *testing.T, conn net.Conn, key string) (*http.Response, string) {
	return send(t, conn, "GET / HTTP/1.1", "Host: 127.0.0.1", "Authorization: Bearer "+key)
}

func TestHostGetsTheValueAndSessionThePlaceholder(t *testing.T) {
	host, seen := startEcho(t)
	f := startRelay(t, secret.Source{Value: decoy}, host)
	placeholder := f.ready.Placeholders["KEY"]
	require.NotEqual(t, decoy, placeholder)
	assert.EqualValues(t, []string{"--key=" + placeholder}, f.ready.Texts)

	reply, body := get(t, f.connectSecurely(host, "KEY"), placeholder)
	require.Equal(t, http.StatusOK, reply.StatusCode, body)
	assert.Equal(t, "Bearer "+decoy, <-seen)
	assert.Equal(t, "Bearer "+placeholder, body)
	assert.Equal(t, "Bearer "+placeholder, reply.Header.Get("Echo"))

	get(t, f.connectSecurely(host), placeholder)
	assert.Equal(t, "Bearer "+placeholder, <-seen, "the secret is withheld from this session")
}

func TestSetupFailsWithoutTheSecret(t *testing.T) {
	f := startRelay(t, secret.Source{File: t.TempDir() + "/absent"})
	assert.Contains(t, f.ready.Failure, "cannot get the secret KEY")
	assert.Empty(t, f.ready.Placeholders)
}

func TestForeignCredentialIsRefusedUnlessOverruled(t *testing.T) {
	host, seen := startEcho(t)
	f := startRelay(t, secret.Source{Value: decoy}, host)
	reply, body := get(t, f.connectSecurely(host, "KEY"), "somebody-elses-decoy")
	require.Equal(t, http.StatusForbidden, reply.StatusCode)
	objection := <-f.objections
	assert.Equal(t, endpointOf(host), objection.To)
	assert.Contains(t, objection.Failure, "the header Authorization has a credential other than the placeholder of KEY")
	assert.Contains(t, body, objection.Failure)
	assert.Empty(t, seen)

	f.isOverruled.Store(true)
	reply, _ = get(t, f.connectSecurely(host, "KEY"), "somebody-elses-decoy")
	require.Equal(t, http.StatusOK, reply.StatusCode)
	assert.Equal(t, "Bearer somebody-elses-decoy", <-seen)
}

func TestRequestsThatNeverReachTheHost(t *testing.T) {
	host, seen := startEcho(t)
	f := startRelay(t, secret.Source{Value: decoy}, host)
	for status, lines := range map[int][]string{
		http.StatusMisdirectedRequest: {"GET / HTTP/1.1", "Host: other.test"},
		http.StatusMethodNotAllowed:   {"TRACE / HTTP/1.1", "Host: 127.0.0.1"},
	} {
		reply, body := send(t, f.connectSecurely(host, "KEY"), lines...)
		require.Equal(t, status, reply.StatusCode)
		assert.Contains(t, body, (<-f.outcomes).Failure)
	}
	assert.Empty(t, seen)
}

func TestUntrustedHostGetsNoValue(t *testing.T) {
	host, seen := startEcho(t)
	f := startRelay(t, secret.Source{Value: decoy})
	reply, _ := get(t, f.connectSecurely(host, "KEY"), f.ready.Placeholders["KEY"])
	require.Equal(t, http.StatusBadGateway, reply.StatusCode)
	assert.Contains(t, (<-f.outcomes).Failure, "certificate")
	assert.Empty(t, seen)
}

func TestReplyThatCannotBeMaskedIsDropped(t *testing.T) {
	host := startServer(t, (*httptest.Server).StartTLS, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "br")
		fmt.Fprint(w, "opaque bytes")
	})
	f := startRelay(t, secret.Source{Value: decoy}, host)
	reply, body := get(t, f.connectSecurely(host, "KEY"), f.ready.Placeholders["KEY"])
	assert.Equal(t, http.StatusBadGateway, reply.StatusCode)
	assert.Equal(t, "contain: "+errCompressed.Error()+"\n", body)
}

func TestRefusedValueIsRenewedAndSentAgain(t *testing.T) {
	const renewed = "renewed-decoy-0123456789"
	host := startServer(t, (*httptest.Server).StartTLS, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+renewed {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	file := t.TempDir() + "/key"
	require.NoError(t, os.WriteFile(file, []byte(decoy), 0o600))
	f := startRelay(t, secret.Source{File: file}, host)
	require.NoError(t, os.WriteFile(file, []byte(renewed), 0o600))
	reply, _ := get(t, f.connectSecurely(host, "KEY"), f.ready.Placeholders["KEY"])
	assert.Equal(t, http.StatusOK, reply.StatusCode)
}

func TestTunnelThroughAProxyCopiesBothWays(t *testing.T) {
	asked := make(chan *http.Request, 1)
	company := startServer(t, (*httptest.Server).Start, func(w http.ResponseWriter, r *http.Request) {
		asked <- r
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if assert.NoError(t, err) {
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\ngreeting ")
			_, _ = io.Copy(conn, buffered)
		}
	})
	conn := startRelay(t, secret.Source{Value: decoy}).connectThrough(company, 443)
	long := strings.Repeat("x", 3*smallBuffer)
	fmt.Fprint(conn, long)
	require.NoError(t, conn.(*net.TCPConn).CloseWrite())
	echoed, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.Equal(t, "greeting "+long, string(echoed))

	request := <-asked
	assert.Equal(t, "CONNECT api.test:443", request.Method+" "+request.Host)
	login := base64.StdEncoding.EncodeToString([]byte("me:decoy-password"))
	assert.Equal(t, "Basic "+login, request.Header.Get("Proxy-Authorization"))
}

func TestProxyThatMakesNoTunnel(t *testing.T) {
	company := startServer(t, (*httptest.Server).Start, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		w.Header().Set("Via", "1.1 company")
		fmt.Fprint(w, r.URL.Hostname(), r.URL.Path, " decoy-password")
	})
	f := startRelay(t, secret.Source{Value: decoy})

	_, err := io.ReadAll(f.connectThrough(company, 443))
	require.ErrorIs(t, err, syscall.ECONNRESET)
	failure := (<-f.outcomes).Failure
	assert.Contains(t, failure, "the proxy refused it (403 Forbidden)")
	assert.NotContains(t, failure, "127.0.0.1")

	reply, body := send(t, f.connectThrough(company, 80), "GET /page HTTP/1.1", "Host: api.test")
	assert.Equal(t, "api.test/page xxxxxxxxxxxxxx", body, "plain HTTP is forwarded, and the password is masked")
	assert.Empty(t, reply.Header.Get("Via"))
}
