package pattern

import (
	"slices"

	"github.com/contain/contain/internal/core/resolve"
)

// Outline is a snapshot of a set of rules, for a kernel that is given its rules once and matches only paths.
type Outline struct {
	// Dir is the working directory, and nothing is covered in Temp. A bare name matches in Granted and in Tools.
	Dir                  string
	Temp, Granted, Tools []string
	// Hidden and Protected have the targets of their symlinks too.
	Hidden, Protected, Exceptions []Glob
	// Negated are what the protecting patterns of the same list leave out.
	Negated []Glob
	// Ancestors are the ancestor directories of the guarded paths, which must not be moved. Their contents are not meant.
	Ancestors []Glob
	// Public are the .env files in the working directory whose contents git has stored.
	Public []string
	// ExampleEndings are the extensions that keep a .env file from being hidden.
	ExampleEndings []string
	// DependencyDirs are the names of directories in which nothing is protected by its name alone.
	DependencyDirs []string
	ProtectsGit    bool
}

// Trees returns where a glob with no base applies, less the trees that lie in others.
func (o Outline) Trees(g Glob) []string {
	all := slices.Clone(o.Granted)
	if o.Dir != "/" {
		all = append(all, o.Dir)
	}
	if g.Rule.Kind != HideDotenv {
		all = append(all, o.Tools...)
	}
	slices.Sort(all)
	all = slices.Compact(all)
	isNested := func(tree string) bool {
		isAbove := func(other string) bool { return resolve.Within(resolve.Dir(tree), other) }
		return tree != "/" && slices.ContainsFunc(all, isAbove)
	}
	return slices.DeleteFunc(slices.Clone(all), isNested)
}
