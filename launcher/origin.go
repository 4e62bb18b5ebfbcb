package launcher

import (
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/project"
)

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
