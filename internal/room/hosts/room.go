// Package hosts takes a session to the hosts that the authorizer allows, and admits domains: a domain is a name and
// all the names beneath it, which no facet can express.
//
// A session makes no query of its own. Each name gets a placeholder address, a connect to that address says which name
// is meant, and only then is the name resolved, outside.
package hosts

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/net/publicsuffix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/event"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/route"
	"github.com/contain/contain/session"
)

// Settings are the domains of the command, and those of the programs that it starts.
type Settings struct {
	Own, Children []Asked `json:",omitempty"`
}

// Asked is a domain as the user wrote it.
type Asked struct{ Name, Origin job.Text }

// AddDomains adds some domains for the command.
func (s *Settings) AddDomains(names []string, from job.Source) {
	s.Own = appendAsked(s.Own, names, from.Origin)
}

// AddChildrensDomains adds some domains for the programs that the command starts.
func (s *Settings) AddChildrensDomains(names []string) {
	s.Children = appendAsked(s.Children, names, policy.OriginChildren)
}

func appendAsked(all []Asked, names []string, origin job.Text) []Asked {
	for _, name := range names {
		all = append(all, Asked{job.Text(name), origin})
	}
	return all
}

// ParseDomain takes NAME[:PORT]. It also takes the spellings of other tools, "*.NAME" and ".NAME".
func ParseDomain(text string) (grant.Endpoint, error) {
	facet, err := route.ParseHost(strings.TrimPrefix(strings.TrimPrefix(text, "*."), "."))
	name := facet.Endpoint().Host
	switch suffix, _ := publicsuffix.PublicSuffix(name); {
	case err != nil:
	case policy.HostOf(facet) != policy.Name:
		err = errors.New("it is not a name; grant it with net:connect")
	case suffix == name:
		err = errors.New("it is a public suffix, beneath which anyone can have a name; name a domain under it")
	default:
		return facet.Endpoint(), nil
	}
	return grant.Endpoint{}, fmt.Errorf("cannot admit the domain %q: %w", text, err)
}

type room struct {
	job.Base
	settings *Settings
}

// Open implements job.Settings. Every job has the room, since the Go API can add a host to any running session.
func (s *Settings) Open(j *job.Job) (job.Room, error) {
	if max(len(s.Own), len(s.Children)) > job.MaxNetFacets {
		return nil, fmt.Errorf("a session may have %d domains", job.MaxNetFacets)
	}
	return &room{job.Base{Job: j}, s}, nil
}

func (r *room) Attach(s *session.Session) error {
	if s.Parent == nil {
		serve(s)
	}
	asked := r.settings.Own
	if s.IsChildren() {
		asked = r.settings.Children
	}
	for _, each := range asked {
		endpoint, err := ParseDomain(string(each.Name))
		if err != nil {
			return err
		}
		d := policy.Domain{Endpoint: endpoint, Origin: string(each.Origin)}
		if s.Parent != nil && !s.Parent.Policy.CoversDomain(d) {
			r.Warnf("the domain %s is narrowed to what the parent session has of it", d)
		}
		if !slices.Contains(s.Policy.Domains, d) {
			s.Policy.Domains = append(s.Policy.Domains, d)
		}
	}
	if s.Policy.Domains != nil { // a child session may have some of its parent's domains without naming them
		hooks := esauth.HooksOf(s)
		hooks.Witnesses = append(hooks.Witnesses, r.newAdmissions(s))
	}
	return nil
}

func (r *room) Needs(bool) plan.Needs {
	if r.IsOnMac() || r.Session.Policy.Domains == nil {
		return 0
	}
	return plan.NeedsAuthorizer
}

func (r *room) Refusal(*plan.Plan, plan.Needs) error { return route.NeedsAuthorizer() }

func (r *room) Describe(s *session.Session, start *esauth.Record) {
	for _, d := range s.Policy.Domains {
		job.AddSetting(start, "domain", d.String(), job.Text(d.Origin))
	}
}

func (r *room) End(s *session.Session, result *job.Result) { result.Unreached = route.Unreached(s) }

// maxAdmitted names are remembered. A name that has been forgotten is recorded again at its next use.
const maxAdmitted = 4096

// admissions records the first use of each name that a session has by a domain alone.
type admissions struct {
	authorizer *esauth.Authorizer
	session    *session.Session
	used       *lru.Cache[grant.Endpoint, struct{}]
}

func (r *room) newAdmissions(s *session.Session) admissions {
	used, _ := lru.New[grant.Endpoint, struct{}](maxAdmitted) // only a size below one fails
	return admissions{r.Outermost().Authorizer, s, used}
}

// Before implements esauth.Witness.
func (a admissions) Before(op esauth.Operation, e *event.Event) (func(bool), error) {
	domain, isAdmitted := a.session.Policy.ByDomainAlone(e.Endpoint)
	if op != esauth.Connect || !isAdmitted {
		return nil, nil
	}
	if wasUsed, _ := a.used.ContainsOrAdd(e.Endpoint, struct{}{}); wasUsed {
		a.used.Get(e.Endpoint) // counts as a use
		return nil, nil
	}
	specs := []string{policy.NetFacet(grant.Connect, e.Endpoint).String()}
	a.authorizer.NoteChange(a.session, esauth.Change{Action: esauth.Admitted, Specs: specs, Domain: domain.String()})
	return nil, nil
}
