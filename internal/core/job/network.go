package job

import (
	"fmt"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/room/relay/proxy"
)

// Domain is NAME[:PORT].
type Domain struct{ Name, Origin Text }

// Proxy is the company's.
type Proxy struct {
	proxy.Settings
	Origin Text
}

// addNetwork gives a new session its domains and, if it is an outermost one, its proxy.
func (j *Job) addNetwork(p, outer *policy.Policy) error {
	asked := j.Request.Domains
	if j.Session != nil {
		asked = j.Request.ChildrenDomains
	}
	if len(asked) > maxNetFacets {
		return fmt.Errorf("a session may have %d domains", maxNetFacets)
	}
	for _, each := range asked {
		d, err := policy.ParseDomain(string(each.Name), string(each.Origin))
		if err != nil {
			return err
		}
		if outer != nil && !outer.CoversDomain(d) {
			j.warnf("the domain %s is narrowed to what the parent session has of it", d)
		}
		if !slices.Contains(p.Domains, d) {
			p.Domains = append(p.Domains, d)
		}
	}
	if outer != nil || j.Request.Proxy == nil {
		return nil
	}
	var err error
	if p.Proxy, err = proxy.New(j.Request.Proxy.Settings); err != nil && j.Request.Proxy.Origin != policy.OriginGrant {
		j.warnf("no proxy is used: %v", err)
		p.Proxy, err = nil, nil
	}
	return err
}

// networkSettings describes them. A child session is not told of the proxy.
func (j *Job) networkSettings() (all []esauth.Setting) {
	p := j.Session.Policy
	for _, d := range p.Domains {
		all = append(all, esauth.Setting{Kind: "domain", Value: d.String(), Origin: d.Origin})
	}
	if p.Proxy != nil && j.Session.Parent == nil {
		all = append(all, esauth.Setting{Kind: "proxy", Value: p.Proxy.String(), Origin: string(j.Request.Proxy.Origin)})
	}
	for _, s := range p.Secrets {
		var hosts []string
		for _, to := range s.Hosts {
			if _, isGranted := p.AllowsNet(grant.Connect, to); isGranted {
				hosts = append(hosts, to.String())
			}
		}
		if hosts != nil && !s.IsWithheld {
			all = append(all, esauth.Setting{Kind: "secret", Value: s.Name + "=" + strings.Join(hosts, ","), Origin: s.Origin})
		}
	}
	return all
}

// hideProxy keeps the command from seeing the proxy, or its password.
func (j *Job) hideProxy() {
	if j.Session.Policy.Proxy != nil && j.Session.Parent == nil && slices.ContainsFunc(j.Env, proxy.IsVariable) {
		j.Env = slices.DeleteFunc(j.Env, proxy.IsVariable)
		j.warnf("the proxy variables are not passed, since contain goes through the proxy for the command")
	}
}
