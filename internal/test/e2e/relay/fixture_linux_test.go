package relay

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

const (
	realKey       = "sk-ant-api03-DecoyKey0123456789ZyXwVuTsRqPoNmLk"
	proxyPassword = "decoy-p@ssword"
)

// A company has a certificate authority, which is in no system's roots, and servers that it has signed.
type company struct {
	f           NetFixture
	caFile      string
	roots       *x509.CertPool
	certificate tls.Certificate
}

func companyOn(f NetFixture) *company {
	c := &company{f: f, roots: x509.NewCertPool()}
	var authority []byte
	c.certificate, authority = companyCertificate(f.T)
	c.caFile = f.Write(f.Root+"/company.pem", string(authority))
	c.roots.AppendCertsFromPEM(authority)
	return c
}

func companyCertificate(tb testing.TB) (leaf tls.Certificate, authority []byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(tb, err)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "company"}, NotAfter: time.Now().Add(time.Hour),
		NotBefore: time.Now().Add(-time.Hour),
		IsCA:      true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	caDER, err := x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)
	require.NoError(tb, err)
	server := &x509.Certificate{
		Subject: pkix.Name{CommonName: "server"}, NotAfter: ca.NotAfter, NotBefore: ca.NotBefore,
		DNSNames: []string{"localhost", "*.example.test"}, IPAddresses: []net.IP{{127, 0, 0, 1}},
	}
	der, err := x509.CreateCertificate(rand.Reader, server, ca, key.Public(), key)
	require.NoError(tb, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key},
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: caDER})
}

// An api is an HTTPS server that keeps the requests that it gets.
type api struct {
	*company
	host string // localhost:PORT

	mu       sync.Mutex
	requests []*http.Request
}

// checkKey says whether a request has the real key.
func checkKey(w http.ResponseWriter, r *http.Request) {
	_, password, _ := r.BasicAuth()
	if password != realKey && r.Header.Get("X-Api-Key") != realKey &&
		r.Header.Get("Authorization") != "Bearer "+realKey {
		w.Header().Set("WWW-Authenticate", `Basic realm="api"`)
		http.Error(w, "wrong key", http.StatusUnauthorized)
		return
	}
	fmt.Fprintln(w, "right key")
}

func (c *company) newAPI(address string, handle http.HandlerFunc) *api {
	a := &api{company: c}
	_, port, _ := net.SplitHostPort(c.serve(address, true, func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		a.requests = append(a.requests, r.Clone(r.Context()))
		a.mu.Unlock()
		handle(w, r)
	}))
	a.host = "localhost:" + port
	return a
}

func (c *company) serve(address string, isSecure bool, handle http.HandlerFunc) string {
	listener, err := net.Listen("tcp", cmp.Or(address, "127.0.0.1:0"))
	require.NoError(c.f.T, err)
	server := &http.Server{
		Handler: handle, ErrorLog: log.New(io.Discard, "", 0), TLSConfig: &tls.Config{
			Certificates: []tls.Certificate{c.certificate},
		},
	}
	c.f.T.Cleanup(func() { server.Close() })
	if isSecure {
		go server.ServeTLS(listener, "", "") //nolint:errcheck // it ends with the test
	} else {
		go server.Serve(listener) //nolint:errcheck // it ends with the test
	}
	return listener.Addr().String()
}

func (a *api) seen() []*http.Request {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.requests)
}

// launching runs contain with the real key and the company's authority in its environment.
func (c *company) launching(flags ...string) Runner {
	return c.f.Launching(flags...).Env("KEY="+realKey, "SSL_CERT_FILE="+c.caFile)
}

func (a *api) withSecret(flags ...string) Runner {
	return a.launching(append(flags, "--secret=KEY="+a.host)...)
}

// An insider makes requests from a running session, with that session's variables and roots.
type insider struct {
	*Process
	env       map[string]string
	transport *http.Transport
}

func startInsider(r Runner, host string) *insider {
	t := r.F.T
	in := &insider{Process: r.Start(ProbePath, "env", "then", "forward", host, "then", "wait").Await("ok 127.0.0.1:")}
	r.F.Eventually("the address is whole", func() bool { return strings.Count(in.Stdout.String(), "\n") >= 2 })
	lines := strings.Split(strings.ReplaceAll(in.Stdout.String(), "ok ", ""), "\n")
	require.NoError(t, json.Unmarshal([]byte(lines[0]), &in.env))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(r.F.Read(in.env["SSL_CERT_FILE"])))
	in.transport = &http.Transport{
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", lines[1]) },
		TLSClientConfig: &tls.Config{RootCAs: roots},
	}
	t.Cleanup(in.transport.CloseIdleConnections)
	return in
}

// do takes headers as names and values in turn.
func (in *insider) do(method, url string, body io.Reader, headers ...string) *http.Response {
	t := in.F.T
	request, err := http.NewRequestWithContext(in.Deadline, method, url, body)
	require.NoError(t, err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := in.transport.RoundTrip(request)
	require.NoError(t, err)
	t.Cleanup(func() { reply.Body.Close() })
	return reply
}

// get returns the status and the body.
func (in *insider) get(url string, headers ...string) string {
	return textOf(in.F.T, in.do(http.MethodGet, url, nil, headers...))
}

func textOf(t *testing.T, reply *http.Response) string {
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return fmt.Sprint(reply.StatusCode, " ", strings.TrimSpace(string(body)))
}

// relayPID returns 0 if a supervisor has no relay.
func relayPID(supervisor int) int {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", supervisor))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			if line, _ := os.ReadFile("/proc/" + child + "/cmdline"); string(line) == "contain (relay)\x00" {
				pid, _ := strconv.Atoi(child)
				return pid
			}
		}
	}
	return 0
}

// A companyProxy wants a login, and knows names that no resolver has.
type companyProxy struct {
	address, url string
	// hosts maps HOST:PORT to where it really is. Others are refused.
	hosts sync.Map

	mu    sync.Mutex
	asked []string
}

// newProxy makes tunnels to any port but 80, as Squid does.
func (c *company) newProxy(scheme string) *companyProxy {
	p := new(companyProxy)
	p.address = c.serve("", scheme == "https", p.handle)
	p.url = scheme + "://" + url.UserPassword("me", proxyPassword).String() + "@" + p.address
	return p
}

func (p *companyProxy) handle(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	p.asked = append(p.asked, r.Method+" "+r.RequestURI)
	p.mu.Unlock()
	real, isKnown := p.hosts.Load(r.Host)
	switch {
	case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+proxyPassword)):
		w.WriteHeader(http.StatusProxyAuthRequired)
	case r.URL.Path == "/echo":
		fmt.Fprintln(w, r.Header.Get("Proxy-Authorization"))
	case r.Method != http.MethodConnect:
		fmt.Fprintln(w, "fetched", r.RequestURI)
	case !isKnown:
		w.WriteHeader(http.StatusForbidden)
	default:
		host, err := net.Dial("tcp", real.(string))
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 Connection established\r\n\r\n")
		go func() {
			_, _ = io.Copy(host, client)
			_ = host.(*net.TCPConn).CloseWrite()
		}()
		_, _ = io.Copy(client, host)
		host.Close()
	}
}

func (p *companyProxy) requests() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(p.asked)))
}

// lastConnect returns the last record of a connect. Earlier records may be for the sockets that a resolver makes in
// order to sort addresses.
func lastConnect(r Result) Record {
	all := r.Decisions("connect", "")
	require.NotEmpty(r.T, all, "%v", r)
	return all[len(all)-1]
}
