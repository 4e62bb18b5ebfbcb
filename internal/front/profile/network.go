package profile

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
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

func (s *Set) addNetwork(own *Settings, d *document) error {
	own.Proxy = d.proxy
	for _, entry := range d.domains {
		if _, err := policy.ParseDomain(entry.text, own.Name); err != nil {
			return entry.fault(err)
		}
		own.Domains = append(own.Domains, entry.text)
	}
	for _, entry := range d.secrets {
		texts, err := substitute(entry.text, s.host.lookup)
		if err != nil {
			return entry.fault(err)
		}
		for _, text := range texts {
			name, hosts, _ := strings.Cut(text, "=")
			if hosts == plainHTTP {
				if s.host.getenv(name) != "" {
					s.Warnings = append(s.Warnings, name+" is not kept out of the session, since the API's address is not https://")
				}
				continue
			}
			secret := Secret{}
			if secret.Name, secret.Hosts, err = SplitSecret(text); err != nil {
				return entry.fault(err)
			}
			own.Secrets, s.secrets = append(own.Secrets, secret), append(s.secrets, secret.Name)
		}
	}
	return nil
}

// getenv prefers what the user gives the command.
func (h *host) getenv(name string) string {
	for _, variable := range slices.Backward(h.Env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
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

// reachesHosts reports whether a profile gives the run somewhere to download from. Other hosts, such as an agent's, are not for that.
func (s *Source) reachesHosts() bool {
	return s.document.domains != nil || s.File == "" && strings.HasPrefix(s.Name, "registry-")
}
