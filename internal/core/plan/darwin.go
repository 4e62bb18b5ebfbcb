package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
)

// Darwin is what only a Mac has.
type Darwin struct {
	// NoSeatbelt is why no profile can be applied, or "" if one can.
	NoSeatbelt string
	// Descendants and FailClosed describe the Endpoint Security client, if there is one.
	Descendants, FailClosed bool
	// SharesNetwork lets the command's programs have its hosts, since macOS cannot keep those from them.
	SharesNetwork bool
}

// planDarwin plans for Seatbelt, and for Endpoint Security on top if there is a
// client. Without one the mode is KernelOnly, whichever was asked for.
func (p *Plan) planDarwin(host Host, own, children *policy.Policy) error {
	whyAlone := pick(p.Mode == KernelOnly, "--kernel-only was given", host.NoAuthorizer)
	if host.Darwin.NoSeatbelt != "" {
		return errors.New("nothing can be contained: " + host.Darwin.NoSeatbelt)
	}
	if what := p.needsClient(own, children); what != "" && whyAlone != "" {
		return fmt.Errorf("%s needs Endpoint Security, which is not active: %s", what, whyAlone)
	}
	p.Traps, p.Unhidden = Traps{Any: whyAlone == "", Reads: whyAlone == ""}, !p.Learning
	p.describeSeatbelt()
	switch {
	case p.Learning:
		p.Warnings = append(p.Warnings, "Endpoint Security does not report IP connections or stat, so those are not learnt")
		return p.planDarwinSettings(own)
	case p.Traps.Any:
		p.addClient(host.Darwin, children != nil)
	default:
		p.Mode = KernelOnly
		p.nameWhatSeatbeltLacks(own.Grant)
	}
	p.nameWhatGuardsLackInSeatbelt(own.Guards)
	return cmp.Or(p.planDarwinSettings(own), p.planDarwinNetwork(own, pick(host.Darwin.SharesNetwork, nil, children)))
}

// Lack names something that is not held: in a few words, and in a warning.
func (p *Plan) Lack(words, warning string) {
	p.Lacks, p.Warnings = append(p.Lacks, words), append(p.Warnings, warning)
}

// needsClient returns something wanted that Seatbelt cannot hold at all, or "".
func (p *Plan) needsClient(own, children *policy.Policy) string {
	switch {
	case p.Learning:
		return "contain learn"
	case children != nil:
		return "--children"
	}
	isExact := func(f grant.Facet) bool { return f.Mode() == grant.ArgvExact }
	if facet, found := uncovered(own.Grant, isExact); found {
		return fmt.Sprintf("Seatbelt cannot see arguments, so %q", facet)
	}
	return ""
}

// uncovered returns a facet that is hard to hold and that no easy facet covers, if there is one.
func uncovered(g grant.Grant, isHard func(grant.Facet) bool) (grant.Facet, bool) {
	rest := grant.New(slices.DeleteFunc(g.Facets(), isHard)...)
	for _, facet := range g.Facets() {
		if isHard(facet) && !rest.Covers(grant.New(facet)) {
			return facet, true
		}
	}
	return grant.Facet{}, false
}

func (p *Plan) describeSeatbelt() {
	const linked = "denials are known only from the system's log; hard links that were already there are not held"
	p.hold(Kernel, linked, esauth.Read)
	p.hold(Kernel, "/ can be listed, and with pty:on /dev", esauth.DirectoryEnumerate)
	p.hold(Kernel, linked+"; the here-documents of other shells can be raced", esauth.Write)
	p.hold(Kernel, "", esauth.Create, esauth.Delete, esauth.Rename, esauth.Link, esauth.MetadataWrite)
	p.hold(Kernel, "the error shows whether a path exists; a watch may show the names of outside files as they change", esauth.MetadataRead, esauth.Open)
	p.hold(Kernel, "by file, not by argv[0]; the command and the interpreters of allowed scripts can always start", esauth.Execute)
	p.hold(Kernel, "named semaphores are shared; other processes' arguments and environment may be readable", esauth.Unknown)
	p.hold(Kernel, "by port, to this machine or to any host; by name through the relay", esauth.Connect)
	p.hold(Kernel, "not by address, and perhaps not by port", esauth.Listen)
	p.hold(Kernel, "", esauth.PTY)
	p.hold(Kernel, "but for SIGIO", esauth.Signal)
}

func (p *Plan) nameWhatSeatbeltLacks(g grant.Grant) {
	unheld := "hard links that were already there, the end of processes that detach (they stay confined)"
	switch {
	case g.Covers(grant.MustParse("exec:full")):
	case slices.ContainsFunc(g.Facets(), func(f grant.Facet) bool { return f.Kind() == grant.Exec }):
		unheld += ", argv[0] (the command, an allowed file and their interpreters can start under any name)"
	default:
		unheld += ", the command or its interpreter starting again"
	}
	p.Lack("checks on argv[0] and on earlier hard links, a sure end to detached processes, a complete report",
		"Seatbelt alone does not enforce: "+unheld+"; denials are known only as far as the system logs them")
}

func (p *Plan) addClient(client Darwin, narrowsChildren bool) {
	p.hold(Kernel, "a hard link that was already there is held by the authorizer", esauth.Read, esauth.Write)
	p.hold(Authorizer, "the kernel holds the file too; says which programs start, not what an allowed one loads", esauth.Execute)
	if p.Mode == Fast {
		p.Mode = Default
		p.Lack("any gain from --fast", "--fast changes nothing on macOS")
	}
	if narrowsChildren {
		p.Lack("a check on its programs' stat", "--children does not narrow stat, which Endpoint Security cannot refuse")
	}
	if !client.FailClosed {
		p.Lack("an Endpoint Security that fails closed", "Endpoint Security fails open on this macOS: under load, argv, hard links and "+
			"--children can go unchecked before the session is ended; Seatbelt holds the rest")
	}
}

// planDarwinNetwork is the same with a client, which has no event for IP.
func (p *Plan) planDarwinNetwork(own, children *policy.Policy) error {
	g := own.Grant
	isNamed := func(f grant.Facet) bool { return policy.HostOf(f) == policy.Name || policy.HostOf(f) == policy.Address }
	_, namesHost := uncovered(g, func(f grant.Facet) bool { return f.Mode() == grant.Connect && isNamed(f) })
	reaches := slices.ContainsFunc(g.Facets(), func(f grant.Facet) bool { return f.Mode() == grant.Connect && policy.HostOf(f) != policy.Loopback })
	if p.RelayListens = namesHost || own.Domains != nil || own.Secrets != nil || own.Proxy != nil && reaches; p.RelayListens {
		p.hold(Kernel, "to the relay alone, which holds the hosts; the system's certificate service can fetch what a certificate names", esauth.Connect)
		p.Lack("hosts for programs that ignore proxy variables", "on macOS named hosts are reached only by programs that obey the proxy variables")
	}
	if facet, found := uncovered(g, func(f grant.Facet) bool { return f.Mode() == grant.Listen && isNamed(f) }); found {
		anyHost := grant.Endpoint{Host: "*", Port: facet.Endpoint().Port}
		return fmt.Errorf("macOS cannot hold %q: Seatbelt knows no host but localhost; grant net:%s:%s if any host will do",
			facet, facet.Mode(), anyHost)
	}
	for _, facet := range g.Facets() {
		if children != nil && facet.Kind() == grant.Net && !children.Covers(facet) {
			return fmt.Errorf("macOS cannot keep %q from the programs that the command starts; give it to --children too", facet)
		}
	}
	for _, d := range own.Domains {
		if children != nil && !children.CoversDomain(d) {
			return fmt.Errorf("macOS cannot keep the domain %s from the programs that the command starts", d)
		}
	}
	if _, found := uncovered(g, func(f grant.Facet) bool { return f.Mode() == grant.Connect && policy.HostOf(f) == policy.Loopback }); found {
		p.Lack("a localhost that is loopback alone", "to Seatbelt, localhost is every address of this machine")
	}
	isNarrow := func(f grant.Facet) bool { return f.Mode() == grant.Listen && f.Endpoint() != grant.Endpoint{Host: "*"} }
	if _, found := uncovered(g, isNarrow); found {
		p.Lack("servers that other machines cannot reach", "Seatbelt does not hold net:listen to its address, and may not to its port: other machines can connect")
	}
	return nil
}

func describeDarwin(h Host) string {
	switch {
	case h.Darwin.NoSeatbelt != "":
		return "darwin, no Seatbelt"
	case h.NoAuthorizer != "":
		return "darwin, Seatbelt alone"
	}
	return "darwin, Seatbelt and Endpoint Security"
}

func darwinGaps(h Host) []Gap {
	if h.Darwin.NoSeatbelt != "" {
		return []Gap{{"nothing can be contained: " + h.Darwin.NoSeatbelt, "run contain outside any other sandbox"}}
	}
	gaps := []Gap{}
	if h.NoAuthorizer != "" {
		gaps = append(gaps, Gap{
			"Endpoint Security is not active, so denials are known only from the system's log, and argv-exact, --children and learn are refused: " + h.NoAuthorizer,
			"use a build that is signed with Apple's entitlement, as docs/macos.md describes",
		})
	} else {
		if !h.Darwin.Descendants {
			gaps = append(gaps, Gap{"the Endpoint Security client needs root, and every process of the machine waits on it", "use macOS 27 or later"})
		}
		if !h.Darwin.FailClosed {
			gaps = append(gaps, Gap{"Endpoint Security allows what is not answered in time, which leaves it to Seatbelt", "use macOS 27 or later"})
		}
	}
	return append(gaps, Gap{"macOS holds no nested sessions, and named hosts only for programs that obey the proxy variables", "grant ports, as in net:connect:*:22, or use Linux"})
}
