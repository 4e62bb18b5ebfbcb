package profile

import (
	"slices"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/room/guard"
)

// Each facet, guard and setting is labelled with its origin, and some labels change how it is treated: what a built-in
// toolchain grants is not journalled, for example. So no other profile may carry one of those labels.

// IsTaken reports whether a name is the label of a built-in profile, or of something that contain adds by itself.
func IsTaken(name string) bool {
	return isBuiltin(name) || name == guard.OriginReserved || slices.Contains(policy.Origins, name)
}

// IsTool reports whether the built-in profile of this name grants a tool's files, and not the user's.
func IsTool(name string) bool { return isBuiltin(name) && name != Bundle }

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
