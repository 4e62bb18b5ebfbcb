package launcher

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/room/relay/proxy"
	"github.com/contain/contain/internal/room/relay/secret"
)

// The values of Settings.Proxy that are not URLs.
const (
	// ProxyFromEnvironment takes the caller's http_proxy, https_proxy, all_proxy and no_proxy, in either case.
	ProxyFromEnvironment = "env"
	// NoProxy overrides a profile's.
	NoProxy = "none"
)

// Secret gives the command a placeholder in a variable. In the authentication headers of
// HTTPS requests to the hosts, which it also grants, a relay swaps that for the value.
type Secret struct {
	Name string
	// Hosts are each HOST[:PORT], with 443 as the default.
	Hosts []string
	// At most one of these is set. With none, the value is the variable's in Cmd.Env, or else in the caller's environment.
	// File is read, and Command is run by /bin/sh outside the session, at the start and again when the value expires.
	Value, File, Command string
}

// ParseSecret takes NAME=HOST[:PORT][,...].
func ParseSecret(text string) (Secret, error) {
	name, hosts, err := profile.SplitSecret(text)
	return Secret{Name: name, Hosts: hosts}, err
}

func (c *Cmd) addNetwork(req *job.Request) error {
	hasProxy := false
	for _, p := range c.allSettings() {
		req.Domains = appendDomains(req.Domains, p.Domains, p.Name)
		if p.Proxy != "" && !hasProxy {
			hasProxy, req.Proxy = true, c.proxyOf(p, req.Env)
		}
		for _, s := range p.Secrets {
			if err := c.addSecret(req, s, p.Name); err != nil {
				return fmt.Errorf("cannot use the secret %s: %w", s.Name, err)
			}
		}
	}
	if c.Children != nil {
		req.ChildrenDomains = appendDomains(nil, c.Children.Domains, policy.OriginChildren)
	}
	for i, s := range req.Secrets {
		req.Env = slices.DeleteFunc(req.Env, func(v string) bool { return strings.HasPrefix(v, s.Name+"=") })
		if !supervisor.InSession() {
			req.Secrets[i].SignInHosts = slices.DeleteFunc(slices.Clone(s.Hosts), func(host string) bool { return !c.isAgentsHost(s.Name, host) })
		}
	}
	return nil
}

// isAgentsHost reports whether an agent's built-in profile is loaded, and has a secret's variable or grants its host. The command then has
// that agent's state, and any sign-in that is kept there. The relay cannot go by the file itself, which the agent rewrites at will.
func (c *Cmd) isAgentsHost(variable, host string) bool {
	isVariable := func(s Secret) bool { return s.Name == variable }
	wanted, err := job.SecretHosts([]string{host})
	return err == nil && (slices.ContainsFunc(c.Profiles, func(p Profile) bool { return p.isAgents() && p.Grant.Covers(wanted) }) ||
		slices.ContainsFunc(c.SettingProfiles, func(p SettingProfile) bool { return p.isAgents() && slices.ContainsFunc(p.Secrets, isVariable) }))
}

func appendDomains(domains []job.Domain, names []string, origin string) []job.Domain {
	for _, name := range names {
		domains = append(domains, job.Domain{Name: job.Text(name), Origin: job.Text(origin)})
	}
	return domains
}

func (c *Cmd) proxyOf(p SettingProfile, env []string) *job.Proxy {
	isOwn, settings := p.Name == policy.OriginGrant, proxy.Settings{HTTP: p.Proxy, HTTPS: p.Proxy}
	if p.Proxy == ProxyFromEnvironment {
		settings = proxy.FromEnvironment(os.Getenv)
	}
	switch {
	case p.Proxy == NoProxy, settings.HTTP+settings.HTTPS == "":
	case !isOwn && slices.ContainsFunc(env, proxy.IsVariable): // the user has given the command the proxy itself
	case !supervisor.InSession():
		return &job.Proxy{Settings: settings, Origin: job.Text(p.Name)}
	case isOwn:
		c.warn("a child session has no proxy of its own; its connections go as its outermost session's do")
	}
	return nil
}

// addSecret lets the caller's own secret replace a profile's, and adds up the hosts of two with one origin.
// A profile's secret is left out if there is no value, and its variable is passed as it is if there can be no relay.
func (c *Cmd) addSecret(req *job.Request, s Secret, origin string) error {
	isOwn := origin == policy.OriginGrant
	source := secret.Source{Name: s.Name, Value: s.Value, File: s.File, Command: s.Command}
	sources := len(slices.DeleteFunc([]string{s.Value, s.File, s.Command}, func(text string) bool { return text == "" }))
	if sources == 0 {
		source.Value = valueOf(s.Name, slices.Concat(os.Environ(), req.Env))
	}
	earlier := slices.IndexFunc(req.Secrets, func(other job.Secret) bool { return other.Name == s.Name })
	switch {
	case s.Name == "" || strings.ContainsAny(s.Name, "=\x00"):
		return errors.New("that is not the name of a variable")
	case sources > 1:
		return errors.New("it can have only one of Value, File and Command")
	case earlier >= 0:
		if first := &req.Secrets[earlier]; isOwn || first.Origin != policy.OriginGrant {
			first.Hosts = slices.Concat(first.Hosts, s.Hosts)
		}
		return nil
	case supervisor.InSession() && sources > 0:
		return errors.New("in a child session it can come only from the enclosing one")
	case sources == 0 && source.Value == "" && !isOwn:
		return nil
	case supervisor.InSession() && !isOwn, sources == 0 && len(source.Value) < secret.MinLength && !isOwn:
		c.warn(fmt.Sprintf("%s is passed as it is, since it is too short to be a secret or comes from an enclosing session", s.Name))
		req.Env = lastOfEach(append(req.Env, s.Name+"="+source.Value))
		g, err := job.SecretHosts(s.Hosts)
		req.Facets = append(req.Facets, job.FacetsOf(g, origin, true))
		return err
	case supervisor.InSession():
		source.Value = ""
	case sources == 0 && source.Value == "":
		return errors.New("the variable is not set; set it, or give --secret-from")
	}
	var err error
	if source.File != "" {
		source.File, err = filepath.Abs(source.File)
	}
	req.Secrets = append(req.Secrets, job.Secret{Source: source, Hosts: s.Hosts, Origin: job.Text(origin)})
	return err
}

// valueOf returns the last value of a variable.
func valueOf(name string, env []string) string {
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
