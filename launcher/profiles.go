package launcher

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/wiring"
)

// addProfiles loads the profiles that are named, and the profiles that the project chooses.
func (s *loader) addProfiles(here string) error {
	cmd := s.cmd
	start, err := filepath.Abs(cmd.Dir)
	if err != nil {
		return err
	}
	s.run = profile.Run{
		Dir: here, Project: start, Grant: cmd.Grant, Env: s.Env, IsProject: s.Project,
		InSession:  supervisor.InSession(),
		HasHosts:   cmd.Domains != nil || cmd.Secrets != nil,
		OnTerminal: slices.ContainsFunc([]any{cmd.Stdin, cmd.Stdout, cmd.Stderr}, isTerminal),
	}
	s.run.CanRedirect = s.canRedirect()
	var chosen profile.Selection
	if s.Project {
		s.run.Contain = containForHooks()
		if chosen, err = profile.Select(cmd.Args, s.run); err != nil {
			return err
		}
		cmd.Args, cmd.notes = chosen.Argv, append(cmd.notes, chosen.Notes...)
		s.addTestRun()
	}
	shared := slices.Concat(chosen.Profiles, profile.References(s.Profiles, here))
	cmd.references = slices.Concat(chosen.Agent, shared)
	own, err := profile.Load(cmd.references, s.run)
	if err != nil {
		return err
	}
	own.Warnings = slices.Concat(chosen.Warnings, own.Warnings)
	if chosen.Agent != nil {
		if err := own.AddHooks(chosen.Agent[0].Name, chosen.Hooks); err != nil {
			return err
		}
	}
	s.addOwn(own)
	if chosen.Agent != nil {
		if err := s.addTools(own, chosen.Agent[0].Name, shared); err != nil {
			return err
		}
		cmd.Children.Withhold = append(cmd.Children.Withhold, chosen.Hooks.Withheld...)
	}
	if s.ChildrenProfiles != nil {
		if err := s.addChildrensProfiles(own); err != nil {
			return err
		}
	}
	return s.create(own)
}

// containForHooks returns the file of this program, if an agent's hooks can run it. They cannot if this is some other
// program that uses the package, or on macOS, where a contained process cannot reach its supervisor.
func containForHooks() string {
	build, isKnown := debug.ReadBuildInfo()
	if system != "linux" || !isKnown || !strings.HasSuffix(build.Path, "/cmd/contain") {
		return ""
	}
	self, _ := os.Executable() // empty on failure
	return self
}

// canRedirect reports whether profiles may ask for private directories. A private directory costs ModeFast its speed,
// so in that mode profiles may ask only if the run has a private directory anyway.
func (s *loader) canRedirect() bool {
	if s.run.InSession {
		trial := Cmd{Settings: Settings{Private: []string{"/tmp"}}, TempDir: true, Profiles: []Profile{SystemProfile()}}
		_, err := trial.DryRun()
		return err == nil
	}
	hasPrivate := s.Project || s.cmd.Private != nil
	return system == "linux" && s.cmd.Mode != ModeKernelOnly && (s.cmd.Mode != ModeFast || hasPrivate)
}

func (s *loader) addOwn(own *profile.Set) {
	cmd := s.cmd
	cmd.Hardlinks = cmp.Or(cmd.Hardlinks, own.Hardlinks)
	cmd.Profiles = appendProfiles(cmd.Profiles, own)
	s.probes = append(s.probes, own.Probes...)
	for _, g := range own.Guards {
		cmd.GuardProfiles = append(cmd.GuardProfiles, guardProfileOf(g))
	}
	for _, p := range own.Settings {
		cmd.SettingProfiles = append(cmd.SettingProfiles, settingProfileOf(p))
	}
	for _, v := range own.Env {
		cmd.Env = append(cmd.Env, v.String())
		s.note("env", v.Name, v.Profile)
	}
}

// addTools gives an agent's programs all that the agent has, except for the agent's own profile. Of that profile they
// keep only the agent's installation. What the caller has put in Children is added.
func (s *loader) addTools(own *profile.Set, agent string, shared []profile.Reference) error {
	cmd := s.cmd
	theirs, err := profile.Load(shared, s.run)
	if err != nil {
		return err
	}
	cmd.Children = cmp.Or(cmd.Children, &Children{isFromBundle: true})
	s.narrowChildren()
	c := cmd.Children
	c.Grant, c.Withhold, c.Follow = c.Grant.Union(cmd.Grant), own.SecretsBeyond(theirs), true
	installation := Profile{Name: agent, Grant: own.Installation(agent), label: label{agent}}
	c.Profiles = append(appendProfiles(c.Profiles, theirs), installation)
	c.Domains = append(c.Domains, cmd.Domains...)
	shareSecret := func(name string, hosts []string) {
		if g, err := wiring.SecretHosts(hosts); err == nil { // The launch reports a bad host.
			c.Profiles = append(c.Profiles, Profile{Name: "secret " + name, Grant: g})
		}
	}
	for _, secret := range cmd.Secrets {
		if !slices.Contains(c.Withhold, secret.Name) {
			shareSecret(secret.Name, secret.Hosts)
		}
	}
	for _, p := range theirs.Settings {
		c.Domains = append(c.Domains, p.Domains...)
		for _, secret := range p.Secrets {
			if os.Getenv(secret.Name) != "" {
				shareSecret(secret.Name, secret.Hosts)
			}
		}
	}
	return nil
}

func (s *loader) addChildrensProfiles(own *profile.Set) error {
	children, run := s.cmd.Children, s.run
	run.Grant, run.Parent = children.Grant, s.cmd.Grant
	for _, p := range s.cmd.Profiles {
		run.Parent = run.Parent.Union(p.Grant)
	}
	theirs, err := profile.Load(profile.References(s.ChildrenProfiles, run.Dir), run)
	if err != nil {
		return err
	}
	for _, g := range theirs.Guards {
		if !slices.ContainsFunc(own.Guards, func(other profile.Guards) bool { return other.Name == g.Name }) {
			return option.Errorf("the profile %s has guards, which hold for the command as well as its children; "+
				"add %s %[1]s", g.Name, option.Profile)
		}
	}
	for _, p := range theirs.Settings {
		children.Domains = append(children.Domains, p.Domains...)
		isShared := slices.ContainsFunc(own.Settings, func(other profile.Settings) bool { return other.Name == p.Name })
		if !isShared && (p.Loopback || p.Private != nil || p.Secrets != nil) {
			const warning = "children get only the command's private directories, loopback and secrets; add %s %s"
			theirs.Warnings = append(theirs.Warnings, option.Sprintf(warning, option.Profile, p.Name))
		}
	}
	children.Profiles = appendProfiles(children.Profiles, theirs)
	s.probes = append(s.probes, theirs.Probes...)
	for _, v := range theirs.Env {
		children.Env = append(children.Env, v.String())
		s.note("env", v.Name+" (for its programs)", v.Profile)
	}
	return s.create(theirs)
}

func appendProfiles(profiles []Profile, set *profile.Set) []Profile {
	for _, p := range set.Profiles {
		profiles = append(profiles, Profile{Name: p.Name, Grant: p.Grant, label: label{p.Name}})
	}
	return profiles
}

// addTestRun grants what a test binary needs when go test -exec starts it.
func (s *loader) addTestRun() {
	if g := profile.TestRun(s.cmd.Args); len(g.Facets()) > 0 {
		s.cmd.Profiles = append(s.cmd.Profiles, Profile{Name: "go test", Grant: g})
		s.cmd.Inherit = append(s.cmd.Inherit, "GOCOVERDIR", "GORACE")
	}
}

func isTerminal(stream any) (is bool) {
	// File.Fd would put the file into blocking mode.
	if file, ok := stream.(*os.File); ok && file != nil {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { is = term.IsTerminal(int(fd)) })
		}
	}
	return is
}

// label is the name under which this package loaded a profile. It is empty in a profile that the caller made.
type label struct{ loadedAs string }

// origin returns what records say that a profile's facets, guards and settings come from.
// A profile of the caller's never passes for a built-in one, whatever it is called.
func (l label) origin(name string) string {
	if name != l.loadedAs && profile.IsTaken(name) {
		return "your " + name
	}
	return name
}

func (l label) source(name string) job.Source { return job.Source{Origin: job.Text(l.origin(name))} }

// role returns whose files a profile grants.
func (p Profile) role() policy.Role {
	if p.Name != p.loadedAs {
		return policy.RoleUser
	}
	return profile.RoleOf(p.loadedAs)
}

// isAgents reports whether the profile is the built-in one of a coding agent.
func (l label) isAgents() bool { return l.loadedAs != "" && project.Agent(l.loadedAs) == l.loadedAs }
