// Package pattern has the rules that name paths by patterns, and finds those that cover a path.
package pattern

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/contain/contain/internal/core/resolve"
)

// Kind is what a rule does. It is spelled as its flag or profile key is.
type Kind string

// The kinds of rule. The last two take no pattern.
const (
	Hold       Kind = "hold"
	Mask       Kind = "mask"
	Hide       Kind = "hide"
	Protect    Kind = "protect"
	Unguard    Kind = "unguard"
	HideDotenv Kind = "hide-dotenv"
	ProtectGit Kind = "protect-git"
)

const (
	MaxRules       = 16384
	maxPatternSize = 4096
)

// OriginReserved is the label that is printed for a rule with IsReserved.
const OriginReserved = "contain"

// Rule is a guard, or an exception to the session's guards, as it was written.
type Rule struct {
	Kind    Kind
	Pattern string
	// List identifies the list that the rule came from. A negated pattern applies only to the patterns of its list.
	List int
	// IsReserved marks a rule that contain adds, to keep a session from contain's own settings and journals.
	IsReserved bool
	// Origin names the profile or flag that gave the rule. It is only printed.
	Origin string
}

func (r Rule) String() string { return strings.TrimSuffix(string(r.Kind)+" "+r.Pattern, " ") }

func (r Rule) Masks() bool { return r.Kind == Mask || r.Kind == HideDotenv }

// Holds reports whether the rule holds changes, and does not refuse them.
func (r Rule) Holds() bool { return r.Kind == Hold || r.Kind == ProtectGit || r.Masks() }

// IsNegated reports whether a rule leaves paths out of what the other patterns of its kind and list match.
func (r Rule) IsNegated() bool {
	return (r.Kind == Hold || r.Kind == Mask || r.Kind == Protect) && strings.HasPrefix(r.Pattern, "!")
}

func (r Rule) Guards() bool { return r.Kind != Unguard && !r.IsNegated() }

func (r Rule) Check() error {
	var err error
	switch r.Kind {
	case HideDotenv, ProtectGit:
	case Hide, Unguard:
		err = checkPattern(r.Pattern)
	case Hold, Mask, Protect:
		err = checkPattern(strings.TrimPrefix(r.Pattern, "!"))
	default:
		err = errors.New("there is no such kind of guard")
	}
	if err != nil {
		return fmt.Errorf("cannot %s %q: %w", r.Kind, Shortened(r.Pattern), err)
	}
	return nil
}

// Shortened keeps a message short, whatever it quotes.
func Shortened(text string) string { return text[:min(len(text), 200)] }

func checkPattern(pattern string) error {
	switch {
	case strings.TrimSpace(pattern) == "":
		return errors.New("the pattern is empty")
	case len(pattern) > maxPatternSize:
		return fmt.Errorf("a pattern may have %d bytes", maxPatternSize)
	case strings.Contains(pattern, "\x00"):
		return errors.New("the pattern holds a NUL byte")
	case pattern[0] == '!':
		return errors.New(`an exception is made with unguard; write \! for a name that starts so`)
	case pattern[0] == '~' && pattern != "~" && pattern[1] != '/' && strings.Contains(pattern, "/"):
		return errors.New(`only your own home directory can be written with ~; write \~ for a name that starts so`)
	case strings.Contains(pattern, "[[:"):
		return errors.New("named classes are not supported; write a range, such as [0-9]")
	case !strings.ContainsAny(pattern, `[\`):
		return nil
	}
	for _, part := range strings.Split(ForLibrary(pattern), "/") {
		if !doublestar.ValidatePattern(part) {
			return errors.New(`a [ is not closed, or a \ has nothing after it`)
		}
	}
	return nil
}

// From rewrites a pattern that is relative to dir, so that it has the same meaning in any directory.
func From(dir, pattern string) string {
	if rest, isNegated := strings.CutPrefix(pattern, "!"); isNegated {
		return "!" + From(dir, rest)
	}
	first, _, hasSlash := strings.Cut(strings.TrimRight(pattern, "/"), "/")
	if first == "" || first == "~" || !hasSlash && first != "." && first != ".." || checkPattern(pattern) != nil {
		return pattern
	}
	return Escape(strings.TrimSuffix(dir, "/")) + "/" + pattern
}

// ForLibrary spells a pattern for the glob library, to which braces are special.
func ForLibrary(pattern string) string {
	if !strings.ContainsAny(pattern, "{}") {
		return pattern
	}
	return braceEscapes.Replace(pattern)
}

var braceEscapes = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, `{`, `\{`, `}`, `\}`)

// Glob is a pattern that has been anchored to a directory. It covers each path that it matches, and all beneath.
type Glob struct {
	Rule Rule
	// Base is a path with no wildcard, or "" if Rest matches a name at any depth.
	Base string
	// Rest is the components that follow Base, as patterns.
	Rest []string
	// SkipsFiles says that a regular file does not match, as after a trailing slash.
	SkipsFiles bool
}

// Anchor reads a pattern as .gitignore does, except that a leading slash means the root directory.
func Anchor(r Rule, dir, home string) (Glob, error) {
	text := strings.TrimRight(strings.TrimPrefix(r.Pattern, "!"), "/")
	g := Glob{Rule: r, SkipsFiles: strings.HasSuffix(r.Pattern, "/")}
	switch first, rest, hasSlash := strings.Cut(text, "/"); {
	case first == "~" && !path.IsAbs(home):
		return g, fmt.Errorf("cannot %s %q: HOME is not set to an absolute path", r.Kind, r.Pattern)
	case first == "~":
		dir, text = home, rest
	case first == "":
		dir = "/"
	case !hasSlash && first != "." && first != "..":
		g.Rest = []string{ForLibrary(first)}
		return g, nil
	}
	base := append(make([]string, 0, 16), dir)
	for part := range strings.SplitSeq(ForLibrary(text), "/") {
		switch literal, isLiteral := literalOf(part); {
		case part == "" || part == ".":
		case isLiteral && g.Rest == nil:
			base = append(base, literal)
		case part == "..":
			return g, fmt.Errorf("cannot %s %q: .. cannot follow a wildcard", r.Kind, r.Pattern)
		default:
			g.Rest = append(g.Rest, part)
		}
	}
	g.Base = path.Join(base...)
	if last := len(g.Rest) - 1; last >= 0 && g.Rest[last] == "**" {
		g.Rest[last] = "*" // what is inside, and not the directory itself
	}
	return g, nil
}

// literalOf returns the one name that a component matches, if it has no wildcard.
func literalOf(part string) (name string, isLiteral bool) {
	if !strings.Contains(part, `\`) {
		return part, !strings.ContainsAny(part, "*?[")
	}
	var text strings.Builder
	for i := 0; i < len(part); i++ {
		if strings.IndexByte("*?[", part[i]) >= 0 {
			return "", false
		} else if part[i] == '\\' && i+1 < len(part) {
			i++
		}
		text.WriteByte(part[i])
	}
	return text.String(), true
}

// Ancestors returns the globs of the ancestor directories of what g matches, and of g's base.
func (g Glob) Ancestors() (dirs []Glob) {
	for dir := g.Base; len(dir) > 1; dir = path.Dir(dir) {
		dirs = append(dirs, Glob{Rule: g.Rule, Base: dir})
	}
	for n := 1; n < len(g.Rest); n++ {
		if g.Rest[n-1] != "**" {
			dirs = append(dirs, Glob{Rule: g.Rule, Base: g.Base, Rest: g.Rest[:n]})
		}
	}
	return dirs
}

// Escape returns the pattern that matches just this text.
var Escape = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace

// Outline is a snapshot of a set of rules, for a kernel that is given its rules once and matches only paths.
type Outline struct {
	// Dir is the working directory, and nothing is covered in Temp. A bare name matches in Granted and in Tools.
	Dir                  string
	Temp, Granted, Tools []string
	// Hidden and Protected have the targets of their symlinks too.
	Hidden, Protected, Exceptions []Glob
	// Negated are what the protecting patterns of the same list leave out.
	Negated []Glob
	// Ancestors are the ancestor directories of guarded paths, without their contents. They must not be moved.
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

// ReservedPaths returns a reserved directory's canonical path, and then the symlinks that lead to the directory.
func ReservedPaths(dir string) []string {
	if o := resolve.Describe(dir); o != nil {
		return append([]string{o.Path}, o.Symlinks...)
	}
	return []string{dir}
}
