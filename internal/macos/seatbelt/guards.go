package seatbelt

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/pattern"
)

// Each operation that the grant allows by name is denied by name, or the grant would outrank the guard.
const (
	denyChanges code = "deny file-write* file-write-data file-link"
	denyUse          = denyChanges + " file-read-data file-map-executable file-clone process-exec* network-outbound"
	denyMoves   code = "deny file-write-create file-write-unlink"

	andBeneath code = "(/.*)?$"
	itself     code = "$"
)

// gitFiles tell git what to run and where to look. Seatbelt cannot judge their contents, so none may change.
var gitFiles = [][]string{
	{".git", "hooks"}, {".git", "config"}, {".git", "config.worktree"}, {".git", "commondir"},
	{".git", "remotes"}, {".git", "branches"},
	{".git", "**", "objects", "info", "*alternates"}, {".git", "**", "rebase-apply", "apply-opt"},
	{".git", "modules", "**", "hooks"}, {".git", "modules", "**", "config"},
	{".git", "modules", "**", "config.worktree"}, {".git", "worktrees", "*", "config.worktree"},
	{".git", "worktrees", "*", "commondir"},
}

// guardWriter writes the deny rules of a session's guards.
type guardWriter struct {
	*writer
	pattern.Outline
	exceptions []code
}

func (w *writer) guards(p *policy.Policy) {
	for _, exclusion := range p.Exclusions {
		if outlined, ok := exclusion.(interface{ Outline() pattern.Outline }); ok {
			w.outline(p, outlined.Outline())
		} else {
			w.err = errors.New("a setting takes paths out of the grant in a way that Seatbelt cannot")
		}
	}
}

func (w *writer) outline(p *policy.Policy, outline pattern.Outline) {
	w.write("\n; Guards.\n")
	g := guardWriter{writer: w, Outline: outline}
	for _, glob := range g.Exceptions {
		g.exceptions = append(g.exceptions, g.filters(glob, andBeneath)...)
	}
	g.hide()

	// What cannot be written needs no rule.
	writable := outermost(p, policy.WriteAccess)
	isIdle := func(glob pattern.Glob) bool {
		return glob.Base != "" && !slices.ContainsFunc(writable, func(root *policy.Root) bool {
			return resolve.Within(glob.Base, root.Path) || resolve.Within(root.Path, glob.Base)
		})
	}
	g.Protected = slices.DeleteFunc(slices.Clone(g.Protected), isIdle)
	g.Ancestors = slices.DeleteFunc(g.Ancestors, isIdle)
	g.protect()
}

// hide excepts neither the temporary directory nor node_modules, since a secret's directory could be moved there.
func (g *guardWriter) hide() {
	var hidden, dotenv []code
	for _, glob := range g.Hidden {
		if glob.Rule.Kind == pattern.HideDotenv && glob.Base == "" {
			dotenv = append(dotenv, g.filters(glob, itself)...)
		} else {
			hidden = append(hidden, g.filters(glob, andBeneath)...)
		}
	}
	g.deny(denyUse, hidden)
	if dotenv == nil {
		return
	}
	public := append(g.literals(g.Public...), "(vnode-type DIRECTORY)")
	for _, ending := range g.ExampleEndings {
		public = append(public, g.regex(pattern.Glob{Rest: []string{"*" + ending}}, "", itself))
	}
	g.deny(denyUse, dotenv, public...)
}

func (g *guardWriter) protect() {
	var byPlace, byName, ancestors, disposable, temporary []code
	for _, dir := range g.Temp {
		temporary = append(temporary, g.pathFilter("subpath", dir))
	}
	for _, glob := range g.Protected {
		switch negated := g.negatedIn(glob); {
		case glob.Base == "":
			byName = append(byName, g.filters(glob, andBeneath)...)
		case negated != nil:
			g.deny(denyChanges, g.filters(glob, andBeneath), slices.Concat(temporary, negated)...)
		default:
			byPlace = append(byPlace, g.filters(glob, andBeneath)...)
		}
	}
	if g.ProtectsGit {
		byName = append(byName, g.filters(pattern.Glob{Rest: []string{".git"}}, itself)...)
		for _, file := range gitFiles {
			byName = append(byName, g.filters(pattern.Glob{Rest: file}, andBeneath)...)
		}
	}
	for _, glob := range g.Ancestors {
		ancestors = append(ancestors, g.filters(glob, itself)...)
	}
	for _, name := range g.DependencyDirs {
		packages := pattern.Glob{Base: g.Dir, Rest: []string{"**", name, "*"}}
		disposable = append(disposable, g.filters(packages, andBeneath)...)
	}
	g.deny(denyChanges, byPlace, temporary...)
	g.deny(denyChanges, byName, slices.Concat(temporary, disposable)...)
	g.deny(denyMoves, ancestors, temporary...)
}

// negatedIn returns the filters for what a protecting glob leaves out. A Seatbelt rule cannot ask which of two matches
// is deeper, so a negated pattern counts only if both start from a directory, and the glob ends within one more name.
func (g *guardWriter) negatedIn(glob pattern.Glob) (filters []code) {
	for _, negated := range g.Negated {
		isBeneath := negated.Base != "" && resolve.Within(negated.Base, glob.Base)
		if glob.Base != "" && len(glob.Rest) <= 1 && isBeneath && negated.Rule.List == glob.Rule.List {
			filter := g.filters(negated, andBeneath)[0]
			if negated.SkipsFiles && negated.Rest == nil {
				base := g.pathFilter("literal", negated.Base)
				isFile := "(require-all " + base + " (require-not (vnode-type DIRECTORY)))"
				filter = "(require-all " + filter + " (require-not " + isFile + "))"
			}
			filters = append(filters, filter)
		}
	}
	return filters
}

// deny writes a rule for what matches any of the filters, and none of the exceptions.
func (g *guardWriter) deny(head code, filters []code, exceptions ...code) {
	var unless code
	for _, exception := range slices.Concat(g.exceptions, exceptions) {
		unless += "\n    (require-not " + exception + ")"
	}
	slices.Sort(filters)
	for chunk := range slices.Chunk(slices.Compact(filters), filtersPerRule) {
		if unless == "" {
			g.rule(head, chunk...)
			continue
		}
		var anyOf code
		for _, filter := range chunk {
			anyOf += "\n      " + filter
		}
		g.rule(head, "(require-all\n    (require-any"+anyOf+")"+unless+")")
	}
}

// filters match a glob, and what lies beneath it if the ending says so.
func (g *guardWriter) filters(glob pattern.Glob, ending code) (filters []code) {
	switch {
	case glob.Rest == nil && ending == itself:
		return g.literals(glob.Base)
	case glob.Rest == nil:
		return []code{g.pathFilter("subpath", glob.Base)}
	case glob.Base != "":
		return []code{g.beneath(glob.Base, g.regex(glob, startAfter(glob.Base), ending))}
	}
	for _, tree := range g.Trees(glob) {
		above := path.Dir(tree)
		if resolve.Within(g.Dir, tree) {
			above = tree // the name of the project itself is not matched
		}
		filters = append(filters, g.beneath(tree, g.regex(glob, startAfter(above)+anyNames, ending)))
	}
	return filters
}

func (g *guardWriter) beneath(dir string, filter code) code {
	return "(require-all " + g.pathFilter("subpath", dir) + " " + filter + ")"
}

// startAfter passes over as many names as a directory has, so that the directory can stay a parameter.
func startAfter(dir string) code {
	return "^" + code(strings.Repeat(string(anyName), strings.Count(strings.TrimSuffix(dir, "/"), "/")))
}

// regex ignores case in a guard, as most of a Mac's volumes do, but not in an exception, which that could widen.
func (g *guardWriter) regex(glob pattern.Glob, start, ending code) code {
	isException := glob.Rule.Kind == pattern.Unguard || glob.Rule.IsNegated()
	text, err := regexOf(glob.Rest, !isException)
	if err != nil {
		g.fail(fmt.Errorf("cannot %s %q with Seatbelt: %w", glob.Rule.Kind, glob.Rule.Pattern, err))
	}
	if isException && glob.SkipsFiles {
		ending = "/"
	}
	return `(regex #"` + start + text + ending + `")`
}
