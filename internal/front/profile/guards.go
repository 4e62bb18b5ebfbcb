package profile

import (
	"path/filepath"
	"slices"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/room/guard"
)

// Guards is the guards of one profile, without those that it includes.
type Guards struct {
	Name  string
	Rules GuardRules
}

// GuardRules has a field for each key.
type GuardRules struct {
	Hide, Protect []string
	Unguard       []string
	HideDotenv    bool
	ProtectGit    bool
}

// BuiltinGuards returns the built-in profile "guard", whatever the user's own profiles are.
func BuiltinGuards(setting Setting) (Guards, error) {
	source, err := findBuiltin("guard")
	if err != nil {
		return Guards{}, err
	}
	set := &Set{host: newHost(setting)}
	if err := set.addGuards(source); err != nil {
		return Guards{}, err
	}
	return set.Guards[0], nil
}

func (s *Set) addGuards(source *Source) error {
	d := source.document
	if len(d.hide)+len(d.protect)+len(d.unguard) == 0 && !d.hideDotenv && !d.protectGit {
		return nil
	}
	rules := GuardRules{HideDotenv: d.hideDotenv, ProtectGit: d.protectGit}
	var err error
	if rules.Hide, err = s.patternsOf(guard.Hide, d.hide); err != nil {
		return err
	}
	if rules.Protect, err = s.patternsOf(guard.Protect, d.protect); err != nil {
		return err
	}
	if rules.Unguard, err = s.patternsOf(guard.Unguard, d.unguard); err != nil {
		return err
	}
	s.Guards = append(s.Guards, Guards{Name: source.Name, Rules: rules})
	return nil
}

func (s *Set) patternsOf(kind guard.Kind, list []item) (all []string, err error) {
	literally := func(name string) (patterns []string, err error) {
		values, err := withoutEmptyVariables(s.host.lookup)(name)
		for _, value := range values {
			patterns = append(patterns, guard.Escape(value))
		}
		return patterns, err
	}
	for _, entry := range list {
		patterns, err := substitute(entry.text, literally)
		if err != nil {
			return nil, entry.fault(err)
		}
		for _, pattern := range patterns {
			if err := (guard.Rule{Kind: kind, Pattern: pattern}).Check(); err != nil {
				return nil, entry.fault(err)
			}
			if s.host.Dir != s.host.Project {
				pattern = guard.From(s.host.Dir, pattern)
			}
			all = append(all, pattern)
		}
	}
	return all, nil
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
	if underHome("") != "" && touches(h.home, h.writable) {
		roots = append(roots, h.home)
	}
	slices.Sort(roots)
	return slices.Compact(roots)
}
