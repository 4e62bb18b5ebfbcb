package advice

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/environ"
	"github.com/contain/contain/internal/room/hosts"
)

// This file has the advice on hosts and ports.

const (
	proxyVariables = "http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY"
	proxyPorts     = "1080 3128 8118 9050"
	// controlPorts are the ports of Docker, X11, a browser's or Node's debugger and the kubelet.
	controlPorts = "2375 2376 6000 6010 9222 9229 10250"
	// firstEphemeral is where the kernel starts when it picks a port.
	firstEphemeral = 32768
)

func (s *Site) netRisk(facet grant.Facet) *Risk {
	to, port := facet.Endpoint(), strconv.Itoa(int(facet.Endpoint().Port))
	addr, _ := netip.ParseAddr(to.Host)
	switch {
	case policy.HostOf(facet) == policy.AnyHost && facet.Mode() == grant.Listen:
		return s.orLoopback("every interface", "listen on localhost")
	case policy.HostOf(facet) == policy.AnyHost:
		return s.orLoopback("every host", "grant each host by name, which needs no UDP")
	case facet.Mode() == grant.Listen:
	case addr.IsLinkLocalUnicast() || isAmong(to.Host, "metadata.google.internal fd00:ec2::254 100.100.100.200"):
		return &Risk{Exposes: "this machine's cloud credentials", Advice: "pass it a narrower credential with -e"}
	case s.proxyName(facet) != "":
		const advice = "grant the hosts themselves, and give the proxy to --proxy"
		return &Risk{Exposes: "every host, through a proxy", Advice: advice}
	case to.Port == 53:
		return &Risk{Exposes: "every host, through a resolver", Advice: "grant each host by name"}
	case isAmong(port, controlPorts):
		return &Risk{Exposes: "the powers of that server", Advice: serverAdvice}
	}
	return nil
}

func (s *Site) orLoopback(exposes, otherwise string) *Risk {
	if !s.CanRedirect() || s.settings("loopback") != nil {
		return &Risk{Exposes: exposes, Advice: otherwise}
	}
	const advice = "--loopback lets the session listen and talk to itself, and to nobody else"
	return &Risk{Exposes: exposes, Advice: advice, Instead: []Flag{{Name: LoopbackFlag}}}
}

// Steady returns a net facet in a form that suits the next run too: with both of loopback's addresses if the command
// has used the second, and with no port that the kernel picked.
func (s *Site) Steady(facet grant.Facet) grant.Facet {
	to := facet.Endpoint()
	if policy.HostOf(facet) != policy.Loopback {
		return facet
	}
	if facet.Mode() == grant.Listen && to.Port >= firstEphemeral && !s.command.mentions(strconv.Itoa(int(to.Port))) {
		return policy.NetFacet(grant.Listen, grant.Endpoint{Host: "localhost"})
	}
	if to.Host == "::1" || s.command.mentions("localhost") {
		to.Host = "localhost"
	}
	return policy.NetFacet(facet.Mode(), to)
}

// endpointOf returns the host and port that a variable's value names as a URL.
func endpointOf(value string) (to grant.Endpoint, ok bool) {
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	u, err := url.Parse(value)
	if err != nil || u.Hostname() == "" {
		return to, false
	}
	defaultPort := cmp.Or(map[string]string{"http": "80", "https": "443"}[u.Scheme], "1080")
	port, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPort), 10, 16)
	return grant.Endpoint{Host: strings.ToLower(u.Hostname()), Port: uint16(port)}, err == nil
}

// reaches reports whether a facet lets a program connect there, under any of loopback's names.
func reaches(facet grant.Facet, to grant.Endpoint) bool {
	facet, wanted := policy.WithDefaultPort(facet), policy.NetFacet(grant.Connect, to)
	if policy.HostOf(facet) == policy.Loopback && policy.HostOf(wanted) == policy.Loopback {
		wanted = policy.NetFacet(grant.Connect, grant.Endpoint{Host: facet.Endpoint().Host, Port: to.Port})
	}
	return wanted.Kind() == grant.Net && facet.Covers(wanted)
}

// proxyName says why a facet is taken to reach a proxy, or is "".
func (s *Site) proxyName(facet grant.Facet) string {
	for name := range strings.FieldsSeq(proxyVariables) {
		for _, variable := range s.env {
			value, isIt := strings.CutPrefix(variable, name+"=")
			if !isIt {
				continue
			}
			if to, ok := endpointOf(value); ok && reaches(facet, to) {
				return "the proxy that " + name + " names"
			}
		}
	}
	if facet.Mode() == grant.Connect && isAmong(strconv.Itoa(int(facet.Endpoint().Port)), proxyPorts) {
		return "a port that proxies use"
	}
	return ""
}

// domainNotes points out hosts that differ only in their first label, as those of a content network do.
func (s *Site) domainNotes(all []*remedy) []note {
	parentOf := func(f grant.Facet) (name, parent string) {
		_, parent, _ = strings.Cut(f.Endpoint().Host, ".")
		return f.Endpoint().Host, parent
	}
	known := s.Grant.Facets()
	var denied []grant.Facet
	for _, x := range all {
		for _, flag := range x.paste {
			if policy.HostOf(flag.Facet()) == policy.Name {
				denied, known = append(denied, flag.Facet()), append(known, flag.Facet())
			}
		}
	}
	for _, facet := range denied {
		name, parent := parentOf(facet)
		isSibling := func(other grant.Facet) bool {
			otherName, otherParent := parentOf(other)
			return otherParent == parent && otherName != name
		}
		if _, err := hosts.ParseDomain(parent); err == nil && slices.ContainsFunc(known, isSibling) {
			return []note{{text: "if its hosts keep changing, --domain " + parent + " admits every name beneath that"}}
		}
	}
	return nil
}

// baseURLs are the variables by which an agent is sent to another API host.
const baseURLs = "ANTHROPIC_BASE_URL ANTHROPIC_BEDROCK_BASE_URL ANTHROPIC_VERTEX_BASE_URL " +
	"OPENAI_BASE_URL OPENAI_API_BASE AIDER_OPENAI_API_BASE GOOGLE_GEMINI_BASE_URL"

// StartWarnings says where the granted hosts will not do what the user expects. The environment is the command's own.
func StartWarnings(granted []grant.Facet, env, outer []string) (warnings []string) {
	isOpen := func(f grant.Facet) bool {
		return f.Mode() == grant.Connect && policy.HostOf(f) == policy.AnyHost && f.Endpoint().Port == 0
	}
	if slices.ContainsFunc(granted, isOpen) {
		return nil
	}
	site := Site{env: slices.Concat(env, outer)}
	for _, facet := range granted {
		if facet.Kind() != grant.Net {
			continue
		}
		if proxy := site.proxyName(facet); proxy != "" {
			warnings = append(warnings, fmt.Sprintf("%s reaches %s; through a proxy the command can reach any host, "+
				"whatever the grant says, which --proxy prevents", facet, proxy))
		}
	}
	for name := range strings.FieldsSeq(baseURLs) {
		to, ok := endpointOf(environ.List(env).Get(name))
		if ok && !slices.ContainsFunc(granted, func(f grant.Facet) bool { return reaches(f, to) }) {
			flag := Flag{GrantFlag, "net:connect:" + to.String()}
			warnings = append(warnings, name+" names a host that is not granted; add "+quote(flag))
		}
	}
	return warnings
}
