package relay

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/route"
)

// This file is for macOS, where no connect can be diverted. The session may reach one port, on which the relay is an
// HTTP proxy.

const frontUser = "contain"

// listen takes the port in both address families, since Seatbelt cannot tell the families apart.
func (c *Client) listen() error {
	c.setup.Password = rand.Text()
	for _, ip := range []net.IP{{127, 0, 0, 1}, net.IPv6loopback} {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip, Port: c.port})
		if err != nil && c.port != 0 && !errors.Is(err, syscall.EADDRINUSE) {
			break // there is no IPv6
		} else if err != nil {
			return fmt.Errorf("the relay cannot listen: %w", err)
		}
		c.port = listener.Addr().(*net.TCPAddr).Port
		file, err := listener.File()
		if err := errors.Join(err, listener.Close()); err != nil {
			return err
		}
		c.listeners = append(c.listeners, file)
	}
	return nil
}

func (c *Client) pointToListeners(j *job.Job) {
	if c.port == 0 {
		return
	}
	address := fmt.Sprintf("http://%s:%s@127.0.0.1:%d", frontUser, c.setup.Password, c.port)
	direct := slices.DeleteFunc([]string{"localhost", "127.0.0.1", "::1"}, j.Session.Policy.Diverted.HasHost)
	variables := map[string]string{"http_proxy": address, "https_proxy": address, "all_proxy": address}
	variables["no_proxy"] = strings.Join(direct, ",")
	for name, value := range variables {
		j.Env = j.Env.With(name, value).With(strings.ToUpper(name), value)
	}
	j.Env = j.Env.With("NODE_USE_ENV_PROXY", "1")
}

// asker is a client of the relay. The client's process cannot be identified.
type asker struct{ isAllowed bool }

func (*asker) Describe() esauth.Process { return esauth.Process{} }

func (a *asker) Answer(v event.Verdict) esauth.Enforcement {
	a.isAllowed = v.Errno == 0
	if a.isAllowed {
		return esauth.Enforcement{Outcome: esauth.Allowed, By: "relay"}
	}
	return esauth.Enforcement{Outcome: esauth.Blocked, By: "relay"}
}

// answer puts the relay's question to the authorizer.
func (c *Client) answer(m message) {
	o := &order{Routing: c.routing(c.root, *m.Question), Session: c.root.Number()}
	if !c.allows(*m.Question, o.Name()) {
		o.Refusal = m.Question.String() + " is not granted"
	} else if o.Name() == "" {
		addrs, _ := route.Resolve(o.To.Host)
		var barred []grant.Endpoint
		o.Addresses, barred = route.Vet(c.root, o.To, addrs)
		if o.Addresses == nil && barred != nil {
			c.allows(barred[0], "")
			o.Refusal = o.To.Host + " leads to an address that is not granted"
		} else if o.Addresses == nil {
			o.Refusal = errNoAddress.Error()
			route.NoteDial(c.root, o.To, o.Refusal)
		}
	}
	_ = c.conn.Send(message{Order: o, Number: m.Number})
}

func (c *Client) allows(to grant.Endpoint, routeName string) bool {
	e, a := &event.Event{Call: "proxy request", Endpoint: to, Route: routeName, Refusal: c.Refusal(to)}, new(asker)
	c.authorizer.Authorize(c.root, esauth.Connect, e, a)
	return a.isAllowed
}

// serveFront handles one request to the HTTP proxy, in the relay's process.
func (s *server) serveFront(w http.ResponseWriter, r *http.Request) {
	login := &http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
	if _, password, _ := login.BasicAuth(); subtle.ConstantTimeCompare([]byte(password), []byte(s.password)) != 1 {
		w.Header().Set("Proxy-Authenticate", `Basic realm="contain"`)
		refuse(w, http.StatusProxyAuthRequired, "this proxy is for one session")
		return
	}
	facet, err := route.ParseHost("http://" + r.Host)
	isForProxy := r.Method == http.MethodConnect || r.URL.Scheme == "http"
	if err != nil || policy.HostOf(facet) == policy.AnyHost || !isForProxy {
		refuse(w, http.StatusBadRequest, "the request names no host")
		return
	}
	switch o := s.ask(message{Question: new(facet.Endpoint())}).Order; {
	case o.Refusal != "":
		refuse(w, http.StatusForbidden, o.Refusal)
	case r.Method != http.MethodConnect:
		s.forward(w, r, o)
	default:
		s.connectFront(w, o)
	}
}

func (s *server) connectFront(w http.ResponseWriter, o *order) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	s.carry(withBuffered(conn, buffered.Reader), o, func(failure string) {
		s.tell(o, 0, failure)
		if failure == "" {
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		} else {
			_, _ = io.WriteString(conn, "HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")
		}
	})
}
