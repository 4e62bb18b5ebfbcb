package guard

import (
	"slices"

	"github.com/contain/contain/internal/lib/pattern"
)

// Outline surveys the project, and returns what it found.
func (s *Set) Outline() pattern.Outline {
	s.surveyAround(s.place.Dir)
	o := pattern.Outline{
		Dir: s.place.Dir, Temp: s.place.Temp, Granted: s.place.Granted, Tools: s.place.Tools,
		Ancestors: s.ancestors.Globs(), Hidden: s.hiding.Globs(), Protected: s.protecting.Globs(),
		Exceptions: s.exceptions.Globs(), Negated: s.negated.Globs(),
		ExampleEndings: exampleEndings, DependencyDirs: dependencyDirs, ProtectsGit: s.git != nil,
	}
	// Moved away and back, the project would pass every guard that goes by name.
	o.Ancestors = slices.Concat(o.Ancestors, pattern.Glob{Base: s.place.Dir}.Ancestors())
	entries, _ := list(s.place.Dir) // what cannot be listed stays hidden
	for _, f := range entries {
		if len(s.hiddenNames(f)) > 0 && s.hiddenBy(f) == nil {
			o.Public = append(o.Public, f.path)
		}
	}
	return o
}
