package profile

import (
	"path/filepath"
	"slices"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/room/guard"
)

// Guards is the guards of one profile, without those that it includes.
type Guards struct {
	Name  string
	Rules guard.Lists
}

// BuiltinGuards returns the built-in profile "guard", whatever the user's own profiles are.
func BuiltinGuards(run Run) (Guards, error) {
	source, err := findBuiltin("guard")
	if err != nil {
		return Guards{}, err
	}
	b := &builder{Set: &Set{host: newHost(run)}, guards: source.document.ownGuards}
	err = b.addGuards(source)
	return Guards{Name: source.Name, Rules: b.guards}, err
}

func (b *builder) addGuards(source *Source) error {
	d := source.document
	err := runSteps(
		step{d.hold, b.patternAdder(pattern.Hold, &b.guards.Hold)},
		step{d.mask, b.patternAdder(pattern.Mask, &b.guards.Mask)},
		step{d.hide, b.patternAdder(pattern.Hide, &b.guards.Hide)},
		step{d.protect, b.patternAdder(pattern.Protect, &b.guards.Protect)},
		step{d.unguard, b.patternAdder(pattern.Unguard, &b.guards.Unguard)},
	)
	patterns := len(d.hold) + len(d.mask) + len(d.hide) + len(d.protect) + len(d.unguard)
	if patterns > 0 || b.guards.HideDotenv || b.guards.ProtectGit {
		b.Guards = append(b.Guards, Guards{Name: source.Name, Rules: b.guards})
	}
	return err
}

func (b *builder) patternAdder(kind pattern.Kind, to *[]string) func(item) error {
	literally := func(name string) (patterns []string, err error) {
		values, err := withoutEmptyVariables(b.host.lookup)(name)
		for _, value := range values {
			patterns = append(patterns, pattern.Escape(value))
		}
		return patterns, err
	}
	return func(entry item) error {
		patterns, err := substitute(entry.text, literally)
		for _, glob := range patterns {
			if err := (pattern.Rule{Kind: kind, Pattern: glob}).Check(); err != nil {
				return err
			}
			if b.host.Dir != b.host.Project {
				glob = pattern.From(b.host.Dir, glob)
			}
			*to = append(*to, glob)
		}
		return err
	}
}

// roots returns the directories in which an editor, a shell or an agent may later be started.
func (h *host) roots() []string {
	roots := []string{h.Project}
	// Every enclosing repository counts, since a planted .git could hide an outer one.
	for dir := h.Project; dir != "/"; dir = filepath.Dir(dir) {
		if exists(dir + "/.git") {
			roots = append(roots, dir)
		}
	}
	for _, name := range h.projects {
		if o := resolve.Describe(name); o != nil && o.IsDir() {
			roots = append(roots, o.Path)
		}
	}
	if project.Home() != "" && touches(h.home, h.writable) {
		roots = append(roots, h.home)
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}

// FollowsAdditions reports whether a tree that is added to a live session gets the built-in guards too.
// It does if the user chose the profile "guard", even if a file of theirs replaces that profile.
func (g Guards) FollowsAdditions() bool { return g.Name == "guard" }
