package relay

import (
	"net/netip"
	"slices"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/route"
	"github.com/contain/contain/internal/room/relay/proxy"
	"github.com/contain/contain/session"
)

// Routing is how one connection gets to its host.
type Routing struct {
	To grant.Endpoint
	// Proxy, if not nil, makes the connection to the host.
	Proxy *proxy.Server `json:",omitempty"`
	// Secrets are the variables that have a value for the host. With none, TLS is left alone.
	Secrets []string `json:",omitempty"`
	// Swapped are the variables in Secrets that this session may use.
	Swapped []string `json:",omitempty"`
	// AdmitsSignIn says that the session is an agent, which has credentials of its own for the host.
	AdmitsSignIn bool `json:",omitempty"`
}

// Name is what records call the route. It is "" for a direct connection.
func (r Routing) Name() string {
	switch {
	case r.Secrets != nil:
		return "relay"
	case r.Proxy != nil:
		return "proxy"
	}
	return ""
}

// usable is a secret as one session has it. The supervisor never has the value.
type usable struct {
	name   string
	origin job.Text
	// signInHosts are the hosts at which the outermost session may send other credentials too.
	hosts, signInHosts []grant.Endpoint
	// isWithheld says that the session cannot use the value. Its requests to the hosts are still checked.
	isWithheld bool
}

// covers reports whether another secret has the same name, and the same hosts or fewer.
func (u usable) covers(other usable) bool {
	isBeyond := func(to grant.Endpoint) bool { return !slices.Contains(u.hosts, to) }
	return u.name == other.name && !u.isWithheld && !slices.ContainsFunc(other.hosts, isBeyond)
}

func secretsOf(s *session.Session) *[]usable { return session.State[[]usable](s) }

func (c *Client) routing(s *session.Session, to grant.Endpoint) Routing {
	r := Routing{To: to}
	for _, u := range *secretsOf(s) {
		i := slices.IndexFunc(u.hosts, func(host grant.Endpoint) bool { return policy.IsSameHost(host, to) })
		if i < 0 || r.Secrets != nil && r.To != u.hosts[i] {
			continue
		}
		r.To, r.Secrets = u.hosts[i], append(r.Secrets, u.name)
		if !u.isWithheld {
			r.Swapped = append(r.Swapped, u.name)
		}
		if s.Parent == nil && slices.Contains(u.signInHosts, r.To) {
			r.AdmitsSignIn = true
		}
	}
	r.Proxy = c.proxies.For(r.To)
	return r
}

// Route implements route.Router.
func (c *Client) Route(s *session.Session, to grant.Endpoint) route.Route {
	if r := c.routing(s, to); r.Name() != "" {
		return connection{r, c, s}
	}
	return nil
}

// Refusal implements route.Router. It refuses the proxy, by name or by address, since a proxy reaches every host.
func (c *Client) Refusal(to grant.Endpoint) string {
	if slices.ContainsFunc(c.proxies.Servers(), func(server *proxy.Server) bool { return isAt(server, to) }) {
		return "contain itself goes through the proxy, and the command may not; remove the tool's own proxy setting"
	}
	return ""
}

func isAt(server *proxy.Server, to grant.Endpoint) bool {
	if to.Port != 0 && to.Port != server.Address.Port {
		return false
	}
	addr, err := netip.ParseAddr(to.Host)
	if err != nil {
		return to.Host == server.Address.Host
	}
	own, _ := route.Resolve(server.Address.Host)
	// A proxy on this machine may listen on all of loopback.
	return slices.ContainsFunc(own, func(a netip.Addr) bool {
		return a == addr || a.IsLoopback() && (addr.IsLoopback() || addr.IsUnspecified())
	})
}

// connection implements route.Route.
type connection struct {
	Routing
	client  *Client
	session *session.Session
}

func (r connection) Carry(fd int) (settled <-chan struct{}, hasFailed func() bool, err error) {
	c := r.client
	var reply message
	m := message{Order: &order{Routing: r.Routing, Session: r.session.Number()}}
	if r.Secrets == nil { // only a proxy can refuse before the session has sent anything
		m.Number, settled = c.replies.Expect(&reply)
	}
	if c.start() != nil || c.conn.Send(m, fd) != nil {
		c.replies.Deliver(m.Number, m)
		route.NoteDial(r.session, r.To, ErrGone.Error())
		return nil, nil, ErrGone
	}
	return settled, func() bool { return reply.Outcome.Failure != "" }, nil
}
