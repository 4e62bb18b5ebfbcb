package profile

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/contain/contain/internal/lib/settings"
	"github.com/contain/contain/internal/room/hosts"
	"github.com/contain/contain/internal/room/limits"
	"github.com/contain/contain/internal/room/relay"
)

// Settings is what one profile has beside its facets and guards, without those that it includes.
type Settings struct {
	Name                    string
	Private                 []string
	Loopback, Live, Journal bool
	Seeds                   []Seed
	Domains                 []string
	Secrets                 []Secret
	Preferences             []string
	Limits                  limits.Limits
	Proxy                   string
}

func (b *builder) addSettings(d *document) error {
	for _, entry := range d.preferences {
		b.own.Preferences = append(b.own.Preferences, entry.text)
	}
	err := runSteps(
		step{d.private, b.addPrivate},
		step{d.seeds, b.addSeeds}, // after the private directories, in which a seed may lie
		step{d.domains, b.addDomain},
		step{d.secrets, b.addSecrets},
		step{d.probes, b.addProbes},
	)
	if !reflect.DeepEqual(b.own, Settings{Name: b.own.Name}) {
		b.Settings = append(b.Settings, b.own)
	}
	return err
}

func (b *builder) addPrivate(entry item) error {
	dirs, err := b.host.paths(entry.text)
	b.own.Private, b.host.private = append(b.own.Private, dirs...), append(b.host.private, dirs...)
	return err
}

// paths returns the absolute paths that a text stands for.
func (h *host) paths(text string) ([]string, error) {
	paths, err := substitute(text, withoutEmptyVariables(h.lookup))
	for i := 0; err == nil && i < len(paths); i++ {
		paths[i], err = Absolute(paths[i], h.Dir)
	}
	return paths, err
}

// Variable is an environment variable that a profile passes or sets.
type Variable struct{ Name, Value, Profile string }

func (v Variable) String() string { return v.Name + "=" + v.Value }

func (b *builder) addVariable(entry item) error {
	add := func(name, value string) { b.Env = append(b.Env, Variable{name, value, b.own.Name}) }
	name, value, hasValue := strings.Cut(entry.text, "=")
	prefix, isPrefix := strings.CutSuffix(name, "*")
	if prefix == "" || strings.ContainsAny(prefix, " \t\r\n*$") || isPrefix && hasValue {
		return fmt.Errorf("env takes NAME, PREFIX* or NAME=VALUE, not %q", entry.text)
	}
	if isPrefix {
		for _, variable := range os.Environ() {
			name, value, _ := strings.Cut(variable, "=")
			if !strings.HasPrefix(name, prefix) {
				continue
			}
			if value, ok := settings.Carry(name, value); ok { // a prefix passes no secret
				add(name, value)
			}
		}
		return nil
	}
	if settings.IsSecret(name, value) {
		b.secrets = append(b.secrets, name)
	}
	if !hasValue {
		if value, isSet := os.LookupEnv(name); isSet {
			add(name, value)
		}
		return nil
	}
	values, err := substitute(value, b.host.lookup)
	if len(values) > 0 {
		add(name, strings.Join(values, string(filepath.ListSeparator)))
	}
	return err
}

// Secret is a variable, and the hosts that may have its value.
type Secret struct {
	Name  string
	Hosts []string
}

// SplitSecret takes NAME=HOST[:PORT][,...].
func SplitSecret(text string) (name string, hosts []string, err error) {
	name, list, _ := strings.Cut(text, "=")
	if name == "" || list == "" {
		return "", nil, errors.New("a secret is written VAR=HOST[:PORT], with commas between several hosts")
	}
	hosts = strings.Split(list, ",")
	if _, err := relay.SecretHosts(hosts); err != nil {
		return "", nil, fmt.Errorf("cannot use the secret %s: %w", name, err)
	}
	return name, hosts, nil
}

func (b *builder) addDomain(entry item) error {
	_, err := hosts.ParseDomain(entry.text)
	b.own.Domains = append(b.own.Domains, entry.text)
	return err
}

func (b *builder) addSecrets(entry item) error {
	texts, err := substitute(entry.text, b.host.lookup)
	for _, text := range texts {
		if name, hosts, _ := strings.Cut(text, "="); hosts == plainHTTP {
			if b.host.getenv(name) != "" {
				b.warnf("%s is not kept out of the session, since the API's address is not https://", name)
			}
			continue
		}
		name, hosts, err := SplitSecret(text)
		if err != nil {
			return err
		}
		b.own.Secrets, b.secrets = append(b.own.Secrets, Secret{name, hosts}), append(b.secrets, name)
	}
	return err
}

// getenv prefers what the user gives the command.
func (h *host) getenv(name string) string {
	if value, isSet := h.Env.Lookup(name); isSet {
		return value
	}
	return os.Getenv(name)
}

// plainHTTP is what ${host:...} gives for an address at which no relay can serve.
const plainHTTP = "(not https)"

// apiHost takes VARIABLE|DEFAULT, and returns the host of the URL in that variable.
func (h *host) apiHost(argument string) string {
	variable, fallback, _ := strings.Cut(argument, "|")
	if h.getenv(variable) == "" {
		return fallback
	}
	if address, err := url.Parse(h.getenv(variable)); err == nil && address.Scheme == "https" && address.Host != "" {
		return address.Host
	}
	return plainHTTP
}

// reachesHosts reports whether a profile gives the run somewhere to download from. An agent's hosts do not count.
func (s *Source) reachesHosts() bool {
	return s.document.domains != nil || s.File == "" && strings.HasPrefix(s.Name, "registry-")
}
