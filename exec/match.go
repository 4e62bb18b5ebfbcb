// Package exec decides which program may start.
//
// The caller of exec chooses argv[0], so the name alone proves nothing. An allowlist entry is pinned to a file at
// launch, and an exec is admitted only if both the name and the file are the entry's.
//
// The package serves the authorizer. Programs start contained commands through package launcher.
package exec

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// Rules are the exec facets of one session, with their pins.
type Rules struct {
	pins   *Pins
	policy *policy.Policy
	full   bool
	facets map[string][]grant.Facet // by argv[0]

	widened atomic.Pointer[Rules]
}

// NewRules joins a policy's exec facets to their pins.
func NewRules(p *policy.Policy, pins *Pins) *Rules {
	r := &Rules{pins: pins, policy: p, facets: map[string][]grant.Facet{}}
	for _, entry := range p.Now().Entries {
		switch facet := entry.Facet; {
		case facet.Kind() != grant.Exec:
		case facet.Mode() == grant.Full:
			r.full = true
		default:
			name := facet.Argv()[0]
			r.facets[name] = append(r.facets[name], facet)
		}
	}
	return r
}

// Repin takes up a change in the policy's additions. The pins must cover every entry.
func (r *Rules) Repin(p *policy.Policy, pins *Pins) { r.widened.Store(NewRules(p, pins)) }

func (r *Rules) now() *Rules { return cmp.Or(r.widened.Load(), r) }

// Full reports whether any readable program may start.
func (r *Rules) Full() bool { return r.now().full }

// Pins returns the session's pins, for its children to inherit.
func (r *Rules) Pins() *Pins { return r.now().pins }

// Admit returns the spec of the facet under which file may start with argv, or the reason that there is none.
func (r *Rules) Admit(file *resolve.Object, argv []string, isScript bool) (spec string, err error) {
	r = r.now()
	switch {
	case r.full:
		return "exec:full", nil
	case len(r.facets) == 0:
		return "", errors.New("no exec facet is granted")
	case len(argv) == 0:
		return "", errors.New("it has no argv[0] to match")
	case isLoader(file.Path):
		return "", errors.New("the dynamic loader would start any program")
	case r.facets[argv[0]] == nil:
		return "", fmt.Errorf("argv[0] %q is not in the allowlist", argv[0])
	}
	pin := r.pins.entries[argv[0]]
	if !r.names(pin, file) {
		return "", fmt.Errorf("entry %q names %s, and this is another file", pin.Entry, pin.Found)
	}
	if isScript && r.canBeRedirected(pin, file) {
		return "", fmt.Errorf("script %q was reached by a path that the command can change", pin.Entry)
	}
	for _, facet := range r.facets[argv[0]] {
		if matches(facet, argv) {
			return facet.String(), nil
		}
	}
	return "", errors.New("no exec:argv-exact facet has this command line")
}

// matches reports whether a facet for argv[0] covers the rest of the command line.
func matches(facet grant.Facet, argv []string) bool {
	return facet.Mode() == grant.Allowlist || slices.Equal(facet.Argv(), argv)
}

// names reports whether pin stands for file.
func (r *Rules) names(pin Pin, file *resolve.Object) bool {
	pinned := pin.File
	if pinned == "" && pin.Found != "" {
		pinned, _ = r.pins.search.locate(pin.Found)
	}
	return pinned == file.Path && !file.Unlinked
}

// canBeRedirected reports whether the path by which a script was started could
// lead elsewhere by the time that its interpreter opens it.
func (r *Rules) canBeRedirected(pin Pin, file *resolve.Object) bool {
	if file.Normalized() == filepath.Clean(pin.Found) && file.Left == nil {
		return false // the user chose this path, and was warned if it is writable
	}
	return file.PID != 0 || canChangeAny(r.policy, slices.Concat(file.Symlinks, file.Left))
}

// AdmitsHop reports whether file is what name means on the "#!/usr/bin/env" line of an admitted script.
func (r *Rules) AdmitsHop(file *resolve.Object, name string, isScript bool) bool {
	r = r.now()
	pin, found := r.pins.interpreters[name]
	if !found {
		pin, found = r.pins.search.Pin(name)
	}
	if !found || isScript && r.canBeRedirected(pin, file) {
		return false
	}
	return r.names(pin, file) && !isLoader(file.Path)
}

// Suggest returns the narrowest spec that would admit the exec, and whether
// that spec brings read access to the file with it.
func (r *Rules) Suggest(file *resolve.Object, argv []string) (spec string, readable bool) {
	const full = "exec:full"
	r = r.now()
	if len(argv) == 0 || isLoader(file.Path) {
		return full, false
	}
	if pin, found := r.pins.search.Pin(argv[0]); !found || pin.File != file.Path {
		return full, false
	}
	if slices.ContainsFunc(r.facets[argv[0]], func(f grant.Facet) bool { return matches(f, argv) }) {
		return full, false // it is listed already, and was refused for the route that it took
	}
	// An entry cannot contain a comma or a colon. And where the user listed whole
	// command lines for this program, another line is the narrower answer.
	if strings.ContainsAny(argv[0], ",:") || r.facets[argv[0]] != nil {
		words := make([]string, len(argv))
		for i, word := range argv {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
		}
		if facets, err := grant.ParseSpec("exec:argv-exact:" + strings.Join(words, " ")); err == nil {
			return facets[0].String(), true
		}
		return full, false
	}
	return "exec:allowlist:" + argv[0], true
}
