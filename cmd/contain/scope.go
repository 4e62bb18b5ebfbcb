package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/convenience/profile"
	"github.com/contain/contain/internal/core/guard"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/launcher"
)

// scope is the flags that say what a command may do. A flag that needs no
// expanding is bound to its field of the Cmd.
type scope struct {
	cmd launcher.Cmd

	grants           []string
	profiles         []string
	bare             bool
	children         []string
	childrenProfiles []string
	env              []string
	fast, kernelOnly bool
}

func (s *scope) define(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&s.grants, "grant", "g", nil, "add the facet `SPEC` (repeatable)")
	flags.StringArrayVarP(&s.profiles, "profile", "p", nil, "add the profile `NAME|FILE` (repeatable)")
	flags.BoolVar(&s.bare, "bare", false, "leave out the system profile")
	flags.StringArrayVar(&s.children, "children", nil, "programs that COMMAND starts keep only the facet `SPEC` (repeatable)")
	flags.StringArrayVar(&s.childrenProfiles, "children-profile", nil, "like --children, for the profile `NAME|FILE` (repeatable)")
	flags.StringArrayVar(&s.cmd.Hide, "hide", nil, "what matches `PATTERN` can be neither opened nor changed (repeatable)")
	flags.StringArrayVar(&s.cmd.Protect, "protect", nil, "what matches `PATTERN` can be read but not changed (repeatable)")
	flags.StringArrayVar(&s.cmd.Unguard, "unguard", nil, "what matches `PATTERN` is neither hidden nor protected (repeatable)")
	flags.StringArrayVarP(&s.env, "env", "e", nil, "pass or set the variable `NAME[=VALUE]` (repeatable)")
	flags.StringVarP(&s.cmd.Dir, "chdir", "C", "", "start in `DIR`")
	flags.StringVar((*string)(&s.cmd.Hardlinks), "hardlinks", "", "for files that also have a name outside the grant: `deny|read|allow`")
}

// defineModes adds the flags that choose how much the authorizer sees.
func (s *scope) defineModes(flags *pflag.FlagSet) {
	flags.BoolVar(&s.fast, "fast", false, "quicker: stat is not enforced, and unless a host is named, denied reads are not explained")
	flags.BoolVar(&s.kernelOnly, "kernel-only", false, "run with no authorizer, on a host where it cannot run")
}

func (s *scope) mode() (launcher.Mode, error) {
	switch {
	case s.fast && s.kernelOnly:
		return "", errors.New("--fast and --kernel-only are two modes; choose one")
	case s.fast:
		return launcher.ModeFast, nil
	case s.kernelOnly:
		return launcher.ModeKernelOnly, nil
	}
	return launcher.ModeDefault, nil
}

// command completes the Cmd. It calls loaded with each set of profiles that the flags name.
func (s *scope) command(argv []string, loaded func(*profile.Set) error) (*launcher.Cmd, error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("cannot tell the working directory: %w", err)
	}
	cmd := &s.cmd
	cmd.Args, cmd.Env, cmd.TempDir, cmd.ReadPrograms, cmd.OnWarning = argv, launcher.DefaultEnv(), true, true, warn
	if cmd.Grant, err = expandAll(s.grants, here); err != nil {
		return nil, err
	}
	if !s.bare {
		cmd.Profiles = append(cmd.Profiles, systemProfile())
	}
	if s.children != nil || s.childrenProfiles != nil {
		cmd.Children = &launcher.Children{Profiles: slices.Clone(cmd.Profiles)}
		if cmd.Children.Grant, err = expandAll(s.children, here); err != nil {
			return nil, err
		}
	}
	if dir := cmd.Dir; dir != "" {
		if cmd.Dir, err = profile.Absolute(dir, here); err != nil {
			return nil, fmt.Errorf("cannot enter %q: %w", dir, err)
		}
		// Like every path on the command line, these start where they were typed.
		for _, patterns := range [][]string{cmd.Hide, cmd.Protect, cmd.Unguard} {
			for i := range patterns {
				patterns[i] = guard.From(here, patterns[i])
			}
		}
	}
	if s.profiles != nil || s.childrenProfiles != nil {
		if err := s.addProfiles(here, loaded); err != nil {
			return nil, err
		}
	}
	if _, err := policy.ParseHardlinks(string(cmp.Or(cmd.Hardlinks, policy.DenyLinks))); err != nil {
		return nil, fmt.Errorf("--%w", err)
	}
	if cmd.Env, err = appendEnv(cmd.Env, s.env); err != nil {
		return nil, err
	}
	cmd.Mode, err = s.mode()
	return cmd, err
}

func (s *scope) addProfiles(here string, loaded func(*profile.Set) error) error {
	cmd := &s.cmd
	setting := profile.Setting{Dir: here, Project: cmp.Or(cmd.Dir, here), Grant: cmd.Grant}
	own, err := profile.Load(s.profiles, setting)
	if err != nil {
		return err
	}
	cmd.Hardlinks = cmp.Or(cmd.Hardlinks, own.Hardlinks)
	cmd.Profiles = appendProfiles(cmd.Profiles, own)
	for _, g := range own.Guards {
		cmd.GuardProfiles = append(cmd.GuardProfiles, launcher.GuardProfile{Name: g.Name, Guards: launcher.Guards(g.Rules)})
	}
	if s.childrenProfiles != nil {
		setting.Grant, setting.Parent = cmd.Children.Grant, cmd.Grant
		for _, p := range cmd.Profiles {
			setting.Parent = setting.Parent.Union(p.Grant)
		}
		theirs, err := profile.Load(s.childrenProfiles, setting)
		if err == nil {
			err = checkGuardsAreShared(own, theirs)
		}
		if err == nil {
			err = loaded(theirs)
		}
		if err != nil {
			return err
		}
		// Only the command can hand its children a variable.
		cmd.Env = append(cmd.Env, theirs.Env...)
		cmd.Children.Profiles = appendProfiles(cmd.Children.Profiles, theirs)
	}
	cmd.Env = append(cmd.Env, own.Env...)
	return loaded(own)
}

func checkGuardsAreShared(own, theirs *profile.Set) error {
	for _, g := range theirs.Guards {
		if !slices.ContainsFunc(own.Guards, func(other profile.Guards) bool { return other.Name == g.Name }) {
			return fmt.Errorf("the profile %s has guards, which hold for the command as well as its children; add -p %[1]s", g.Name)
		}
	}
	return nil
}

func appendProfiles(profiles []launcher.Profile, set *profile.Set) []launcher.Profile {
	for _, p := range set.Profiles {
		profiles = append(profiles, launcher.Profile(p))
	}
	return profiles
}

func expandAll(specs []string, dir string) (grant.Grant, error) {
	var all []grant.Facet
	for _, spec := range specs {
		facets, err := profile.Expand(spec, dir)
		if err != nil {
			return grant.Grant{}, err
		}
		all = append(all, facets...)
	}
	return grant.New(all...), nil
}

// systemProfile includes contain itself, so that it can be nested.
func systemProfile() launcher.Profile {
	system := launcher.SystemProfile()
	if self, err := os.Executable(); err == nil {
		if g, err := grant.Parse(policy.ReadAccess.Spec(self)); err == nil {
			system.Grant = system.Grant.Union(g)
		}
	}
	return system
}

// appendEnv adds each NAME=VALUE, and each NAME that is set here.
func appendEnv(env, variables []string) ([]string, error) {
	for _, variable := range variables {
		name, _, hasValue := strings.Cut(variable, "=")
		if name == "" {
			return nil, errors.New("--env needs NAME or NAME=VALUE")
		}
		if hasValue {
			env = append(env, variable)
		} else if value, isSet := os.LookupEnv(name); isSet {
			env = append(env, name+"="+value)
		}
	}
	return env, nil
}
