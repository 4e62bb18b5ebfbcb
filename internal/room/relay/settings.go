package relay

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/environ"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/lib/route"
	"github.com/contain/contain/internal/lib/settings"
	"github.com/contain/contain/internal/room/relay/proxy"
	"github.com/contain/contain/internal/room/relay/secret"
)

var optionSecretFrom = option.Name{Flag: "--secret-from", Field: "a Value, File or Command"}

// Origin labels the facet for the certificates that a session trusts.
const Origin = "relay's certificates"

// The values of a proxy setting that are not URLs.
const (
	ProxyFromEnvironment = "env"
	NoProxy              = "none"
)

// maxSecrets bounds the secrets of a session, and the hosts of each.
const maxSecrets = 64

// Settings are a session's secrets and its proxy.
type Settings struct {
	Secrets []Secret `json:",omitempty"`
	Proxy   *Proxy   `json:",omitempty"`

	hasChosenProxy bool
}

// Secret asks for a placeholder in a variable. In a child session it has only a name and hosts.
type Secret struct {
	secret.Source
	// Hosts are HOST[:PORT], with 443 as the default.
	Hosts job.Texts
	// SignInHosts are the hosts at which the command is an agent that may be signed in.
	SignInHosts job.Texts `json:",omitempty"`
	// EnvFile is the project's dotenv file that the value was read from, if any.
	EnvFile job.Text `json:",omitempty"`
	From    job.Source
}

// Proxy is the company's proxy.
type Proxy struct {
	proxy.Settings
	From job.Source
}

// ChooseProxy takes a proxy setting, unless an earlier setting has been taken. The argument env is the command's.
func (s *Settings) ChooseProxy(setting string, from job.Source, env []string) {
	if setting == "" || s.hasChosenProxy {
		return
	}
	s.hasChosenProxy = true
	chosen := proxy.Settings{HTTP: setting, HTTPS: setting}
	if setting == ProxyFromEnvironment {
		chosen = proxy.FromEnvironment(os.Getenv)
	}
	isGivenToCommand := !from.IsTyped && slices.ContainsFunc(env, proxy.IsVariable)
	if setting != NoProxy && chosen.HTTP+chosen.HTTPS != "" && !isGivenToCommand {
		s.Proxy = &Proxy{chosen, from}
	}
}

// Asked is a secret as the user gave it.
type Asked = struct {
	Name                 string
	Hosts                []string
	Value, File, Command string
}

// AddSecret is for the launcher, whose environment may have the value. The user's own secret replaces a profile's,
// and the hosts of two secrets of equal rank add up. A profile's secret is left out if there is no value.
// If there can be no relay for a profile's secret, its variable is passed as it is, with a warning.
func (s *Settings) AddSecret(req *job.Request, a Asked, from job.Source, inSession bool) (warning string, err error) {
	source := secret.Source{Name: a.Name, Value: a.Value, File: a.File, Command: a.Command}
	isEmpty := func(text string) bool { return text == "" }
	sources := len(slices.DeleteFunc([]string{a.Value, a.File, a.Command}, isEmpty))
	if sources == 0 {
		source.Value = environ.List(slices.Concat(os.Environ(), req.Env)).Get(a.Name)
	}
	var envFile string
	earlier := slices.IndexFunc(s.Secrets, func(other Secret) bool { return other.Name == a.Name })
	switch {
	case a.Name == "" || strings.ContainsAny(a.Name, "=\x00"):
		return "", errors.New("that is not the name of a variable")
	case sources > 1:
		return "", errors.New("it can have only one of Value, File and Command")
	case earlier >= 0:
		if first := &s.Secrets[earlier]; from.IsTyped || !first.From.IsTyped {
			first.Hosts = slices.Concat(first.Hosts, a.Hosts)
		}
		return "", nil
	case inSession && sources > 0:
		return "", errors.New("in a child session it can come only from the enclosing one")
	case sources == 0 && source.Value == "" && !from.IsTyped:
		return "", nil
	case !from.IsTyped && (inSession || sources == 0 && len(source.Value) < secret.MinLength):
		return passAsItIs(req, source, a.Hosts, from)
	case inSession:
		source.Value = ""
	case sources == 0 && source.Value == "":
		if source.Value, envFile, err = fromEnvFile(string(req.Dir), a.Name); err != nil {
			return "", err
		}
	}
	if source.File != "" {
		source.File, err = filepath.Abs(source.File)
	}
	s.Secrets = append(s.Secrets, Secret{Source: source, Hosts: a.Hosts, EnvFile: job.Text(envFile), From: from})
	return "", err
}

// fromEnvFile looks for a variable in the dotenv files of a directory, and of each one above it in its work tree.
func fromEnvFile(dir, name string) (value, file string, err error) {
	dir = resolve.Canonical(dir)
	top, _ := gitdata.Above(dir)
	for ; ; dir = filepath.Dir(dir) {
		for _, base := range []string{".env.local", ".env"} {
			file = filepath.Join(dir, base)
			// A session may have made a symlink here, to have the relay send a value from some other project.
			if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
				continue
			}
			env, err := settings.ReadEnvFile(file)
			if err != nil {
				return "", "", fmt.Errorf("the variable is not set, and %s cannot be read: %w", file, err)
			}
			value = environ.List(env).Get(name)
			if len(value) > 1 && value[0] == '`' && value[len(value)-1] == '`' {
				value = value[1 : len(value)-1] // an application's dotenv library takes these for quotes
			}
			if value != "" {
				return value, file, nil
			}
		}
		if top == "" || dir == top {
			return "", "", option.Errorf("the variable is not set; set it, put it in the project's .env, or give %s",
				optionSecretFrom)
		}
	}
}

func passAsItIs(req *job.Request, source secret.Source, hosts []string, from job.Source) (warning string, err error) {
	g, err := SecretHosts(hosts)
	req.Env = job.Texts(environ.List(req.Env).With(source.Name, source.Value))
	req.Facets = append(req.Facets, job.FacetsOf(g, policy.RoleUser, string(from.Origin), true))
	const why = "it is too short to be a secret or comes from an enclosing session"
	return fmt.Sprintf("%s is passed as it is, since %s", source.Name, why), err
}

// SecretHosts returns the facets that a secret's hosts come to.
func SecretHosts(hosts []string) (grant.Grant, error) {
	if len(hosts) == 0 || len(hosts) > maxSecrets {
		return grant.Grant{}, fmt.Errorf("it must have from 1 to %d hosts", maxSecrets)
	}
	var facets []grant.Facet
	for _, host := range hosts {
		if strings.Contains(host, "*") {
			return grant.Grant{}, errors.New("each of its hosts must be named in full")
		}
		bare := strings.TrimPrefix(strings.TrimSpace(host), "https://")
		facet, err := route.ParseHost("https://" + strings.TrimSuffix(bare, "/"))
		looksLikeValue := policy.HostOf(facet) == policy.Name && !strings.Contains(host, ".") && len(host) >= 20
		if err != nil || looksLikeValue { // the error quotes no text, which may be the value, given by mistake
			return grant.Grant{}, errors.New("write its HTTPS hosts as HOST[:PORT], and not its value")
		}
		facets = append(facets, facet)
	}
	return grant.New(facets...), nil
}
