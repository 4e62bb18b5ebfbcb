package launcher

import (
	"slices"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/lib/environ"
	"github.com/contain/contain/internal/wiring"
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

// withholdSecrets takes the variables of the secrets out of the command's environment.
func (c converter) withholdSecrets(req *job.Request) {
	for i, s := range c.rooms.Relay.Secrets {
		req.Env = job.Texts(environ.List(req.Env).Without(s.Name))
		if !supervisor.InSession() {
			isOthers := func(host string) bool { return !c.isAgentsHost(s.Name, host) }
			c.rooms.Relay.Secrets[i].SignInHosts = slices.DeleteFunc(slices.Clone(s.Hosts), isOthers)
		}
	}
}

// isAgentsHost reports whether an agent's built-in profile is loaded, and has a secret's variable or grants its host. The command then has
// that agent's state, and any sign-in that is kept there. The relay cannot go by the file itself, which the agent rewrites at will.
func (c *Cmd) isAgentsHost(variable, host string) bool {
	isVariable := func(s Secret) bool { return s.Name == variable }
	wanted, err := wiring.SecretHosts([]string{host})
	return err == nil && (slices.ContainsFunc(c.Profiles, func(p Profile) bool { return p.isAgents() && p.Grant.Covers(wanted) }) ||
		slices.ContainsFunc(c.SettingProfiles, func(p SettingProfile) bool { return p.isAgents() && slices.ContainsFunc(p.Secrets, isVariable) }))
}
