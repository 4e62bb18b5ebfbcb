// Package macplan plans a session on macOS. It is portable, so that Linux can test it.
package macplan

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/plan"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/session"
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
		p.Warnf("Endpoint Security does not report IP connections or stat, so those are not learnt")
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

// needsClient returns something wanted that Seatbelt cannot enforce at all, or "".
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
	const (
		linked   = "denials are known only from the system's log; hard links that were already there are not held"
		metadata = "the error shows whether a path exists; a watch may show the names of outside files as they change"
		programs = "by file, not by argv[0]; the command and the interpreters of allowed scripts can always start"
		shared   = "named semaphores are shared; other processes' arguments and environment may be readable"
	)
	p.SetRows(plan.Kernel, linked, esauth.Read)
	p.SetRows(plan.Kernel, "/ can be listed, and with pty:on /dev", esauth.DirectoryEnumerate)
	p.SetRows(plan.Kernel, linked+"; the here-documents of other shells can be raced", esauth.Write)
	p.SetRows(plan.Kernel, "", esauth.Create, esauth.Delete, esauth.Rename, esauth.Link, esauth.MetadataWrite)
	p.SetRows(plan.Kernel, metadata, esauth.MetadataRead, esauth.Open)
	p.SetRows(plan.Kernel, programs, esauth.Execute)
	p.SetRows(plan.Kernel, shared, esauth.Unknown)
	p.SetRows(plan.Kernel, "by port, to this machine or to any host; by name through the relay", esauth.Connect)
	p.SetRows(plan.Kernel, "not by address, and perhaps not by port", esauth.Listen)
	p.SetRows(plan.Kernel, "", esauth.PTY)
	p.SetRows(plan.Kernel, "but for SIGIO", esauth.Signal)
}

func (p planner) nameWhatSeatbeltLacks(g grant.Grant) {
	unenforced := "hard links that were already there, the end of processes that detach (they stay confined)"
	switch {
	case g.Covers(grant.MustParse("exec:full")):
	case slices.ContainsFunc(g.Facets(), func(f grant.Facet) bool { return f.Kind() == grant.Exec }):
		unenforced += ", argv[0] (the command, an allowed file and their interpreters can start under any name)"
	default:
		unenforced += ", the command or its interpreter starting again"
	}
	p.Lack("checks on argv[0] and on earlier hard links, a sure end to detached processes, a complete report",
		"Seatbelt alone does not enforce: %s; denials are known only as far as the system logs them", unenforced)
}

func (p planner) addClient(client Mac, narrowsChildren bool) {
	p.SetRows(plan.Kernel, "a hard link that was already there is held by the authorizer", esauth.Read, esauth.Write)
	const programs = "the kernel holds the file too; says which programs start, not what an allowed one loads"
	p.SetRows(plan.Authorizer, programs, esauth.Execute)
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
	named := []policy.HostKind{policy.Name, policy.Address}
	_, namesHost := uncovered(g, grant.Connect, named...)
	isRemote := func(f grant.Facet) bool { return f.Mode() == grant.Connect && policy.HostOf(f) != policy.Loopback }
	isDiverted := own.Diverted.Hosts != nil || own.Diverted.All && slices.ContainsFunc(g.Facets(), isRemote)
	p.NeedsProxy = namesHost || own.Domains != nil || isDiverted
	if p.NeedsProxy {
		const certificates = "the system's certificate service can fetch what a certificate names"
		p.SetRows(plan.Kernel, "to the relay alone, which holds the hosts; "+certificates, esauth.Connect)
		p.Lack("hosts for programs that ignore proxy variables",
			"on macOS named hosts are reached only by programs that obey the proxy variables")
	}
	if facet, found := uncovered(g, grant.Listen, named...); found {
		const format = "macOS cannot hold %q: Seatbelt knows no host but localhost; grant net:%s:%s if any host will do"
		return fmt.Errorf(format, facet, facet.Mode(), grant.Endpoint{Host: "*", Port: facet.Endpoint().Port})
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
	if _, found := uncovered(g, grant.Connect, policy.Loopback); found {
		p.Lack("a localhost that is loopback alone", "to Seatbelt, localhost is every address of this machine")
	}
	anywhere := grant.Endpoint{Host: "*"}
	isNarrow := func(f grant.Facet) bool { return f.Mode() == grant.Listen && f.Endpoint() != anywhere }
	if _, found := plan.Uncovered(g, isNarrow); found {
		p.Lack("servers that other machines cannot reach",
			"Seatbelt does not hold net:listen to its address, and may not to its port: other machines can connect")
	}
	return nil
}

// uncovered is plan.Uncovered for the net facets of one mode and of some kinds of host.
func uncovered(g grant.Grant, mode grant.Mode, kinds ...policy.HostKind) (grant.Facet, bool) {
	isHard := func(f grant.Facet) bool { return f.Mode() == mode && slices.Contains(kinds, policy.HostOf(f)) }
	return plan.Uncovered(g, isHard)
}

// Site returns how a request is prepared on this Mac. The argument userDirs has the directories that confstr
// gives for the user, the temporary one first.
func (m Mac) Site(req *job.Request, userDirs []string) job.Site {
	m.sharesNetwork = req.Mac.MayShare
	if userDirs != nil {
		req.TempBase = job.Text(userDirs[0])
	}
	return job.Site{Host: m.Host(), Find: resolve.Find, Platform: &platform{userDirs: userDirs}}
}

// platform does for every session on a Mac what a room does for its setting. It comes after all the rooms.
type platform struct {
	job.Base
	userDirs []string
}

func (p *platform) Open(j *job.Job) (job.Room, error) {
	p.Job = j
	if j.Request.Mac.MayShare && !j.HasAuthorizer() {
		j.Request.NarrowChildren = false // Seatbelt alone cannot tell the command from its programs
	}
	// Apple's mktemp and developer tools ask confstr for these directories, and ignore TMPDIR.
	for i := 1; j.TempDir != "" && i < len(p.userDirs); i++ {
		dir := filepath.Join(j.Canonical(p.userDirs[i]), filepath.Base(j.TempDir))
		j.AddTempDir(dir)
		j.GrantPath(policy.WriteAccess, dir, policy.RoleTemporary, policy.OriginTemp)
	}
	return p, nil
}

// Ready names what the Mac lacks. For a bundle it puts one line in place of all the plan's warnings.
func (p *platform) Ready() error {
	if p.TempDir != "" && p.userDirs != nil {
		p.Env = p.Env.WithDefault("DIRHELPER_USER_DIR_SUFFIX", filepath.Base(p.TempDir))
		p.Env = p.Env.WithDefault("xcrun_db", p.TempDir+"/xcrun_db")
	}
	if p.Plan.Learning {
		return nil
	}
	if kept := "hosts and keys"; p.Request.Mac.MayShare {
		if !p.HasAuthorizer() {
			kept = "state, " + kept
		}
		p.Plan.Lack("a way to keep the agent's "+kept+" from its tools",
			"on macOS the programs that the agent starts have its %s", kept)
	}
	if p.Request.Mac.IsBundle {
		summary := option.Sprintf("on this Mac the session lacks: ")
		for _, lack := range p.Plan.Lacks {
			summary = option.Sprintf("%s%s; ", summary, lack)
		}
		tmp := option.Sprintf("a private /tmp")
		p.Plan.Lacks = append(p.Plan.Lacks, tmp)
		p.Plan.Warnings = []option.Message{option.Sprintf("%s%s", summary, tmp)}
	}
	return nil
}

func (p *platform) Describe(_ *session.Session, start *esauth.Record) {
	for _, domain := range p.Request.Mac.Preferences {
		job.AddSetting(start, "preferences", domain, "profile")
	}
}
