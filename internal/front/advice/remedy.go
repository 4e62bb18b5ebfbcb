package advice

import (
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/project"
)

// remedy is a denial, and what to do about it.
type remedy struct {
	*denial
	risk *Risk
	// paste is what goes into the last line.
	paste []Flag
	// advice is said beneath the denial's line.
	advice string
	// isFitted says that a profile replaces the denial's own flags.
	isFitted bool
}

// remedies works out the safest flags that allow each denial.
func (s *Site) remedies(denials []*denial) []*remedy {
	var all []*remedy
	for _, d := range denials {
		all = append(all, &remedy{denial: d})
		s.NoteProgram(d.process.Executable)
		if d.operation == esauth.Execute {
			s.NoteProgram(d.path)
		}
	}
	isSettled := func(r *remedy) bool { return r.paste != nil || r.isFitted || r.isGuarded() }
	open := func() []*remedy { return slices.DeleteFunc(slices.Clone(all), isSettled) }
	for _, r := range open() {
		s.leadToAgent(r)
	}
	s.fitProfiles(open())
	s.foldReads(open())
	for _, r := range open() {
		s.weigh(r)
	}
	followListeners(all)
	skipStrayListings(all)
	return all
}

// isByShell reports whether a denial is of a shell's attempt at an operation.
func (d *denial) isByShell(op esauth.Operation) bool {
	return d.operation == op && isAmong(ProgramOf(d.process), shells)
}

// skipStrayListings pastes no flag for a directory that a shell listed after it was refused a program.
// With dirname refused, "$(dirname $0)/boot/*" becomes "/boot/*".
func skipStrayListings(all []*remedy) {
	var refused time.Time
	for _, r := range all {
		if r.isByShell(esauth.Execute) && r.isFitted {
			refused = r.time
		}
	}
	for _, r := range all {
		if r.isByShell(esauth.DirectoryEnumerate) && !r.isFitted && !refused.IsZero() && r.time.After(refused) {
			r.paste = nil
		}
	}
}

// followListeners gives a connection to a port on which the session tried to listen the listener's flags.
// The connection's own flags would open that port of the host's.
func followListeners(all []*remedy) {
	listeners := map[string]*remedy{}
	for _, r := range all {
		if _, port, err := net.SplitHostPort(r.target); err == nil && r.operation == esauth.Listen && r.paste != nil {
			listeners[port] = r
		}
	}
	for _, r := range all {
		_, port, _ := net.SplitHostPort(r.target)
		isToLoopback := len(r.flags) > 0 && policy.HostOf(r.flags[0].Facet()) == policy.Loopback
		if l := listeners[port]; l != nil && r.operation == esauth.Connect && isToLoopback {
			r.flags, r.paste = l.paste, l.paste
		}
	}
}

// leadToAgent keeps the user's keys out of the advice for the programs that can do without them.
func (s *Site) leadToAgent(r *remedy) {
	parts, program := strings.Split(r.path, "/"), ProgramOf(r.process)
	startsIt := func(names string) bool {
		return r.operation == esauth.Execute && isAmong(filepath.Base(r.target), names)
	}
	const sshPrograms = "ssh ssh-keygen ssh-add scp sftp"
	isSSHFile := func() bool {
		return slices.Contains(parts, ".ssh") || resolve.Within(r.path, "/etc/ssh") || s.isSSHAgent(r.path)
	}
	isGPGFile := slices.Contains(parts, ".gnupg") || slices.Contains(parts, "gnupg")
	var name, advice string
	switch {
	case isAmong(program, "git "+sshPrograms) && isSSHFile(),
		program == "git" && startsIt(sshPrograms) && s.wasDropped("SSH_AUTH_SOCK"):
		name, advice = "ssh", sshAdvice
	case isAmong(program, "gpg gpg2 gpgconf") && isGPGFile, program == "git" && startsIt("gpg"):
		name, advice = "gpg", gpgAdvice
	default:
		return
	}
	switch flags := []Flag{{ProfileFlag, name}}; {
	case !s.hasProfile(name):
		r.flags, r.advice, r.isFitted = flags, advice, true
		// The agent acts as the user, so its profile is pasted only if the user's own command needs it.
		if s.command.mentionsAny("git rsync gpg " + sshPrograms) {
			r.paste = flags
		}
	case s.isCredential(r.path) && kindOf(r.operation) == profile.ReadProbe:
		r.flags, r.isFitted, r.tier = nil, true, probe
		r.reason = "only the agent's keys can be used; add this one to it"
	}
}

// If a profile is pasted for no more than maxSpelledOut denials, their lines still show their own flags.
const maxSpelledOut = 3

// fitProfiles suggests a profile or -P in place of the flags of the denials that it covers.
func (s *Site) fitProfiles(open []*remedy) {
	if len(open) == 0 || s.isRunning {
		return
	}
	var programs []string
	for _, r := range open {
		programs = append(programs, ProgramOf(r.process), r.process.Name)
		if r.operation == esauth.Execute {
			programs = append(programs, r.target)
		}
	}
	slices.Sort(programs)
	fits := s.Fits(slices.Compact(programs))
	s.usesTools = slices.ContainsFunc(s.withCommand(programs), func(p string) bool { return profileFor(p) != "" })
	if s.lacksProject(open) {
		whole, chosen := s.try(profile.Bundle), project.Choose(s.command[0], s.Dir, s.Project)
		s.fit(open, whole, Flag{Name: projectFlag}, true)
		for _, fit := range fits {
			isThis := func(c project.Choice) bool { return c.Profile == fit.Name }
			if fit.Name == "git" || slices.ContainsFunc(chosen, isThis) {
				s.fit(open, fit, Flag{Name: projectFlag}, true)
			}
		}
	}
	for _, fit := range fits {
		s.fit(open, fit, Flag{ProfileFlag, fit.Name}, false)
	}
}

// lacksProject reports whether a tool was run in a project, and was given none of it.
func (s *Site) lacksProject(open []*remedy) bool {
	hasPart := func(f grant.Facet) bool {
		isInside := s.isInProject(f.Path()) && f.Path() != s.findProgram(s.command[0])
		return f.Kind() == grant.FS && (isInside || resolve.Within(s.Project, f.Path()))
	}
	needsProject := func(r *remedy) bool { return s.isInProject(r.path) || r.operation == esauth.Execute }
	return s.usesTools && s.CanRedirect() && !s.isInSession() && len(s.command) > 0 && !s.listsPrograms() &&
		slices.ContainsFunc(open, needsProject) && !s.hasFacet(hasPart) && project.IsMarked(s.Dir, s.Project)
}

func (s *Site) fit(open []*remedy, fit *Fit, flag Flag, isEarned bool) {
	var covered []*remedy
	for _, r := range open {
		object := r.object()
		isLacking := func(f Flag) bool { return f.Name == childrenFlag || !fit.Covers(f.Facet(), object) }
		switch {
		case r.paste != nil:
		case fit.Replaces(object) && r.operation != esauth.Execute && r.flags == nil:
			covered, isEarned = append(covered, r), true
		case r.flags != nil && !slices.ContainsFunc(r.flags, isLacking):
			covered = append(covered, r)
			earns := func(f Flag) bool { return fit.IsEarnedBy(f.Facet(), object) }
			isEarned = isEarned || slices.ContainsFunc(r.flags, earns)
		case isProbe(fit.probes, r.operation, r.path, r.process):
			covered = append(covered, r)
		}
	}
	if !isEarned {
		return
	}
	for _, r := range covered {
		r.paste = []Flag{flag}
		hasNoPlainFlags := r.flags == nil || r.onlyLooksAtDir()
		if len(covered) > maxSpelledOut || hasNoPlainFlags || s.firstRisk(r.flags, r.object()) != nil {
			r.flags, r.isFitted = r.paste, true
		}
	}
}

// walkers look at a directory only in order to read what is in it.
const walkers = "ls find du tree cp mv rsync tar zip grep rg diff git make"

// onlyLooksAtDir reports whether the call asked no more than whether a directory is there.
func (d *denial) onlyLooksAtDir() bool {
	isOwn := len(d.flags) > 0 && d.flags[0].Facet().Path() == d.path && d.flags[0].Facet().Mode() == grant.ReadOnly
	isUsed := strings.Contains(d.call, "chdir") || strings.Contains(d.call, "watch")
	isWalker := isAmong(ProgramOf(d.process), walkers) || isAmong(d.process.Name, walkers)
	return d.isDir && IsLook(d.operation) && isOwn && !isUsed && !isWalker
}

// foldReads widens the flags for reading to the directories that the next run would ask for.
func (s *Site) foldReads(open []*remedy) {
	isRead := func(f Flag) bool { return f.Facet().Kind() == grant.FS && f.Facet().Mode() == grant.ReadOnly }
	tree := Tree{}
	for _, r := range open {
		for _, flag := range r.flags {
			switch path := flag.Facet().Path(); {
			case !isRead(flag) || s.isCredential(path):
			case s.usesTools && s.isInProject(path):
				tree[s.Project] = policy.ReadAccess // the tools of one package read the whole repository's settings
			case !r.onlyLooksAtDir() || s.installationOf(path) != "":
				tree[path] = policy.ReadAccess
			}
		}
	}
	s.Fold(tree)
	for _, r := range open {
		for i, flag := range r.flags {
			path := flag.Facet().Path()
			if top := tree.Top(path, policy.ReadAccess); top != "" && isRead(flag) && !s.isCredential(path) {
				r.flags[i].Value, r.isDir = policy.ReadAccess.Spec(top), false
			}
		}
	}
}

// weigh chooses between a denial's own flags, a safer way, and nothing.
func (s *Site) weigh(r *remedy) {
	for i, flag := range r.flags {
		if facet := flag.Facet(); facet.Kind() == grant.Net {
			r.flags[i].Value = s.Steady(facet).String()
		}
	}
	if r.tier == passable && r.path != "" && s.isCredential(r.path) {
		r.tier = sensitive
	}
	// No flag is given for /tmp if the home directory lies in it.
	isWrite := kindOf(r.operation) == profile.WriteProbe
	if r.flags == nil && isWrite && IsTemporaryDir(r.parent) && s.IsTooWide(r.parent) {
		risk := s.orPrivate("", r.parent, r.object())
		r.flags, r.paste, r.advice = risk.Instead, risk.Instead, risk.Advice
		return
	}
	if r.onlyLooksAtDir() && !IsTemporaryDir(r.path) {
		r.flags, r.reason = nil, "it only looked; grant what it needs in there"
		if s.isInStore(r.path) {
			r.advice = s.credentialRisk(r.path, "").Advice
		}
		return
	}
	for _, flag := range r.flags {
		risk := s.RiskOf(flag, r.object())
		if risk == nil {
			r.paste = append(append(r.paste, flag), s.companions(flag)...)
			continue
		}
		r.risk, r.advice, r.paste = risk, risk.Advice, append(r.paste, risk.Instead...)
		if risk.Instead == nil {
			r.paste = nil
			return
		}
	}
}

// companions returns the flags that go with a grant in the project: the repository, if git is about to write it, and
// guards for .env files and hooks.
func (s *Site) companions(flag Flag) (flags []Flag) {
	dir, repository := flag.Facet().Path(), s.Project+"/.git"
	if !s.isInProject(dir) {
		return nil
	}
	writesRepository := flag.Facet().Mode() == grant.ReadWrite && resolve.Within(repository, dir)
	const gitChanges = "add commit stash tag fetch pull push merge rebase cherry-pick revert reset checkout switch"
	changesRepository := dir == s.Project && s.command.mentions("git") && s.command.mentionsAny(gitChanges)
	st, err := resolve.Lstat(repository)
	if err == nil && st.Is(unix.S_IFDIR) && changesRepository && !writesRepository {
		flags, writesRepository = []Flag{{flag.Name, policy.WriteAccess.Spec(repository)}}, true
	}
	if s.CanRedirect() && !s.hasProfile("guard") && (writesRepository || s.survey(dir).dotenv != "") {
		flags = append(flags, Flag{ProfileFlag, "guard"})
	}
	return flags
}

// programsAhead returns the flags for the programs that the user's script had not got to when one was refused.
func (s *Site) programsAhead(all []*remedy) (flags []Flag, names []string) {
	stopsShell := func(r *remedy) bool { return r.isByShell(esauth.Execute) && len(r.paste) > 0 }
	allowsAll := func(r *remedy) bool {
		isPasted := r.operation == esauth.Execute && len(r.paste) > 0
		return isPasted && r.paste[0].Name != GrantFlag && !isAmong(r.paste[0].Value, "git ssh gpg")
	}
	if !slices.ContainsFunc(all, stopsShell) || slices.ContainsFunc(all, allowsAll) {
		return nil, nil
	}
	for _, name := range s.command.scriptWords() {
		flag, file := Flag{GrantFlag, "exec:allowlist:" + name}, s.findProgram(name)
		isOfIt := func(r *remedy) bool { return r.operation == esauth.Execute && r.target == name }
		isLacking := file != "" && flag.Facet().Kind() == grant.Exec && !s.Grant.Covers(grant.New(flag.Facet()))
		if isLacking && !slices.ContainsFunc(all, isOfIt) && !s.isCredential(file) {
			flags, names = append(flags, flag), append(names, name)
		}
	}
	return flags, names
}
