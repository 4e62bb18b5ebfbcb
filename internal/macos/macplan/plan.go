// Package macplan plans a session on macOS. It is portable, so that Linux can test it.
package macplan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/option"
)

// Mac is what a Mac can enforce.
type Mac struct {
	// NoSeatbelt is why no profile can be applied, and NoClient why there is no Endpoint Security client.
	// Each is "" if there is no such obstacle.
	NoSeatbelt, NoClient string
	// Descendants and FailClosed describe the client.
	Descendants, FailClosed bool

	// sharesNetwork lets the command's programs have its hosts, since macOS cannot keep those from them.
	sharesNetwork bool
}

// Host returns the Mac as the core knows it.
func (m Mac) Host() plan.Host { return plan.Host{OS: "darwin", NoAuthorizer: m.NoClient, Other: m} }

type planner struct{ *plan.Plan }

// Complete plans for Seatbelt, and for Endpoint Security on top if there is a client.
// Without a client the mode is KernelOnly, whichever was asked for.
func (m Mac) Complete(draft *plan.Plan, r plan.Request) error {
	p, canMeet := planner{draft}, plan.Needs(0)
	whyAlone := option.Sprintf("%s", m.NoClient)
	if p.Mode == plan.KernelOnly {
		whyAlone = option.Sprintf("%s was given", option.KernelOnly)
	}
	hasClient := whyAlone == option.Message{}
	if m.NoSeatbelt != "" {
		return errors.New("nothing can be contained: " + m.NoSeatbelt)
	}
	if what := p.needsClient(r.Own, r.Children); what != "" && !hasClient {
		return option.Errorf("%s needs Endpoint Security, which is not active: %s", what, whyAlone)
	}
	if hasClient {
		p.Traps, canMeet = plan.Traps{Any: true, Reads: true}, plan.NeedsAuthorizer
	}
	if err := p.Meet(r, canMeet); err != nil {
		return err
	}
	p.Unhidden = !p.Learning
	p.describeSeatbelt()
	switch {
	case p.Learning:
		const unlearnt = "Endpoint Security does not report IP connections or stat, so those are not learnt"
		p.Warnf(unlearnt)
		return nil
	case p.Traps.Any:
		p.addClient(m, r.Children != nil)
	default:
		p.Mode = plan.KernelOnly
		p.nameWhatSeatbeltLacks(r.Own.Grant)
	}
	p.WhyFixed = new(option.Sprintf("Seatbelt's profile is fixed when the command starts"))
	if m.sharesNetwork {
		return p.planNetwork(r.Own, nil)
	}
	return p.planNetwork(r.Own, r.Children)
}

// needsClient returns something wanted that Seatbelt cannot hold at all, or "".
func (p planner) needsClient(own, children *policy.Policy) string {
	switch {
	case p.Learning:
		return "contain learn"
	case children != nil:
		return "--children"
	}
	isExact := func(f grant.Facet) bool { return f.Mode() == grant.ArgvExact }
	if facet, found := plan.Uncovered(own.Grant, isExact); found {
		return fmt.Sprintf("Seatbelt cannot see arguments, so %q", facet)
	}
	return ""
}

func (p planner) describeSeatbelt() {
	const linked = "denials are known only from the system's log; hard links that were already there are not held"
	p.SetRows(plan.Kernel, linked, esauth.Read)
	p.SetRows(plan.Kernel, "/ can be listed, and with pty:on /dev", esauth.DirectoryEnumerate)
	p.SetRows(plan.Kernel, linked+"; the here-documents of other shells can be raced", esauth.Write)
	p.SetRows(plan.Kernel, "", esauth.Create, esauth.Delete, esauth.Rename, esauth.Link, esauth.MetadataWrite)
	p.SetRows(plan.Kernel, "the error shows whether a path exists; a watch may show the names of outside files as they change", esauth.MetadataRead, esauth.Open)
	p.SetRows(plan.Kernel, "by file, not by argv[0]; the command and the interpreters of allowed scripts can always start", esauth.Execute)
	p.SetRows(plan.Kernel, "named semaphores are shared; other processes' arguments and environment may be readable", esauth.Unknown)
	p.SetRows(plan.Kernel, "by port, to this machine or to any host; by name through the relay", esauth.Connect)
	p.SetRows(plan.Kernel, "not by address, and perhaps not by port", esauth.Listen)
	p.SetRows(plan.Kernel, "", esauth.PTY)
	p.SetRows(plan.Kernel, "but for SIGIO", esauth.Signal)
}

func (p planner) nameWhatSeatbeltLacks(g grant.Grant) {
	unheld := "hard links that were already there, the end of processes that detach (they stay confined)"
	switch {
	case g.Covers(grant.MustParse("exec:full")):
	case slices.ContainsFunc(g.Facets(), func(f grant.Facet) bool { return f.Kind() == grant.Exec }):
		unheld += ", argv[0] (the command, an allowed file and their interpreters can start under any name)"
	default:
		unheld += ", the command or its interpreter starting again"
	}
	p.Lack("checks on argv[0] and on earlier hard links, a sure end to detached processes, a complete report",
		"Seatbelt alone does not enforce: %s; denials are known only as far as the system logs them", unheld)
}

func (p planner) addClient(client Mac, narrowsChildren bool) {
	p.SetRows(plan.Kernel, "a hard link that was already there is held by the authorizer", esauth.Read, esauth.Write)
	p.SetRows(plan.Authorizer, "the kernel holds the file too; says which programs start, not what an allowed one loads", esauth.Execute)
	if p.Mode == plan.Fast {
		p.Mode = plan.Default
		p.Lacks = append(p.Lacks, option.Sprintf("any gain from %s", option.Fast))
		p.Warnf("%s changes nothing on macOS", option.Fast)
	}
	if narrowsChildren {
		p.Lack("a check on its programs' stat",
			"%s does not narrow stat, which Endpoint Security cannot refuse", option.Children)
	}
	if !client.FailClosed {
		p.Lack("an Endpoint Security that fails closed",
			"Endpoint Security fails open on this macOS: under load, argv, hard links and "+
				"%s can go unchecked before the session is ended; Seatbelt holds the rest", option.Children)
	}
}

// planNetwork is the same with a client, which has no event for IP.
func (p planner) planNetwork(own, children *policy.Policy) error {
	g := own.Grant
	isNamed := func(f grant.Facet) bool { return policy.HostOf(f) == policy.Name || policy.HostOf(f) == policy.Address }
	_, namesHost := plan.Uncovered(g, func(f grant.Facet) bool { return f.Mode() == grant.Connect && isNamed(f) })
	reaches := slices.ContainsFunc(g.Facets(), func(f grant.Facet) bool { return f.Mode() == grant.Connect && policy.HostOf(f) != policy.Loopback })
	if p.NeedsProxy = namesHost || own.Domains != nil || own.Diverted.Hosts != nil || own.Diverted.All && reaches; p.NeedsProxy {
		p.SetRows(plan.Kernel, "to the relay alone, which holds the hosts; the system's certificate service can fetch what a certificate names", esauth.Connect)
		p.Lack("hosts for programs that ignore proxy variables", "on macOS named hosts are reached only by programs that obey the proxy variables")
	}
	if facet, found := plan.Uncovered(g, func(f grant.Facet) bool { return f.Mode() == grant.Listen && isNamed(f) }); found {
		anyHost := grant.Endpoint{Host: "*", Port: facet.Endpoint().Port}
		return fmt.Errorf("macOS cannot hold %q: Seatbelt knows no host but localhost; grant net:%s:%s if any host will do",
			facet, facet.Mode(), anyHost)
	}
	for _, facet := range g.Facets() {
		if children != nil && facet.Kind() == grant.Net && !children.Covers(facet) {
			return option.Errorf("macOS cannot keep %q from the programs that the command starts; give it to %s too",
				facet, option.Children)
		}
	}
	for _, d := range own.Domains {
		if children != nil && !children.CoversDomain(d) {
			return fmt.Errorf("macOS cannot keep the domain %s from the programs that the command starts", d)
		}
	}
	if _, found := plan.Uncovered(g, func(f grant.Facet) bool { return f.Mode() == grant.Connect && policy.HostOf(f) == policy.Loopback }); found {
		p.Lack("a localhost that is loopback alone", "to Seatbelt, localhost is every address of this machine")
	}
	isNarrow := func(f grant.Facet) bool { return f.Mode() == grant.Listen && f.Endpoint() != grant.Endpoint{Host: "*"} }
	if _, found := plan.Uncovered(g, isNarrow); found {
		p.Lack("servers that other machines cannot reach", "Seatbelt does not hold net:listen to its address, and may not to its port: other machines can connect")
	}
	return nil
}
