package relay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/route"
	"github.com/contain/contain/internal/room/relay/proxy"
	"github.com/contain/contain/internal/room/relay/secret"
	"github.com/contain/contain/internal/room/relay/trust"
	"github.com/contain/contain/session"
)

// shared is what an outermost session has for itself and for all the sessions in it.
type shared struct {
	// trustDir is where the relay puts the certificates that the sessions trust.
	trustDir     string
	placeholders map[string]string // by variable
}

type room struct {
	job.Base
	settings *Settings
	shared
	asked []usable
	// The rest is set only in an outermost session.
	sources []secret.Source
	proxies *proxy.Chooser
	client  *Client
}

// Open implements job.Settings. On a Mac the plan may need the relay as a proxy.
func (s *Settings) Open(j *job.Job) (_ job.Room, err error) {
	if s.Secrets == nil && s.Proxy == nil && !j.IsChild() && !j.IsOnMac() {
		return nil, nil
	}
	r := &room{Base: job.Base{Job: j}, settings: s}
	if err := r.parseSecrets(); err != nil {
		return nil, err
	}
	if j.IsChild() {
		r.shared = *session.State[shared](j.Parent.Session.Outermost())
	} else if s.Secrets != nil {
		if r.trustDir, err = j.PlaceTempDir("-trust"); err != nil {
			return nil, err
		}
	}
	if r.trustDir != "" {
		j.GrantPath(policy.ReadAccess, r.trustDir, policy.RoleUser, Origin)
	}
	return r, r.parseProxy()
}

// parseSecrets also grants the secrets' hosts.
func (r *room) parseSecrets() error {
	if len(r.settings.Secrets) > maxSecrets {
		return fmt.Errorf("a session may have %d secrets", maxSecrets)
	}
	endpoints := func(g grant.Grant) (all []grant.Endpoint) {
		for _, facet := range g.Facets() {
			all = append(all, facet.Endpoint())
		}
		return all
	}
	for _, s := range r.settings.Secrets {
		hosts, err := SecretHosts(s.Hosts)
		if err != nil {
			return fmt.Errorf("cannot use the secret %s: %w", s.Name, err)
		}
		signIn, _ := SecretHosts(s.SignInHosts) // there may be none
		u := usable{name: s.Name, origin: s.From.Origin, hosts: endpoints(hosts), signInHosts: endpoints(signIn)}
		r.asked = append(r.asked, u)
		r.GrantToCommand(hosts, "secret "+s.Name)
	}
	return nil
}

func (r *room) parseProxy() error {
	asked := r.settings.Proxy
	if asked == nil || r.IsChild() {
		if asked != nil && asked.From.IsTyped {
			r.Warnf("a child session has no proxy of its own; its connections go as its outermost session's do")
		}
		return nil
	}
	proxies, err := proxy.New(asked.Settings)
	if err == nil {
		r.proxies = proxies
	} else if !asked.From.IsTyped {
		r.Warnf("no proxy is used: %v", err)
		return nil
	}
	return err
}

func (r *room) Attach(s *session.Session) error {
	if s.Parent == nil {
		return r.attachOutermost(s)
	}
	secrets := slices.Clone(*secretsOf(s.Parent))
	*secretsOf(s) = secrets
	if s.IsChildren() {
		// The command's programs lose the use of the variables that they do not get.
		for i, u := range secrets {
			secrets[i].isWithheld = u.isWithheld || slices.Contains(r.ChildrenEnv, u.name)
		}
		return nil
	}
	for _, asked := range r.asked {
		if !slices.ContainsFunc(secrets, func(u usable) bool { return u.covers(asked) }) {
			return fmt.Errorf("the enclosing session has no secret %s for those hosts, "+
				"and only an outermost session has a relay", asked.name)
		}
	}
	return nil
}

func (r *room) attachOutermost(s *session.Session) error {
	*secretsOf(s), s.Policy.Diverted.All = r.asked, r.proxies != nil
	for i, asked := range r.settings.Secrets {
		source, err := r.vetSource(asked)
		if err != nil {
			return fmt.Errorf("cannot use the secret %s: %w", asked.Name, err)
		}
		r.sources = append(r.sources, source)
		s.Policy.Diverted.Hosts = append(s.Policy.Diverted.Hosts, r.asked[i].hosts...)
	}
	return nil
}

func (r *room) Needs(bool) plan.Needs {
	if r.IsOnMac() || r.asked == nil && r.proxies == nil {
		return 0
	}
	return plan.NeedsAuthorizer
}

func (r *room) Refusal(*plan.Plan, plan.Needs) error { return route.NeedsAuthorizer() }

func (r *room) Ready() error {
	if r.trustDir != "" {
		r.Env = trust.Point(r.Env, r.trustDir)
		r.ChildrenEnv = slices.DeleteFunc(r.ChildrenEnv, trust.IsBundleVariable)
	}
	if r.proxies != nil && slices.ContainsFunc(r.Env, proxy.IsVariable) { // the variables may have the proxy's password
		r.Env = slices.DeleteFunc(r.Env, proxy.IsVariable)
		r.Warnf("the proxy variables are not passed, since contain goes through the proxy for the command")
	}
	if !r.IsChild() && !r.Request.DryRun && (r.asked != nil || r.proxies != nil || r.Plan.NeedsProxy) {
		if err := r.connect(); err != nil {
			return err
		}
		*session.State[shared](r.Session) = r.shared
	}
	for _, u := range r.asked {
		if placeholder := r.placeholders[u.name]; placeholder != "" {
			r.Env = r.Env.With(u.name, placeholder)
		}
	}
	return nil
}

// connect gives the sessions their router. It starts the relay, unless that can wait for the first connection.
func (r *room) connect() error {
	c := &Client{root: r.Session, authorizer: r.Authorizer, proxies: r.proxies, gone: make(chan struct{})}
	c.setup = setup{Secrets: r.sources, TrustDir: job.Text(r.trustDir)}
	c.setup.Named = trust.NamedIn(slices.Concat(os.Environ(), r.Request.Env))
	for _, to := range r.Session.Policy.Diverted.Hosts {
		c.setup.Hosts = append(c.setup.Hosts, to.Host)
	}
	c.setup.LoadsRootsFirst = r.warnOfChangeableRoots(c.setup.Named)
	r.client = c
	route.SetRouter(r.Session, c)
	if r.asked == nil && !r.Plan.NeedsProxy && !c.setup.LoadsRootsFirst {
		return nil
	}
	if r.Plan.NeedsProxy {
		if err := c.listen(); err != nil {
			return err
		}
	}
	c.setup.Texts = slices.Concat(r.Request.Argv, job.Texts(r.Env), job.Texts(r.ChildrenEnv))
	if err := c.start(); err != nil {
		return err
	}
	if err := r.takeMasked(c.ready.Texts); err != nil {
		return err
	}
	r.placeholders, r.ProxyPort = c.ready.Placeholders, c.port
	c.pointToListeners(r.Job)
	return nil
}

// warnOfChangeableRoots reports whether the relay will trust a file of certificates that the session can change.
func (r *room) warnOfChangeableRoots(named trust.Named) bool {
	isSecure := func(s *proxy.Server) bool { return s.Scheme == "https" }
	if r.asked == nil && !slices.ContainsFunc(r.proxies.Servers(), isSecure) {
		return false
	}
	for _, file := range slices.Concat(named.Bundles, named.Node) {
		if absolute, _ := filepath.Abs(file); file != "" && r.canChange(absolute) {
			r.Warnf("the relay trusts the certificates in %s, which the command can change for the next run", file)
			return true
		}
	}
	return false
}

// takeMasked is given one masked list: the command's arguments, its variables, and the variables of its programs.
func (r *room) takeMasked(masked []string) error {
	argv, rest := masked[:len(r.Request.Argv)], masked[len(r.Request.Argv):]
	if !slices.Equal(argv, r.Request.Argv) {
		return errors.New("the command line holds the value of a secret; " +
			"put the variable in single quotes, for a shell inside to expand")
	}
	r.Env, r.ChildrenEnv = slices.Clone(rest[:len(r.Env)]), rest[len(r.Env):]
	return nil
}

// Describe does not tell a child session of the proxy.
func (r *room) Describe(s *session.Session, start *esauth.Record) {
	if r.proxies != nil && s.Parent == nil {
		job.AddSetting(start, "proxy", r.proxies.String(), r.settings.Proxy.From.Origin)
	}
	for _, u := range *secretsOf(s) {
		var hosts []string
		for _, to := range u.hosts {
			if _, isGranted := s.Policy.AllowsNet(grant.Connect, to); isGranted {
				hosts = append(hosts, to.String())
			}
		}
		if hosts != nil && !u.isWithheld {
			job.AddSetting(start, "secret", u.name+"="+strings.Join(hosts, ","), u.origin)
		}
	}
}

func (r *room) Stop() { r.client.Close() }
