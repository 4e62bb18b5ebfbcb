package job

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/shlex"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/room/relay/secret"
)

// maxSecrets bounds the secrets of a session, and the hosts of each.
const maxSecrets = 64

// Secret asks for a placeholder in a variable. In a child session it has only a name and hosts.
type Secret struct {
	secret.Source
	// Hosts are HOST[:PORT], with 443 as the default.
	Hosts  Texts
	Origin Text
	// SignInHosts are those of the hosts at which the command is an agent that may be signed in.
	SignInHosts Texts `json:",omitempty"`
}

// parseSecrets comes before the session, whose grant gains their hosts.
func (j *Job) parseSecrets() (secrets []policy.Secret, hosts []Facets, err error) {
	if len(j.Request.Secrets) > maxSecrets {
		return nil, nil, fmt.Errorf("a session may have %d secrets", maxSecrets)
	}
	for _, asked := range j.Request.Secrets {
		g, err := SecretHosts(asked.Hosts)
		if err != nil {
			return nil, nil, fmt.Errorf("cannot use the secret %s: %w", asked.Name, err)
		}
		s := policy.Secret{Name: asked.Name, Origin: string(asked.Origin)}
		for _, facet := range g.Facets() {
			s.Hosts = append(s.Hosts, facet.Endpoint())
		}
		signIn, _ := SecretHosts(asked.SignInHosts) // there may be none
		for _, facet := range signIn.Facets() {
			s.SignInHosts = append(s.SignInHosts, facet.Endpoint())
		}
		secrets, hosts = append(secrets, s), append(hosts, FacetsOf(g, "secret "+s.Name, false))
	}
	return secrets, hosts, nil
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
		// The text is not quoted, since it may be the value, given by mistake.
		facet, err := policy.ParseHost("https://" + strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(host), "https://"), "/"))
		if err != nil || policy.HostOf(facet) == policy.Name && !strings.Contains(host, ".") && len(host) >= 20 {
			return grant.Grant{}, errors.New("write its HTTPS hosts as HOST[:PORT], and not its value")
		}
		facets = append(facets, facet)
	}
	return grant.New(facets...), nil
}

// addSecrets comes before the policy of the command's programs.
func (j *Job) addSecrets(secrets []policy.Secret) error {
	p := j.Session.Policy
	if outer := j.setting.Parent; outer != nil {
		j.placeholders = outer.placeholders
		for _, s := range secrets {
			if !slices.ContainsFunc(p.Secrets, s.IsWithin) {
				return fmt.Errorf("the enclosing session has no secret %s for those hosts, and only an outermost session has a relay", s.Name)
			}
		}
		return nil
	}
	p.Secrets, j.placeholders = secrets, map[string]string{}
	for _, asked := range j.Request.Secrets {
		source, err := j.vetSource(asked.Source)
		if err != nil {
			return fmt.Errorf("cannot use the secret %s: %w", asked.Name, err)
		}
		j.Sources = append(j.Sources, source)
	}
	return nil
}

// withholdSecrets takes from the command's programs the use of the variables that they do not get.
func (j *Job) withholdSecrets(children *policy.Policy) {
	children.Secrets = slices.Clone(children.Secrets)
	for i, s := range children.Secrets {
		children.Secrets[i].IsWithheld = s.IsWithheld || slices.Contains(j.Request.ChildrenEnv, s.Name)
	}
}

// CanChange reports whether the session could change the file at a path, or where the path leads.
func (j *Job) CanChange(path string) bool {
	p, o := j.Session.Policy, j.setting.Find.Describe(path)
	return o != nil && (p.CanWrite(o.Path) && !o.Stat().Is(unix.S_IFCHR) && !p.AllGuards.HidesFile(o.Path) || slices.ContainsFunc(o.Symlinks, p.CanWrite))
}

// vetSource refuses a file that the session could read, and a command that it could change.
func (j *Job) vetSource(s secret.Source) (secret.Source, error) {
	if s.File != "" {
		p, o := j.Session.Policy, j.setting.Find.Describe(s.File)
		if o != nil && o.Exists() && (j.CanChange(s.File) || p.Reach(o.Path).Root != nil && !p.AllGuards.HidesFile(o.Path)) {
			return s, fmt.Errorf("the command could read or replace %s; move it, or add --hide for it", s.File)
		} else if o != nil && !o.Anonymous && o.Exists() {
			s.File = o.Path
		}
	}
	if s.Command == "" {
		return s, nil
	}
	dirs := slices.DeleteFunc(filepath.SplitList(string(j.Request.SearchPath)), func(dir string) bool { return !filepath.IsAbs(dir) || j.CanChange(dir) })
	s.Path = strings.Join(dirs, ":")
	for _, word := range wordsIn(os.ExpandEnv(s.Command)) {
		if strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../") {
			return s, fmt.Errorf("its command starts in /, so write %s in full", word)
		} else if rest, inHome := strings.CutPrefix(word, "~/"); inHome {
			word = string(j.Request.Home) + "/" + rest
		}
		paths, _ := filepath.Glob(filepath.Join("/", word))
		if filepath.IsAbs(word) {
			paths = append(paths, word)
		}
		for _, dir := range dirs {
			paths = append(paths, filepath.Join(dir, word))
		}
		if i := slices.IndexFunc(paths, j.CanChange); i >= 0 {
			return s, fmt.Errorf("its command is run outside, and the session could change %s", paths[i])
		}
	}
	return s, nil
}

// wordsIn returns whatever a shell might take for a path in a line, or in a script that is quoted inside it.
func wordsIn(line string) (words []string) {
	const depth = 3
	words = []string{line}
	for range depth {
		for _, text := range words {
			parts := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("`=;&|<>()", r) })
			for _, part := range append(parts, text) {
				quoted, _ := shlex.Split(part)
				words = slices.Concat(words, quoted, strings.Fields(part))
			}
		}
		words = slices.Compact(slices.Sorted(slices.Values(words)))
	}
	return words
}

// TakePlaceholders is given the request's arguments, the environment and the changes to that for the command's programs, in a row and masked.
func (j *Job) TakePlaceholders(placeholders map[string]string, masked []string) error {
	req := j.Request
	argv, rest := masked[:len(req.Argv)], masked[len(req.Argv):]
	if !slices.Equal(argv, req.Argv) {
		return errors.New("the command line holds the value of a secret; put the variable in single quotes, for a shell inside to expand")
	}
	j.Env, req.ChildrenEnv = slices.Clone(rest[:len(j.Env)]), rest[len(j.Env):]
	maps.Copy(j.placeholders, placeholders)
	j.setPlaceholders()
	return nil
}

func (j *Job) setPlaceholders() {
	for _, s := range j.Request.Secrets {
		if placeholder := j.placeholders[s.Name]; placeholder != "" {
			j.Set(s.Name, placeholder)
		}
	}
}
