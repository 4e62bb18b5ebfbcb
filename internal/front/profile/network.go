package profile

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
)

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
	if _, err := job.SecretHosts(hosts); err != nil {
		return "", nil, fmt.Errorf("cannot use the secret %s: %w", name, err)
	}
	return name, hosts, nil
}

func (b *builder) addDomain(entry item) error {
	_, err := policy.ParseDomain(entry.text, b.own.Name)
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
