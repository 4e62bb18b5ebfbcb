package guard

import (
	"slices"

	"github.com/contain/contain/internal/core/resolve"
)

// Outline is a snapshot of a set of guards, for a kernel that is given its rules once and matches only paths.
type Outline struct {
	Place Place
	// Hidden and Protected have the targets of their symlinks too.
	Hidden, Protected, Exceptions []Glob
	// Negated are what the protecting patterns of the same list leave out.
	Negated []Glob
	// Ways are the ancestor directories of the guarded paths, which must not be moved. Their contents are not meant.
	Ways []Glob
	// Public are the .env files in the working directory whose contents git has stored.
	Public []string
	// ExampleEndings are the extensions that keep a .env file from being hidden.
	ExampleEndings []string
	// DependencyDirs are the names of directories in which nothing is protected by its name alone.
	DependencyDirs []string
	ProtectsGit    bool
}

// Outline surveys the project, and returns what it found.
func (s *Set) Outline() Outline {
	s.surveyAround(s.place.Dir)
	o := Outline{
		Place: s.place, Ways: s.ancestors.globs(), Hidden: s.hiding.globs(), Protected: s.protecting.globs(),
		Exceptions: s.exceptions.globs(), Negated: s.negated.globs(),
		ExampleEndings: exampleEndings, DependencyDirs: dependencyDirs, ProtectsGit: s.git != nil,
	}
	// Moved away and back, the project would pass every guard that goes by name.
	o.Ways = slices.Concat(o.Ways, Glob{Base: s.place.Dir}.ancestors())
	entries, _ := list(s.place.Dir) // what cannot be listed stays hidden
	for _, f := range entries {
		if len(s.hiddenNames(f)) > 0 && s.hiddenBy(f) == nil {
			o.Public = append(o.Public, f.path)
		}
	}
	return o
}

// Trees returns where a glob with no base applies, less the trees that lie in others.
func (o Outline) Trees(g Glob) []string {
	all := slices.Clone(o.Place.Granted)
	if o.Place.Dir != "/" {
		all = append(all, o.Place.Dir)
	}
	if g.Rule.Kind != HideDotenv {
		all = append(all, o.Place.Tools...)
	}
	slices.Sort(all)
	all = slices.Compact(all)
	isNested := func(tree string) bool { return tree != "/" && within(resolve.Dir(tree), all) }
	return slices.DeleteFunc(slices.Clone(all), isNested)
}
