package sandbox

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/room/relay"
	"github.com/contain/contain/internal/room/relay/secret"
	"github.com/contain/contain/internal/test/jobtest"
)

func TestNamedHostsAreHeldByTheRelay(t *testing.T) {
	const key = "decoy-key-0123456789"
	serve := func(address string, start func(*httptest.Server)) *httptest.Server {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.Header.Get("X-Api-Key") == key)
		}))
		server.Listener.Close()
		var err error
		server.Listener, err = net.Listen("tcp", address)
		require.NoError(t, err)
		start(server)
		t.Cleanup(server.Close)
		return server
	}
	api := serve("127.0.0.1:0", (*httptest.Server).StartTLS)
	tunnelled := serve("127.0.0.1:0", (*httptest.Server).StartTLS)
	plain, denied := serve("127.0.0.2:0", (*httptest.Server).Start), serve("127.0.0.2:0", (*httptest.Server).Start)
	company := t.TempDir() + "/company.pem"
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw})
	require.NoError(t, os.WriteFile(company, certificate, 0o600))

	script := `printf '%s\n' "$https_proxy" "$SSL_CERT_FILE" "$KEY" "$REACHES"; read line; true`
	req := shell(script, "net:connect:"+plain.URL, "net:connect:"+tunnelled.URL)
	req.Env, req.Detail = append(req.Env, "SSL_CERT_FILE="+company), event.Denials
	asked := relay.Secret{Source: secret.Source{Name: "KEY", Value: key}, Hosts: []string{api.URL}}
	req.Rooms = jobtest.Rooms{&relay.Settings{Secrets: []relay.Secret{asked}}}
	r := start(t, standIn(), req)
	proxy, err := url.Parse(r.line())
	require.NoError(t, err)
	bundle, err := os.ReadFile(r.line())
	require.NoError(t, err)
	placeholder, roots := r.line(), x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	assert.Equal(t, "true false false", r.line(), "Seatbelt admits the relay's port alone")

	get := func(address string) string {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
		request.Header.Set("X-Api-Key", placeholder)
		secured := &tls.Config{RootCAs: roots}
		transport := &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: secured, DisableKeepAlives: true}
		reply, err := transport.RoundTrip(request)
		if err != nil {
			return err.Error()
		}
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		return string(body)
	}
	assert.Equal(t, []string{"true", "false", "false"}, []string{get(api.URL), get(tunnelled.URL), get(plain.URL)})
	assert.Contains(t, get(denied.URL), "is not granted")
	assert.Equal(t, "Forbidden", get(strings.Replace(denied.URL, "http", "https", 1)))
	proxy.User = nil
	assert.Equal(t, "Proxy Authentication Required", get(api.URL), "another user of the machine")

	r.in.Close()
	r.finish()
	assert.Equal(t, "net:connect:"+denied.Listener.Addr().String(), r.records[1].Policy.Suggestion)
	assert.Equal(t, esauth.Enforcement{Outcome: esauth.Blocked, By: "relay"}, r.records[1].Enforcement)
}
