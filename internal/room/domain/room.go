// Package domain admits a name and all the names beneath it, which no facet can express.
package domain

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/session"
)

// Settings are the domains of the command, and those of the programs that it starts.
type Settings struct {
	Own, Children []Asked `json:",omitempty"`
}

// Asked is a domain as the user wrote it.
type Asked struct{ Name, Origin job.Text }

// Add adds some domains for the command.
func (s *Settings) Add(names []string, from job.Source) {
	s.Own = appendAsked(s.Own, names, from.Origin)
}

// AddForChildren adds some domains for the programs that the command starts.
func (s *Settings) AddForChildren(names []string) {
	s.Children = appendAsked(s.Children, names, policy.OriginChildren)
}

func appendAsked(all []Asked, names []string, origin job.Text) []Asked {
	for _, name := range names {
		all = append(all, Asked{job.Text(name), origin})
	}
	return all
}

// Parse takes NAME[:PORT]. It also takes the spellings of other tools, "*.NAME" and ".NAME".
func Parse(text string) (grant.Endpoint, error) {
	facet, err := policy.ParseHost(strings.TrimPrefix(strings.TrimPrefix(text, "*."), "."))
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

// Open implements job.Settings. A child session may have some of its parent's domains without naming them.
func (s *Settings) Open(j *job.Job) (job.Room, error) {
	if len(s.Own)+len(s.Children) == 0 && !j.IsChild() {
		return nil, nil
	} else if max(len(s.Own), len(s.Children)) > job.MaxNetFacets {
		return nil, fmt.Errorf("a session may have %d domains", job.MaxNetFacets)
	}
	return &room{job.Base{Job: j}, s}, nil
}

func (r *room) Attach(s *session.Session) error {
	asked := r.settings.Own
	if s.IsChildren() {
		asked = r.settings.Children
	}
	for _, each := range asked {
		endpoint, err := Parse(string(each.Name))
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
	return nil
}

func (r *room) Needs(bool) plan.Needs {
	if r.IsOnMac() || r.Session.Policy.Domains == nil {
		return 0
	}
	return plan.NeedsAuthorizer
}

func (r *room) Refusal(*plan.Plan, plan.Needs) error {
	return option.Errorf("%s, %s and %s need the authorizer, so they cannot go with %s",
		option.Domain, option.Proxy, option.Secret, option.KernelOnly)
}

func (r *room) Describe(s *session.Session, start *esauth.Record) {
	for _, d := range s.Policy.Domains {
		job.AddSetting(start, "domain", d.String(), job.Text(d.Origin))
	}
}
