package launcher

import (
	"path/filepath"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/room/guard"
)

// Guards take paths out of what a grant allows. A pattern reads as in .gitignore: one without
// a slash matches that name at any depth, and one with a slash starts from Dir, / or ~.
type Guards struct {
	// Hide is what can be neither opened nor changed, and Protect is what can only be read.
	// A pattern in Protect that starts with ! leaves paths out of what the others there protect.
	Hide, Protect []string
	// Unguard is the exceptions. It lifts no guard of an enclosing session.
	Unguard []string
	// HideDotenv hides .env and .env.*, except for examples and for what git holds already.
	HideDotenv bool
	// ProtectGit protects whatever makes git run a program, or send or write something else.
	ProtectGit bool
}

// GuardProfile is a named set of guards.
type GuardProfile struct {
	Name string
	Guards

	label
}

// LoadGuardProfile adds the built-in profile "guard". Call it once Dir and Grant are set: they say where the project is.
func (c *Cmd) LoadGuardProfile() error {
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return err
	}
	guards, err := profile.BuiltinGuards(profile.Setting{Dir: dir, Project: dir, Grant: c.Grant})
	if err == nil {
		c.GuardProfiles = append(c.GuardProfiles, guardProfileOf(guards))
	}
	return err
}

func guardProfileOf(g profile.Guards) GuardProfile {
	return GuardProfile{Name: g.Name, Guards: Guards(g.Rules), label: label{g.Name}}
}

func (c *Cmd) addGuards(req *job.Request) {
	req.Guards = c.rules(policy.OriginGrant)
	for _, p := range c.GuardProfiles {
		req.Guards = append(req.Guards, p.rules(p.origin(p.Name))...)
	}
	if caches := project.Caches(); req.Guards != nil && caches != "" {
		req.Unguarded = job.Text(caches)
	}
	for _, p := range c.Profiles {
		if profile.IsTool(p.origin(p.Name)) {
			req.ToolProfiles = append(req.ToolProfiles, p.Name)
		}
	}
}

func (g Guards) rules(origin string) (rules []job.Guard) {
	add := func(kind guard.Kind, patterns ...string) {
		for _, pattern := range patterns {
			rules = append(rules, job.Guard{Kind: kind, Pattern: job.Text(pattern), Origin: job.Text(origin)})
		}
	}
	if g.HideDotenv {
		add(guard.HideDotenv, "")
	}
	if g.ProtectGit {
		add(guard.ProtectGit, "")
	}
	add(guard.Hide, g.Hide...)
	add(guard.Protect, g.Protect...)
	add(guard.Unguard, g.Unguard...)
	return rules
}
