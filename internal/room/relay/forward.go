package relay

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/lib/route"
	"github.com/contain/contain/internal/room/relay/secret"
)

// maxReplayed is the largest body that is kept, so that its request can be sent again with a renewed secret.
// All such bodies together may take replayBudget.
const maxReplayed, replayBudget = 1 << 20, 16 << 20

var discard = log.New(io.Discard, "", 0)

type orderKey struct{}

func orderOf(ctx context.Context) *order { return ctx.Value(orderKey{}).(*order) }

func newHTTPServer(handle http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler: handle, ErrorLog: discard, DisableGeneralOptionsHandler: true,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if secured, ok := conn.(*tls.Conn); ok {
				conn = secured.NetConn()
			}
			if c, ok := conn.(routed); ok {
				return context.WithValue(ctx, orderKey{}, c.order)
			}
			return ctx
		},
	}
}

// intercept terminates the session's TLS, and hands the connection to the relay's HTTP server.
func (s *server) intercept(client net.Conn, o *order) {
	conn := tls.Server(routed{client, o}, &tls.Config{
		NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
		CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256}, // the cheapest will do on loopback
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName == "" || isNameOf(o.To, hello.ServerName) {
				return s.leaves[o.To.Host], nil
			}
			s.tell(o, 0, "the client asked for another name in TLS")
			return nil, errors.ErrUnsupported
		},
	})
	err := conn.Handshake()
	if err == nil {
		s.accepted <- conn
		return
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		s.tell(o, 0, "it has a secret, so only HTTPS may go there")
	} else if strings.Contains(err.Error(), "certificate") {
		s.tell(o, 0, "the client does not trust the relay's certificate; "+
			"have it use the file that SSL_CERT_FILE names")
	}
	_ = conn.Close()
}

func isNameOf(to grant.Endpoint, authority string) bool {
	facet, err := route.ParseHost(authority)
	named := facet.Endpoint()
	return err == nil && named.Host == to.Host && (named.Port == 0 || named.Port == to.Port)
}

func refuse(w http.ResponseWriter, status int, why string) { http.Error(w, "contain: "+why, status) }

// forward passes one request on to the host of its order, and to no other. A redirect goes back to the client.
func (s *server) forward(w http.ResponseWriter, r *http.Request, o *order) {
	fail := func(status int, why string) {
		s.tell(o, 0, why)
		refuse(w, status, secret.MaskOf(s.secrets).Text(why))
	}
	switch upgrade := r.Header.Get("Upgrade"); {
	case r.Host != "" && !isNameOf(o.To, r.Host) || r.URL.Opaque != "":
		fail(http.StatusMisdirectedRequest, "a request named another host")
		return
	case slices.Contains([]string{http.MethodConnect, http.MethodTrace, "TRACK"}, strings.ToUpper(r.Method)):
		fail(http.StatusMethodNotAllowed, "the relay passes no "+r.Method+" request")
		return
	case upgrade != "" && !strings.EqualFold(upgrade, "websocket"):
		r.Header.Del("Upgrade") // requests in another protocol could name another host
	}
	if why := s.refusalOf(r, o); why != "" {
		refuse(w, http.StatusForbidden, why)
		return
	}
	_ = http.NewResponseController(w).EnableFullDuplex()
	w.Header()["Content-Type"] = nil // or Go would guess one
	buffers := new(buffers)
	(&httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = "http", o.To.String()
			p.Out.URL.User, p.Out.URL.RawQuery = nil, r.URL.RawQuery
			if r.TLS != nil {
				p.Out.URL.Scheme = "https"
			}
			p.Out = p.Out.WithContext(context.WithValue(p.Out.Context(), orderKey{}, o))
		},
		Transport: s, FlushInterval: -1, ErrorLog: discard, BufferPool: buffers, ModifyResponse: buffers.fit,
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if r.Context().Err() == nil {
				fail(http.StatusBadGateway, describe(err))
			}
		},
	}).ServeHTTP(w, r)
}

func (s *server) gateOf(o *order) secret.Gate {
	named := func(names []string) []*secret.Secret {
		isOther := func(each *secret.Secret) bool { return !slices.Contains(names, each.Name) }
		return slices.DeleteFunc(slices.Clone(s.secrets), isOther)
	}
	secrets, swapped := named(o.Secrets), named(o.Swapped)
	return secret.Gate{Secrets: secrets, Swapped: swapped, Known: s.secrets, AdmitsSignIn: o.AdmitsSignIn}
}

// refusalOf says why a request is refused, once the supervisor has recorded the denial, or "" if the request may go.
func (s *server) refusalOf(r *http.Request, o *order) string {
	if o.Secrets == nil {
		return ""
	}
	place := s.gateOf(o).FindForeign(r)
	if place == "" {
		return ""
	}
	format := "the relay refused a request: %s has a credential other than the placeholder of %s"
	if o.Swapped == nil {
		format = "the relay refused a request: %s has a credential, " +
			"and this host takes only %s, which this program does not get"
	}
	why := fmt.Sprintf(format, place, strings.Join(o.Secrets, " or "))
	if s.ask(message{Objection: &outcome{o.Session, o.To, why}}).Overrules {
		return ""
	}
	return why
}

// ask sends a message to the supervisor, and waits for the reply.
func (s *server) ask(m message) (reply message) {
	number, arrived := s.replies.Expect(&reply)
	m.Number = number
	_ = s.control.Send(m) // if sending fails, this process is about to end
	<-arrived
	return reply
}

// RoundTrip sends a request by its route.
func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	o := orderOf(r.Context())
	if r.URL.Scheme == "https" {
		return s.sendWithSecrets(r, o)
	}
	r.Header.Del("Max-Forwards") // this header makes a proxy answer in the host's place
	reply, err := s.upstream().plain.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if o.Proxy != nil && isFromProxy(reply) {
		_ = reply.Body.Close() // its page would name the proxy
		return nil, &proxyRefusal{reply.StatusCode}
	}
	if p := o.Proxy; p != nil && p.Password != "" {
		maskReply(reply, secret.Mask{}.WithLogin(p.User, p.Password))
	}
	reply.Header.Del("Via")
	s.tell(o, 0, "")
	return reply, nil
}

// isFromProxy reports whether a reply says that it comes from the proxy, and not from the host.
func isFromProxy(reply *http.Response) bool {
	isMarked := reply.Header.Get("X-Squid-Error") != "" || strings.Contains(reply.Header.Get("Proxy-Status"), "error=")
	return reply.StatusCode == http.StatusProxyAuthRequired || reply.StatusCode >= http.StatusBadRequest && isMarked
}

func (s *server) sendWithSecrets(r *http.Request, o *order) (*http.Response, error) {
	gate := s.gateOf(o)
	secrets, exchange := gate.Swapped, gate.Watch(r)
	// A compressed reply could not be masked. Go asks for gzip itself, and unpacks it.
	for _, prefix := range []string{"", "Grpc-", "Connect-"} {
		r.Header.Del(prefix + "Accept-Encoding")
	}
	r.Header.Del("Sec-Websocket-Extensions")
	canRenew := slices.ContainsFunc(secrets, (*secret.Secret).CanRenew)
	if size := r.ContentLength; canRenew && size > 0 && size <= maxReplayed {
		defer s.replayed.Add(-size)
		if s.replayed.Add(size) <= replayBudget {
			body, err := io.ReadAll(r.Body)
			if err != nil {
				return nil, err
			}
			r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		}
	}
	reply, swap, err := s.send(r, secrets)
	failure := ""
	if err == nil && reply.StatusCode == http.StatusUnauthorized {
		isRenewed, renewal := swap.Renew(r.Context())
		failure = describe(renewal)
		if isRenewed && (r.Body == nil || r.GetBody != nil) {
			_ = reply.Body.Close()
			reply, swap, err = s.send(r, secrets)
		}
	}
	if err != nil {
		return nil, err
	}
	if reply.ContentLength != 0 && r.Method != http.MethodHead && isCompressed(reply) {
		_ = reply.Body.Close()
		return nil, errCompressed
	}
	if reply.StatusCode/100 == 4 && swap.IsEmpty() && hasStrayPlaceholder(r, secrets) {
		failure = "a placeholder was sent in the URL or in a header that is not for authentication, " +
			"where it is never swapped"
	}
	s.tell(o, 0, failure)
	maskReply(reply, swap.Mask(s.secrets))
	exchange.Learn(reply, swap)
	return reply, nil
}

var errCompressed = errors.New(
	"the host compressed its reply in a way that was not asked for, so a secret in it could not be masked")

func isCompressed(reply *http.Response) bool {
	encodings := strings.ToLower(strings.Join(reply.Header.Values("Content-Encoding"), ","))
	isUsed := func(name string) bool { return strings.Contains(encodings, name) }
	return slices.ContainsFunc([]string{"gzip", "deflate", "br", "zstd", "compress", "dcb", "dcz"}, isUsed)
}

func (s *server) send(r *http.Request, secrets []*secret.Secret) (*http.Response, *secret.Swap, error) {
	// The new context drops the hook that would pass an interim reply to the client unmasked.
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), orderKey{}, orderOf(r.Context())))
	context.AfterFunc(r.Context(), cancel)
	swapped := r.Clone(ctx)
	// The clone's trailers stay empty. Their values would arrive too late to be checked.
	if r.GetBody != nil {
		swapped.Body, _ = r.GetBody()
	}
	swap := secret.Put(ctx, swapped.Header, secrets)
	reply, err := s.upstream().secure.RoundTrip(swapped)
	return reply, swap, err
}

func hasStrayPlaceholder(r *http.Request, secrets []*secret.Secret) bool {
	text := fmt.Sprint(r.URL, r.Header)
	return slices.ContainsFunc(secrets, func(s *secret.Secret) bool { return strings.Contains(text, s.Placeholder) })
}

func maskReply(reply *http.Response, mask secret.Mask) {
	mask.Header(reply.Header)
	masked := mask.FramedReader(reply.Body, secret.FramingOf(reply))
	body := maskedBody{masked, reply.Body, func() { mask.Header(reply.Trailer) }}
	if socket, ok := reply.Body.(io.Writer); ok {
		reply.Body = struct {
			maskedBody
			io.Writer
		}{body, socket}
	} else {
		reply.Body = body
	}
}

type maskedBody struct {
	io.Reader
	body        io.Closer
	maskTrailer func()
}

func (b maskedBody) Close() error {
	defer b.maskTrailer()
	return b.body.Close()
}
