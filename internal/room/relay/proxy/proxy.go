// Package proxy says which company proxy, if any, a host is reached through. It makes no connection.
package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/contain/contain/grant"
)

// Settings are the usual variables. The URLs may hold a password.
type Settings struct{ HTTP, HTTPS, Except string }

// FromEnvironment reads the variables as curl does, the lower-case name first.
func FromEnvironment(getenv func(string) string) Settings {
	either := func(name string) string {
		return strings.TrimSpace(cmp.Or(getenv(name), getenv(strings.ToUpper(name))))
	}
	all := either("all_proxy")
	plain, secure := cmp.Or(either("http_proxy"), all), cmp.Or(either("https_proxy"), all)
	return Settings{HTTP: plain, HTTPS: secure, Except: either("no_proxy")}
}

// IsVariable reports whether NAME=VALUE gives a program a proxy.
func IsVariable(variable string) bool {
	name, value, _ := strings.Cut(variable, "=")
	return value != "" && slices.Contains([]string{"http_proxy", "https_proxy", "all_proxy"}, strings.ToLower(name))
}

// Server is one proxy.
type Server struct {
	// Scheme is http, https or socks5.
	Scheme         string
	Address        grant.Endpoint
	User, Password string
}

// String leaves the login out.
func (s *Server) String() string { return s.Scheme + "://" + s.Address.String() }

// Chooser holds settings that have been checked. A nil Chooser chooses no proxy.
type Chooser struct {
	plain, secure *Server
	except        string
	unlessExempt  func(*url.URL) (*url.URL, error)
}

// New returns nil if the settings name no proxy.
func New(s Settings) (c *Chooser, err error) {
	if s.HTTP == "" && s.HTTPS == "" {
		return nil, nil
	}
	// The library is asked only whether a host is exempt. It accepts only commas between the exempt hosts.
	c = &Chooser{except: strings.Join(strings.Fields(strings.ReplaceAll(s.Except, ",", " ")), ",")}
	c.unlessExempt = (&httpproxy.Config{HTTPProxy: "http://any", NoProxy: c.except}).ProxyFunc()
	if c.plain, err = parse(s.HTTP); err != nil {
		return nil, err
	}
	c.secure, err = parse(s.HTTPS)
	return c, err
}

// parse never quotes the text, which may hold a password.
func parse(text string) (*Server, error) {
	if text == "" {
		return nil, nil
	} else if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errors.New("the proxy's address is not a URL; " +
			"write http://[USER:PASSWORD@]HOST:PORT, with %-escapes for any /, ?, # or % in the password")
	}
	s := &Server{Scheme: strings.TrimSuffix(u.Scheme, "h"), User: u.User.Username()}
	s.Password, _ = u.User.Password()
	port, isKnown := map[string]uint16{"http": 80, "https": 443, "socks5": 1080}[s.Scheme]
	if !isKnown {
		return nil, fmt.Errorf("the proxy's scheme is %q; it must be http, https or socks5", u.Scheme)
	}
	facets, err := grant.ParseSpec("net:connect:" + u.Host)
	if err != nil || facets[0].Endpoint().Host == "*" {
		return nil, fmt.Errorf("the proxy's host and port, %q, are not valid", u.Host)
	}
	s.Address = facets[0].Endpoint()
	s.Address.Port = cmp.Or(s.Address.Port, port)
	return s, nil
}

// For returns the proxy for a host, or nil if it is reached directly, as loopback always is.
func (c *Chooser) For(to grant.Endpoint) *Server {
	if c == nil || strings.HasSuffix(to.Host, ".localhost") {
		return nil
	}
	if through, _ := c.unlessExempt(&url.URL{Scheme: "http", Host: to.String()}); through == nil {
		return nil
	}
	switch to.Port {
	case 80:
		return c.plain
	case 443:
		return c.secure
	}
	return cmp.Or(c.secure, c.plain)
}

// Servers lists the proxies, each once.
func (c *Chooser) Servers() (all []*Server) {
	if c == nil {
		return nil
	}
	for _, s := range []*Server{c.secure, c.plain} {
		if s != nil && (all == nil || *s != *all[0]) {
			all = append(all, s)
		}
	}
	return all
}

// String describes the settings, without any login.
func (c *Chooser) String() string {
	var names []string
	for _, s := range c.Servers() {
		names = append(names, s.String())
	}
	if c.except == "" {
		return strings.Join(names, " and ")
	}
	return strings.Join(names, " and ") + ", except for " + c.except
}
