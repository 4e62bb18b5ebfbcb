package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
)

// Darwin is what only a Mac has.
type Darwin struct {
	// NoSeatbelt is why no profile can be applied, or "" if one can.
	NoSeatbelt string
	// Descendants and FailClosed describe the Endpoint Security client, if there is one.
	Descendants, FailClosed bool
}

// makeDarwin plans for Seatbelt, and for Endpoint Security on top if there is a
// client. Without one the mode is KernelOnly, whichever was asked for.
func makeDarwin(host Host, wanted Wanted) (Plan, error) {
	whyAlone := host.NoAuthorizer
	switch wanted.Mode {
	case Default, Fast, Learn:
	case KernelOnly:
		whyAlone = "--kernel-only was given"
	default:
		return Plan{}, fmt.Errorf("unknown mode %q", wanted.Mode)
	}
	if host.Darwin.NoSeatbelt != "" {
		return Plan{}, errors.New("nothing can be contained: " + host.Darwin.NoSeatbelt)
	}
	if what := needsClient(wanted); what != "" && whyAlone != "" {
		return Plan{}, fmt.Errorf("%s needs Endpoint Security, which is not active: %s", what, whyAlone)
	}

	p := seatbeltAlone()
	if wanted.Mode == Learn {
		for i := range p.Rows {
			p.Rows[i].Holder, p.Rows[i].Limit = Nobody, ""
		}
		p.Mode, p.Warnings = Learn, []string{
			"nothing is enforced while learning; run only a command that you trust",
			"Endpoint Security does not report IP connections or stat, so those are not learnt",
		}
		return p, nil
	}
	if whyAlone != "" {
		p.nameWhatSeatbeltLacks(wanted.Grant)
	} else {
		p.addClient(host.Darwin, wanted)
	}
	if err := p.planDarwinNetwork(wanted); err != nil {
		return Plan{}, err
	}
	return p, nil
}

// needsClient returns something wanted that Seatbelt cannot hold at all, or "".
func needsClient(wanted Wanted) string {
	switch {
	case wanted.Mode == Learn:
		return "contain learn"
	case wanted.Children:
		return "--children"
	}
	isExact := func(f grant.Facet) bool { return f.Mode() == grant.ArgvExact }
	if facet, found := uncovered(wanted.Grant, isExact); found {
		return fmt.Sprintf("Seatbelt cannot see arguments, so %q", facet)
	}
	return ""
}

// uncovered returns a facet that is hard to hold, unless the other facets cover all of those.
func uncovered(g grant.Grant, isHard func(grant.Facet) bool) (grant.Facet, bool) {
	rest := grant.New(slices.DeleteFunc(g.Facets(), isHard)...)
	for _, facet := range g.Facets() {
		if isHard(facet) && !rest.Covers(grant.New(facet)) {
			return facet, true
		}
	}
	return grant.Facet{}, false
}

func seatbeltAlone() Plan {
	const linked = "denials are not explained; hard links that were already there are not held"
	p := Plan{Mode: KernelOnly}
	p.hold(Kernel, linked, esauth.Read)
	p.hold(Kernel, "/ can be listed", esauth.DirectoryEnumerate)
	p.hold(Kernel, linked, esauth.Write)
	p.hold(Kernel, "", esauth.Create, esauth.Delete, esauth.Rename, esauth.Link, esauth.MetadataWrite)
	p.hold(Kernel, "the error shows whether a path exists", esauth.MetadataRead, esauth.Open)
	p.hold(Kernel, "by file, not by argv[0]; the command and the interpreters of allowed scripts can always start", esauth.Execute)
	p.hold(Kernel, "named semaphores are shared; other processes' arguments and environment may be readable", esauth.Unknown)
	p.hold(Kernel, "by port, to this machine or to any host; never by name", esauth.Connect)
	p.hold(Kernel, "not by address, and perhaps not by port", esauth.Listen)
	p.hold(Kernel, "", esauth.PTY)
	p.hold(Kernel, "but for SIGIO", esauth.Signal)
	return p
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
	p.Warnings = []string{"Seatbelt alone does not enforce: " + unheld + "; denials are neither explained nor recorded"}
}

func (p *Plan) addClient(client Darwin, wanted Wanted) {
	p.Mode = Default
	p.hold(Kernel, "a hard link that was already there is held by the authorizer", esauth.Read, esauth.Write)
	p.hold(Authorizer, "the kernel holds the file too; says which programs start, not what an allowed one loads", esauth.Execute)
	if wanted.Mode == Fast {
		p.Warnings = append(p.Warnings, "--fast changes nothing on macOS")
	}
	if wanted.Children {
		p.Warnings = append(p.Warnings, "--children does not narrow stat, which Endpoint Security cannot refuse")
	}
	if !client.FailClosed {
		p.Warnings = append(p.Warnings, "Endpoint Security fails open on this macOS: under load, argv, hard links and "+
			"--children can go unchecked before the session is ended; Seatbelt holds the rest")
	}
}

// planDarwinNetwork is the same with a client, which has no event for IP.
func (p *Plan) planDarwinNetwork(wanted Wanted) error {
	isLoopback := func(f grant.Facet) bool {
		return slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, f.Endpoint().Host)
	}
	isNamed := func(f grant.Facet) bool {
		host := f.Endpoint().Host
		isAny := host == "*" || f.Mode() == grant.Listen && (host == "0.0.0.0" || host == "::")
		return f.Kind() == grant.Net && !isAny && !isLoopback(f)
	}
	if facet, found := uncovered(wanted.Grant, isNamed); found {
		anyHost := grant.Endpoint{Host: "*", Port: facet.Endpoint().Port}
		return fmt.Errorf("macOS cannot hold %q: Seatbelt knows no host but localhost; grant net:%s:%s if any host will do",
			facet, facet.Mode(), anyHost)
	}
	for _, facet := range wanted.Grant.Facets() {
		if wanted.Children && facet.Kind() == grant.Net && !wanted.ChildGrant.Covers(grant.New(facet)) {
			return fmt.Errorf("macOS cannot keep %q from the programs that the command starts; give it to --children too", facet)
		}
	}
	if _, found := uncovered(wanted.Grant, func(f grant.Facet) bool { return f.Mode() == grant.Connect && isLoopback(f) }); found {
		p.Warnings = append(p.Warnings, "to Seatbelt, localhost is every address of this machine")
	}
	isNarrow := func(f grant.Facet) bool { return f.Mode() == grant.Listen && f.Endpoint() != grant.Endpoint{Host: "*"} }
	if _, found := uncovered(wanted.Grant, isNarrow); found {
		p.Warnings = append(p.Warnings, "Seatbelt does not hold net:listen to its address, and may not to its port: other machines can connect")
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
			"Endpoint Security is not active, so denials are not recorded, and argv-exact, --children and learn are refused: " + h.NoAuthorizer,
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
	return append(gaps, Gap{"macOS holds no named hosts and no nested sessions, so both are refused", "grant ports, as in net:connect:*:443, or use Linux"})
}
