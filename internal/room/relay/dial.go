package relay

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	socks "golang.org/x/net/proxy"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/lib/route"
	"github.com/contain/contain/internal/room/relay/proxy"
)

// dialLimit bounds a connection to a host or a proxy, with its handshakes.
const dialLimit = 30 * time.Second

var errNoAddress = errors.New(route.NoAddress)

// proxyRefusal is a proxy's answer other than a tunnel. The status is zero if it gave none.
type proxyRefusal struct{ status int }

func (r *proxyRefusal) Error() string {
	answer := strings.TrimSpace(fmt.Sprint(r.status, " ", http.StatusText(r.status)))
	switch r.status {
	case 0:
		return "the proxy refused it, by hanging up"
	case http.StatusProxyAuthRequired:
		return "the proxy refused the login (" + answer + "); " +
			"give it in the proxy's URL, as USER:PASSWORD@, which is sent as Basic"
	}
	return "the proxy refused it (" + answer + "); if it needs no proxy, add it to NO_PROXY"
}

// describe returns an error's text without the addresses that Go puts there, since an address may be the proxy's.
func describe(err error) string {
	if err == nil {
		return ""
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "proxyconnect" {
		if _, ok := errors.AsType[x509.HostnameError](op.Err); ok {
			return "the proxy cannot be reached: its certificate is for another name" // Go's text names the proxy
		}
		return "the proxy cannot be reached: " + describe(op.Err)
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	} else if op != nil && op.Op != "remote error" {
		return describe(op.Err)
	} else if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return "its certificate is signed by an unknown authority; name that one's file in SSL_CERT_FILE"
	}
	return err.Error()
}

// dial returns a stream to the host of an order.
func (s *server) dial(ctx context.Context, o *order) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	if o.Proxy == nil {
		return dialDirect(ctx, o.To, o.Addresses)
	}
	conn, err := s.dialProxy(ctx, o.Proxy)
	if err != nil {
		return nil, &net.OpError{Op: "proxyconnect", Err: err}
	}
	_ = conn.SetDeadline(time.Now().Add(dialLimit))
	ask := askForTunnel
	if o.Proxy.Scheme == "socks5" {
		ask = askSOCKS
	}
	tunnel, err := ask(conn, o)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return tunnel, conn.SetDeadline(time.Time{})
}

// dialDirect tries each address for a short time, and then retries the slow addresses with all the time that is left.
func dialDirect(ctx context.Context, to grant.Endpoint, addrs []netip.Addr) (conn net.Conn, err error) {
	if addrs == nil {
		addrs, _ = route.Resolve(to.Host)
	}
	err = errNoAddress
	for i, given := 0, len(addrs); i < len(addrs); i++ {
		var dialer net.Dialer
		if i < given && i < len(addrs)-1 {
			dialer.Timeout = route.HeadStart
		}
		conn, err = dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(addrs[i], to.Port).String())
		if err == nil {
			break
		} else if dialer.Timeout != 0 && os.IsTimeout(err) {
			addrs = append(slices.Clip(addrs), addrs[i])
		}
	}
	return conn, err
}

func (s *server) dialProxy(ctx context.Context, p *proxy.Server) (net.Conn, error) {
	conn, err := dialDirect(ctx, p.Address, nil)
	if err != nil || p.Scheme != "https" {
		return conn, err
	}
	secured := tls.Client(conn, &tls.Config{ServerName: p.Address.Host, RootCAs: s.upstream().roots})
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}

func askForTunnel(conn net.Conn, o *order) (net.Conn, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: o.To.String()}, Host: o.To.String()}
	request.Header = http.Header{"User-Agent": {"contain"}}
	if p := o.Proxy; p.User+p.Password != "" {
		login := base64.StdEncoding.EncodeToString([]byte(p.User + ":" + p.Password))
		request.Header.Set("Proxy-Authorization", "Basic "+login)
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	const maxReply = 64 << 10
	buffered := bufio.NewReader(io.LimitReader(conn, maxReply))
	reply, err := http.ReadResponse(buffered, request) //nolint:bodyclose // the rest is the tunnel
	switch {
	case os.IsTimeout(err):
		return nil, errors.New("the proxy did not answer")
	case err != nil:
		return nil, &proxyRefusal{}
	case reply.StatusCode/100 != 2:
		return nil, &proxyRefusal{reply.StatusCode}
	}
	return withBuffered(conn, buffered), nil
}

// connected is a dialer that returns a connection which has been made already.
type connected struct{ net.Conn }

func (c connected) Dial(string, string) (net.Conn, error) { return c.Conn, nil }

func askSOCKS(conn net.Conn, o *order) (net.Conn, error) {
	var login *socks.Auth
	if o.Proxy.User != "" {
		login = &socks.Auth{User: o.Proxy.User, Password: o.Proxy.Password}
	}
	dialer, err := socks.SOCKS5("tcp", o.Proxy.Address.String(), login, connected{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", o.To.String())
	}
	if err != nil {
		return nil, errors.New("the proxy refused it (" + describe(err) + ")")
	}
	return conn, nil
}

// upstream sends requests to hosts. Each request has its order in its context.
type upstream struct {
	roots         *x509.CertPool
	secure, plain *http.Transport
}

func (s *server) newUpstream(roots *x509.CertPool) *upstream {
	const idleLimit, maxIdle = 90 * time.Second, 64
	secure := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return s.dial(ctx, orderOf(ctx)) },

		TLSClientConfig: &tls.Config{RootCAs: roots}, TLSHandshakeTimeout: dialLimit, ForceAttemptHTTP2: true,
		IdleConnTimeout: idleLimit, MaxIdleConnsPerHost: maxIdle, ExpectContinueTimeout: time.Second,
		ReadBufferSize: smallBuffer, WriteBufferSize: smallBuffer,
	}
	plain := &http.Transport{
		DisableCompression: true, IdleConnTimeout: idleLimit, MaxIdleConns: maxIdle, ExpectContinueTimeout: time.Second,
		Proxy: func(r *http.Request) (*url.URL, error) {
			p := orderOf(r.Context()).Proxy
			if p == nil || p.Scheme == "socks5" {
				return nil, nil
			}
			through := &url.URL{Scheme: "http", Host: p.Address.String()} // dialProxy adds any TLS
			if p.User+p.Password != "" {
				through.User = url.UserPassword(p.User, p.Password)
			}
			return through, nil
		},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			if p := orderOf(ctx).Proxy; p != nil && p.Scheme != "socks5" {
				return s.dialProxy(ctx, p)
			}
			return s.dial(ctx, orderOf(ctx))
		},
	}
	return &upstream{roots, secure, plain}
}
