package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/lib/environ"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/room/limits"
	"github.com/contain/contain/launcher"
)

// scope is the flags that say what a command may do. A flag that needs no expanding is bound to its field of the Cmd.
type scope struct {
	cmd launcher.Cmd

	selection              launcher.Selection
	grants, children       []string
	env, envFiles          []string
	secrets, secretSources []string
	fast, kernelOnly       bool
}

func (s *scope) define(flags *pflag.FlagSet) {
	flags.BoolVarP(&s.selection.Project, "project", "P", false,
		"grant the project with its toolchains, under guards, "+
			"with a private /tmp and loopback, live and with a journal")
	flags.StringArrayVarP(&s.grants, "grant", "g", nil, "add the facet `SPEC` (repeatable)")
	flags.StringArrayVarP(&s.selection.Profiles, "profile", "p", nil,
		"add the profile `NAME|FILE`, or several with commas (repeatable)")
	flags.BoolVar(&s.selection.Bare, "bare", false, "leave out the system profile")
	flags.StringArrayVar(&s.children, "children", nil,
		"programs that COMMAND starts keep only the facet `SPEC` (repeatable)")
	flags.StringArrayVar(&s.selection.ChildrenProfiles, "children-profile", nil,
		"like --children, for the profile `NAME|FILE` (repeatable)")
	flags.StringArrayVar(&s.cmd.Hold, "hold", nil,
		"changes to what matches `PATTERN` wait for contain accept (repeatable)")
	flags.StringArrayVar(&s.cmd.Mask, "mask", nil,
		"what matches `PATTERN` has placeholders for its secrets, and is held (repeatable)")
	flags.StringArrayVar(&s.cmd.Hide, "hide", nil,
		"what matches `PATTERN` can be neither opened nor changed (repeatable)")
	flags.StringArrayVar(&s.cmd.Protect, "protect", nil,
		"what matches `PATTERN` can be read but not changed (repeatable)")
	flags.StringArrayVar(&s.cmd.Unguard, "unguard", nil,
		"what matches `PATTERN` is not held, masked, hidden or protected (repeatable)")
	flags.StringArrayVar(&s.cmd.Private, "private", nil, "put an empty directory in the place of `DIR` (repeatable)")
	flags.BoolVar(&s.cmd.Loopback, "loopback", false, "let the session listen on loopback, and talk to itself")
	flags.StringArrayVar(&s.cmd.Domains, "domain", nil,
		"admit the host `NAME[:PORT]` and every name beneath it (repeatable)")
	flags.Var((*concealed)(&s.cmd.Proxy), "proxy", "reach the granted hosts through a proxy: `URL|env|none`")
	flags.StringArrayVar(&s.secrets, "secret", nil,
		"pass a placeholder, swapped in HTTPS requests to those hosts: `VAR=HOST[:PORT][,...]` (repeatable)")
	flags.StringArrayVar(&s.secretSources, "secret-from", nil,
		"take a secret from `VAR=file:PATH|VAR=command:LINE` (repeatable)")
	flags.BoolVar(&s.cmd.Live, "live", false, "let contain sessions list the session, and contain allow widen it")
	flags.BoolVar(&s.cmd.Journal, "journal", false,
		"save what the session changes, for contain changes and contain undo")
	flags.Func("journal-limit", "refuse a change that would take the journal past `SIZE`; by default 8G",
		size(&s.cmd.JournalLimit))
	flags.Func("memory", "end the process that takes the session past `SIZE` of memory", size(&s.cmd.Memory))
	flags.Func("processes", "let the session have `N` processes and threads", positive(&s.cmd.Processes, strconv.Atoi))
	flags.Func("cpus", "let the session use `N` processors, or a fraction of one", positive(&s.cmd.CPUs, parseFloat))
	flags.StringArrayVarP(&s.env, "env", "e", nil,
		"pass or set the variable `NAME[=VALUE]`; NAME may have a * (repeatable)")
	flags.StringArrayVar(&s.envFiles, "env-file", nil, "set the variables in `FILE` (repeatable)")
	flags.StringVarP(&s.cmd.Dir, "chdir", "C", "", "start in `DIR`")
	flags.StringVar((*string)(&s.cmd.Hardlinks), "hardlinks", "",
		"for files that also have a name outside the grant: `deny|read|allow`")
}

// defineModes adds the flags that choose how much the authorizer sees.
func (s *scope) defineModes(flags *pflag.FlagSet) {
	flags.BoolVar(&s.fast, "fast", false,
		"leave stat and reads to the kernel, in a mount view of the grant where the host allows one")
	flags.BoolVar(&s.cmd.NoView, "no-view", false,
		"with --fast, use no mount view: stat is then not enforced, and most denied reads are not explained")
	flags.BoolVar(&s.kernelOnly, "kernel-only", false, "run with no authorizer, on a host where it cannot run")
}

// command completes the Cmd.
func (s *scope) command(argv []string) (*launcher.Cmd, error) {
	here, err := workingDir()
	if err != nil {
		return nil, err
	}
	cmd := &s.cmd
	cmd.Args, cmd.Env, cmd.NamesFlags = argv, launcher.DefaultEnv(), true
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	switch {
	case s.fast && s.kernelOnly:
		return nil, errors.New("--fast and --kernel-only are two modes; choose one")
	case s.fast:
		cmd.Mode = launcher.ModeFast
	case s.kernelOnly:
		cmd.Mode = launcher.ModeKernelOnly
	}
	if cmd.Grant, err = expandAll(s.grants, here); err != nil {
		return nil, err
	}
	if !s.selection.Bare {
		cmd.Profiles = []launcher.Profile{systemProfile()}
	}
	if s.children != nil {
		cmd.Children = new(launcher.Children)
		if cmd.Children.Grant, err = expandAll(s.children, here); err != nil {
			return nil, err
		}
	}
	if err := s.anchorPaths(here); err != nil {
		return nil, err
	}
	if _, err := policy.ParseHardlinks(string(cmp.Or(cmd.Hardlinks, policy.DenyLinks))); err != nil {
		return nil, fmt.Errorf("--%w", err)
	}
	if s.selection.Env, err = variables(s.envFiles, s.env, here); err != nil {
		return nil, err
	}
	for _, text := range s.secrets {
		secret, err := launcher.ParseSecret(text)
		if err != nil {
			return nil, err
		}
		cmd.Secrets = append(cmd.Secrets, secret)
	}
	for _, flag := range s.env {
		s.selection.Reveal = append(s.selection.Reveal, environ.Name(flag))
	}
	if err := cmd.Load(s.selection); err != nil {
		return nil, err
	}
	return cmd, s.addSecretSources(here)
}

// anchorPaths makes each relative path on the command line start in the working directory, and not in that of -C.
func (s *scope) anchorPaths(here string) (err error) {
	cmd := &s.cmd
	for i, dir := range cmd.Private {
		if cmd.Private[i], err = profile.Absolute(dir, here); err != nil || dir == "" {
			return fmt.Errorf("cannot make %q private: %w", dir, cmp.Or(err, errors.New("the path is empty")))
		}
	}
	dir := cmd.Dir
	if dir == "" {
		return nil
	}
	if cmd.Dir, err = profile.Absolute(dir, here); err != nil {
		return fmt.Errorf("cannot enter %q: %w", dir, err)
	}
	for _, patterns := range [][]string{cmd.Hold, cmd.Mask, cmd.Hide, cmd.Protect, cmd.Unguard} {
		for i := range patterns {
			patterns[i] = pattern.From(here, patterns[i])
		}
	}
	return nil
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
		g, _ := grant.Parse(policy.ReadAccess.Spec(self)) // A path that is too long for a spec is left to be denied.
		system.Grant = system.Grant.Union(g)
	}
	return system
}

func workingDir() (string, error) {
	here, err := os.Getwd()
	if err != nil {
		return "", fmt.Errorf("cannot tell the working directory: %w", err)
	}
	return here, nil
}

// addSecretSources applies --secret-from, to a profile's secrets too.
func (s *scope) addSecretSources(here string) (err error) {
	lists := [][]launcher.Secret{s.cmd.Secrets}
	for _, p := range s.cmd.SettingProfiles {
		lists = append(lists, p.Secrets)
	}
	for _, text := range s.secretSources {
		name, source, _ := strings.Cut(text, "=")
		var file, command string
		switch kind, rest, _ := strings.Cut(source, ":"); {
		case kind == "file" && rest != "":
			if file, err = profile.Absolute(rest, here); err != nil {
				return fmt.Errorf("cannot use the secret %s: %w", name, err)
			}
		case kind == "command" && rest != "":
			command = rest
		default:
			return errors.New("--secret-from takes VAR=file:PATH or VAR=command:LINE")
		}
		isKnown := false
		for _, secrets := range lists {
			for i := range secrets {
				if secrets[i].Name == name {
					secrets[i].File, secrets[i].Command, isKnown = file, command, true
				}
			}
		}
		if !isKnown {
			return fmt.Errorf("--secret-from does not say where %s may be sent; add --secret %[1]s=HOST", name)
		}
	}
	return nil
}

// size returns a flag's setter for a value such as 200M.
func size(bytes *int64) func(string) error {
	return func(text string) (err error) {
		*bytes, err = limits.ParseSize(text)
		return err
	}
}

func parseFloat(text string) (float64, error) { return strconv.ParseFloat(text, 64) }

// positive returns a flag's setter for a limit. It refuses zero, which would mean no limit.
func positive[T int | float64](limit *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*limit, err = parse(text)
		if err != nil || *limit <= 0 || math.IsNaN(float64(*limit)) {
			return errors.New("it must be a number above 0, and a whole one for processes")
		}
		return nil
	}
}
