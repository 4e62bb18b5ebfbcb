package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"

	"golang.org/x/term"

	"github.com/contain/contain/internal/convenience/profile"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/launcher"
)

// addProfiles loads those that the flags name, and those that -P chooses.
func (s *scope) addProfiles(here string, given []string, loaded func(*profile.Set) error) (err error) {
	cmd := &s.cmd
	setting := profile.Setting{
		Dir: here, Project: cmp.Or(cmd.Dir, here), Grant: cmd.Grant, CanRedirect: s.canRedirect(), InSession: supervisor.InSession(),
		Env: given, IsProject: s.project, HasHosts: cmd.Domains != nil || cmd.Secrets != nil, OnTerminal: slices.ContainsFunc([]int{0, 1, 2}, term.IsTerminal),
	}
	var chosen profile.Selection
	if s.project {
		if chosen, err = profile.Select(cmd.Args, setting); err != nil {
			return err
		}
		cmd.Args, s.notes = chosen.Argv, append(s.notes, chosen.Notes...)
	}
	shared := slices.Concat(chosen.Profiles, profile.References(s.profiles, here))
	s.loadedProfiles = slices.Concat(chosen.Agent, shared)
	own, err := profile.Load(s.loadedProfiles, setting)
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
	if s.childrenProfiles != nil {
		if err := s.addChildrensProfiles(own, setting, loaded); err != nil {
			return err
		}
	}
	return loaded(own)
}

// canRedirect reports whether profiles may ask for private directories. Under --fast they would undo it, unless something else has already.
func (s *scope) canRedirect() bool {
	if supervisor.InSession() {
		trial := launcher.Cmd{Settings: launcher.Settings{Private: []string{"/tmp"}}, TempDir: true, Profiles: []launcher.Profile{systemProfile()}}
		_, err := trial.DryRun()
		return err == nil
	}
	return runtime.GOOS == "linux" && !s.kernelOnly && (!s.fast || s.project || s.cmd.Private != nil)
}

func (s *scope) addOwn(own *profile.Set) {
	cmd := &s.cmd
	cmd.Hardlinks = cmp.Or(cmd.Hardlinks, own.Hardlinks)
	cmd.Profiles, s.probes = appendProfiles(cmd.Profiles, own), append(s.probes, own.Probes...)
	for _, g := range own.Guards {
		cmd.GuardProfiles = append(cmd.GuardProfiles, launcher.GuardProfile{Name: g.Name, Guards: launcher.Guards(g.Rules)})
	}
	for _, p := range own.Settings {
		settings := launcher.Settings{Private: p.Private, Loopback: p.Loopback, Live: p.Live, Journal: p.Journal, Domains: p.Domains, Proxy: p.Proxy}
		for _, secret := range p.Secrets {
			settings.Secrets = append(settings.Secrets, launcher.Secret{Name: secret.Name, Hosts: secret.Hosts})
		}
		for _, seed := range p.Seeds {
			settings.Seeds = append(settings.Seeds, launcher.Seed(seed))
		}
		cmd.SettingProfiles = append(cmd.SettingProfiles, launcher.SettingProfile{Name: p.Name, Settings: settings})
	}
	for _, v := range own.Env {
		cmd.Env = append(cmd.Env, v.String())
		s.note("env", v.Name, v.Profile)
	}
}

// addTools gives an agent's programs all that it has but for its own profile, of which they keep the installation. The user's --children adds to that.
func (s *scope) addTools(own *profile.Set, agent string, shared []profile.Reference, setting profile.Setting) error {
	cmd := &s.cmd
	theirs, err := profile.Load(shared, setting)
	if err != nil {
		return err
	}
	if cmd.Children == nil {
		cmd.Children = &launcher.Children{Profiles: s.basics()}
	}
	c := cmd.Children
	c.Grant, c.Withhold, c.Follow = c.Grant.Union(cmd.Grant), own.SecretsBeyond(theirs), true
	c.Profiles = append(appendProfiles(c.Profiles, theirs), launcher.Profile{Name: agent, Grant: own.Installation(agent)})
	c.Domains = append(c.Domains, cmd.Domains...)
	shareSecret := func(name string, hosts []string) {
		if g, err := job.SecretHosts(hosts); err == nil { // the launch says what is wrong
			c.Profiles = append(c.Profiles, launcher.Profile{Name: "secret " + name, Grant: g})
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

func (s *scope) addChildrensProfiles(own *profile.Set, setting profile.Setting, loaded func(*profile.Set) error) error {
	cmd := &s.cmd
	setting.Grant, setting.Parent = cmd.Children.Grant, cmd.Grant
	for _, p := range cmd.Profiles {
		setting.Parent = setting.Parent.Union(p.Grant)
	}
	theirs, err := profile.Load(profile.References(s.childrenProfiles, setting.Dir), setting)
	if err != nil {
		return err
	}
	for _, g := range theirs.Guards {
		if !slices.ContainsFunc(own.Guards, func(other profile.Guards) bool { return other.Name == g.Name }) {
			return fmt.Errorf("the profile %s has guards, which hold for the command as well as its children; add -p %[1]s", g.Name)
		}
	}
	for _, p := range theirs.Settings {
		cmd.Children.Domains = append(cmd.Children.Domains, p.Domains...)
		if !slices.ContainsFunc(own.Settings, func(other profile.Settings) bool { return other.Name == p.Name }) && (p.Loopback || p.Private != nil || p.Secrets != nil) {
			theirs.Warnings = append(theirs.Warnings, fmt.Sprintf("children get only the command's private directories, loopback and secrets; add -p %s", p.Name))
		}
	}
	cmd.Children.Profiles, s.probes = appendProfiles(cmd.Children.Profiles, theirs), append(s.probes, theirs.Probes...)
	for _, v := range theirs.Env {
		cmd.Children.Env = append(cmd.Children.Env, v.String())
		s.note("env", v.Name+" (for its programs)", v.Profile)
	}
	return loaded(theirs)
}

func appendProfiles(profiles []launcher.Profile, set *profile.Set) []launcher.Profile {
	for _, p := range set.Profiles {
		profiles = append(profiles, launcher.Profile(p))
	}
	return profiles
}
