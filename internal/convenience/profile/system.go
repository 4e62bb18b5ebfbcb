// Package profile finds and loads named sets of facets.
package profile

import (
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
)

// System returns what ordinary programs need in order to start and run. Paths
// that a host lacks are meant to be skipped.
func System() grant.Grant {
	var specs []string
	for _, paths := range [][]string{policy.ProgramTrees, systemFiles} {
		for _, path := range paths {
			specs = append(specs, policy.ReadAccess.Spec(path))
		}
	}
	for _, path := range systemDevices {
		specs = append(specs, policy.WriteAccess.Spec(path))
	}
	return grant.MustParse(specs...)
}
