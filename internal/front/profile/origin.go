package profile

import (
	"slices"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/wiring"
)

// Each facet, guard and setting is labelled with its origin. So that a record never misleads, no other profile may
// carry the label of a built-in profile or of something that contain adds.

// IsTaken reports whether a name is the label of a built-in profile, or of something that contain adds by itself.
func IsTaken(name string) bool {
	return isBuiltin(name) || slices.Contains(wiring.Origins, name)
}

// RoleOf returns whose files a profile grants, given the name that it was loaded under.
func RoleOf(name string) policy.Role {
	switch {
	case name == policy.OriginSystem:
		return policy.RoleSystem
	case name == Bundle || !isBuiltin(name):
		return policy.RoleUser
	case name == "git":
		return policy.RoleRepository
	}
	return policy.RoleTool
}

func isBuiltin(name string) bool {
	_, err := builtin.Open("builtin/" + name + extension)
	return err == nil
}

// relabel names a profile of the user's by its file, if its own name is taken.
func (s *Source) relabel() {
	if s.File != "" && IsTaken(s.Name) {
		s.Name = s.File
	}
}
