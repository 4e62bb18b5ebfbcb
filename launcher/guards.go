package launcher

import (
	"path/filepath"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/front/profile"
)

// Guards take paths out of what a grant allows. A pattern reads as in .gitignore: one without
// a slash matches that name at any depth, and one with a slash starts from Dir, / or ~.
type Guards struct {
	// Hide has the paths that can be neither opened nor changed, and Protect the paths that can only be read.
	// A pattern in Protect that starts with ! leaves paths out of what the other patterns in Protect match.
	Hide, Protect []string
	// Unguard has the exceptions to the guards. An exception lifts no guard of an enclosing session.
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
	isBuiltin bool
}

// LoadGuardProfile adds the built-in profile "guard".
// Call it once Dir and Grant are set, since they say where the project is.
func (c *Cmd) LoadGuardProfile() error {
	builtin, err := c.builtinGuards(c.Grant)
	if err == nil {
		c.GuardProfiles = append(c.GuardProfiles, builtin)
	}
	return err
}

func (c *Cmd) builtinGuards(g grant.Grant) (GuardProfile, error) {
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return GuardProfile{}, err
	}
	guards, err := profile.BuiltinGuards(profile.Run{Dir: dir, Project: dir, Grant: g})
	return guardProfileOf(guards), err
}

func guardProfileOf(g profile.Guards) GuardProfile {
	return GuardProfile{Name: g.Name, Guards: Guards(g.Rules), label: label{g.Name}, isBuiltin: g.IsBuiltin()}
}
