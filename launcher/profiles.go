package launcher

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/term"

	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/wiring"
)

// addProfiles loads those that are named, and those that the project chooses.
func (s *loader) addProfiles(here string) error {
	cmd := s.cmd
	start, err := filepath.Abs(cmd.Dir)
	if err != nil {
		return err
	}
	setting := profile.Setting{
		Dir: here, Project: start, Grant: cmd.Grant, CanRedirect: s.canRedirect(), InSession: supervisor.InSession(),
		Env: s.Env, IsProject: s.Project, HasHosts: cmd.Domains != nil || cmd.Secrets != nil, OnTerminal: slices.ContainsFunc([]any{cmd.Stdin, cmd.Stdout, cmd.Stderr}, isTerminal),
	}
	var chosen profile.Selection
	if s.Project {
		if chosen, err = profile.Select(cmd.Args, setting); err != nil {
			return err
		}
		cmd.Args, cmd.notes = chosen.Argv, append(cmd.notes, chosen.Notes...)
		s.addTestRun()
	}
	shared := slices.Concat(chosen.Profiles, profile.References(s.Profiles, here))
	cmd.references = slices.Concat(chosen.Agent, shared)
	own, err := profile.Load(cmd.references, setting)
	if err != nil {
		return err
	}
	own.Warnings = slices.Concat(chosen.Warnings, own.Warnings)
	s.addOwn(own)
	if chosen.Agent != nil {
		if err := s.addTools(own, chosen.Agent[0].Name, shared, setting); err != nil {
			return err
		}
	}
	if s.ChildrenProfiles != nil {
		if err := s.addChildrensProfiles(own, setting); err != nil {
			return err
		}
	}
	return s.create(own)
}

// canRedirect reports whether profiles may ask for private directories. Under --fast they would undo it, unless something else has already.
func (s *loader) canRedirect() bool {
	if supervisor.InSession() {
		trial := Cmd{Settings: Settings{Private: []string{"/tmp"}}, TempDir: true, Profiles: []Profile{SystemProfile()}}
		_, err := trial.DryRun()
		return err == nil
	}
	return system == "linux" && s.cmd.Mode != ModeKernelOnly && (s.cmd.Mode != ModeFast || s.Project || s.cmd.Private != nil)
}

func (s *loader) addOwn(own *profile.Set) {
	cmd := s.cmd
	cmd.Hardlinks = cmp.Or(cmd.Hardlinks, own.Hardlinks)
	cmd.Profiles, s.probes = appendProfiles(cmd.Profiles, own), append(s.probes, own.Probes...)
	for _, g := range own.Guards {
		cmd.GuardProfiles = append(cmd.GuardProfiles, guardProfileOf(g))
	}
	for _, p := range own.Settings {
		settings := Settings{Private: p.Private, Loopback: p.Loopback, Live: p.Live, Journal: p.Journal, Domains: p.Domains, Proxy: p.Proxy, Limits: p.Limits, Preferences: p.Preferences}
		for _, secret := range p.Secrets {
			settings.Secrets = append(settings.Secrets, Secret{Name: secret.Name, Hosts: secret.Hosts})
		}
		for _, seed := range p.Seeds {
			settings.Seeds = append(settings.Seeds, Seed(seed))
		}
		cmd.SettingProfiles = append(cmd.SettingProfiles, SettingProfile{Name: p.Name, Settings: settings, label: label{p.Name}})
	}
	for _, v := range own.Env {
		cmd.Env = append(cmd.Env, v.String())
		s.note("env", v.Name, v.Profile)
	}
}

// addTools gives an agent's programs all that it has but for its own profile, of which they keep the installation. The user's --children adds to that.
func (s *loader) addTools(own *profile.Set, agent string, shared []profile.Reference, setting profile.Setting) error {
	cmd := s.cmd
	theirs, err := profile.Load(shared, setting)
	if err != nil {
		return err
	}
	isOwn := cmd.Children != nil
	s.narrowChildren()
	c := cmd.Children
	c.isBundles = !isOwn
	c.Grant, c.Withhold, c.Follow = c.Grant.Union(cmd.Grant), own.SecretsBeyond(theirs), true
	c.Profiles = append(appendProfiles(c.Profiles, theirs), Profile{Name: agent, Grant: own.Installation(agent), label: label{agent}})
	c.Domains = append(c.Domains, cmd.Domains...)
	shareSecret := func(name string, hosts []string) {
		if g, err := wiring.SecretHosts(hosts); err == nil { // the launch says what is wrong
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

func (s *loader) addChildrensProfiles(own *profile.Set, setting profile.Setting) error {
	cmd := s.cmd
	setting.Grant, setting.Parent = cmd.Children.Grant, cmd.Grant
	for _, p := range cmd.Profiles {
		setting.Parent = setting.Parent.Union(p.Grant)
	}
	theirs, err := profile.Load(profile.References(s.ChildrenProfiles, setting.Dir), setting)
	if err != nil {
		return err
	}
	for _, g := range theirs.Guards {
		if !slices.ContainsFunc(own.Guards, func(other profile.Guards) bool { return other.Name == g.Name }) {
			return option.Errorf("the profile %s has guards, which hold for the command as well as its children; "+
				"add %s %s", g.Name, option.Profile, g.Name)
		}
	}
	for _, p := range theirs.Settings {
		cmd.Children.Domains = append(cmd.Children.Domains, p.Domains...)
		if !slices.ContainsFunc(own.Settings, func(other profile.Settings) bool { return other.Name == p.Name }) && (p.Loopback || p.Private != nil || p.Secrets != nil) {
			theirs.Warnings = append(theirs.Warnings, option.Sprintf("children get only the command's private "+
				"directories, loopback and secrets; add %s %s", option.Profile, p.Name))
		}
	}
	cmd.Children.Profiles, s.probes = appendProfiles(cmd.Children.Profiles, theirs), append(s.probes, theirs.Probes...)
	for _, v := range theirs.Env {
		cmd.Children.Env = append(cmd.Children.Env, v.String())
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

// addTestRun serves go test -exec.
func (s *loader) addTestRun() {
	if g := profile.TestRun(s.cmd.Args); len(g.Facets()) > 0 {
		s.cmd.Profiles, s.cmd.Inherit = append(s.cmd.Profiles, Profile{Name: "go test", Grant: g}), append(s.cmd.Inherit, "GOCOVERDIR", "GORACE")
	}
}

func isTerminal(stream any) (is bool) {
	// Not by Fd, which would change the file's mode.
	if file, ok := stream.(*os.File); ok && file != nil {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { is = term.IsTerminal(int(fd)) })
		}
	}
	return is
}
