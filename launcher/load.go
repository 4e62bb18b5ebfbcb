package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/lib/environ"
	"github.com/contain/contain/internal/lib/option"
)

// Selection is what the contain command takes as -P, -p, --children-profile, --bare and -e.
type Selection struct {
	// Project adds the project bundle, for the project that Dir lies in. It may change Args, for an agent.
	Project bool
	// Profiles and ChildrenProfiles are each a name or a file, or several with commas.
	Profiles, ChildrenProfiles []string
	// Bare leaves out the system profile.
	Bare bool
	// Env is NAME=VALUE for each variable that outranks the profiles. A profile's secret stays a secret.
	Env []string
	// Reveal names the agent's keys that the session gets in full, and not as placeholders.
	Reveal []string
	// DryRun makes no directory, and warns of the directories that are missing. Check counts them as granted.
	DryRun bool
}

// loaded is what Load has learnt.
type loaded struct {
	sieve    *advice.Sieve
	isBundle bool
	// notes say why things were chosen.
	notes      []esauth.Setting
	references []profile.Reference
	// unmade are the granted directories that a dry run did not make. In a session there are none, since
	// making them may be refused there.
	unmade []string
}

type loader struct {
	Selection
	cmd    *Cmd
	probes []profile.Probe
	run    profile.Run
}

// Load sets the command up as the contain command would: with the system profile, TempDir, ReadPrograms and the
// selected profiles. Load makes the directories that the profiles ask for. Call it once, after setting Args, Dir,
// Grant, Mode, Settings and Children.
func (c *Cmd) Load(selection Selection) error {
	here, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("cannot tell the working directory: %w", err)
	} else if c.sieve != nil {
		return errors.New("launcher: Load can be called only once; give it all the profiles together")
	} else if selection.Project && c.Mode == ModeKernelOnly {
		return c.reword(option.Errorf("%s has guards and private directories, which need the authorizer, "+
			"so it cannot go with %s", optionProject, option.KernelOnly))
	}
	s := &loader{Selection: selection, cmd: c}
	c.Env, c.isBundle = c.Environ(), s.Project
	c.TempDir, c.ReadPrograms = true, true
	if !s.Bare && !slices.ContainsFunc(c.Profiles, isSystem) {
		c.Profiles = append(c.Profiles, SystemProfile())
	}
	if c.Children != nil || s.ChildrenProfiles != nil {
		s.narrowChildren()
	}
	if s.Project || s.Profiles != nil || s.ChildrenProfiles != nil {
		if err := s.addProfiles(here); err != nil {
			return c.reword(err)
		}
	}
	s.addVariables()
	c.sieve = advice.NewSieve(c.Args, s.probes)
	return nil
}

// LoadProfiles is Load with only some profiles, by name or by file.
func (c *Cmd) LoadProfiles(names ...string) error { return c.Load(Selection{Profiles: names}) }

// LoadProject is Load with the project bundle, and any more profiles.
func (c *Cmd) LoadProject(names ...string) error {
	return c.Load(Selection{Project: true, Profiles: names})
}

// LoadedProfiles returns the names and files of the profiles that Load was given or chose, without their includes.
func (c *Cmd) LoadedProfiles() (names []string) {
	for _, reference := range c.references {
		names = append(names, reference.Name)
	}
	return names
}

func isSystem(p Profile) bool { return p.role() == policy.RoleSystem }

// narrowChildren gives the command's programs its system profile.
func (s *loader) narrowChildren() {
	cmd := s.cmd
	cmd.Children = cmp.Or(cmd.Children, new(Children))
	if i := slices.IndexFunc(cmd.Profiles, isSystem); i >= 0 && !slices.ContainsFunc(cmd.Children.Profiles, isSystem) {
		cmd.Children.Profiles = append(cmd.Children.Profiles, cmd.Profiles[i])
	}
}

// create makes the directories that profiles ask for. A dry run names them instead.
func (s *loader) create(set *profile.Set) error {
	for _, message := range set.Warnings {
		s.cmd.warn(message)
	}
	if !s.DryRun {
		return set.Create(s.cmd.warn)
	}
	if unmade := set.Unmade(); len(unmade) > 0 {
		if !s.run.InSession {
			s.cmd.unmade = append(s.cmd.unmade, unmade...)
		}
		s.cmd.warnf("left out here, until the first run makes and grants them: %s", strings.Join(unmade, ", "))
	}
	return nil
}

func (s *loader) note(kind, value, origin string) {
	s.cmd.notes = append(s.cmd.notes, esauth.Setting{Kind: kind, Value: value, Origin: origin})
}

// lastNotes keeps, of the notes for one variable, only the note for the value that counts.
func (l *loaded) lastNotes() (kept []esauth.Setting) {
	for i, note := range l.notes {
		replaces := func(later esauth.Setting) bool { return later.Kind == note.Kind && later.Value == note.Value }
		if !slices.ContainsFunc(l.notes[i+1:], replaces) {
			kept = append(kept, note)
		}
	}
	return kept
}

// addVariables ranks what the caller gave above every profile, for the command's programs too.
func (s *loader) addVariables() {
	cmd := s.cmd
	cmd.Env = append(cmd.Env, s.Env...)
	for _, variable := range s.Env {
		name := environ.Name(variable)
		s.note("env", name, policy.OriginGrant)
		if c := cmd.Children; c != nil {
			c.Env = environ.List(c.Env).Without(name)
			c.Withhold = slices.DeleteFunc(c.Withhold, func(withheld string) bool { return withheld == name })
		}
	}
	for _, name := range s.Reveal {
		isNamed := named(name)
		for i := range cmd.SettingProfiles {
			p := &cmd.SettingProfiles[i]
			if p.isAgents() && slices.ContainsFunc(p.Secrets, isNamed) && !slices.ContainsFunc(cmd.Secrets, isNamed) {
				p.Secrets = slices.DeleteFunc(p.Secrets, isNamed)
				cmd.warnf("the session gets the value of %s itself, since you pass it; "+
					"the profile %s would keep it out", name, p.Name)
			}
		}
	}
}
