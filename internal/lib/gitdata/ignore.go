package gitdata

import (
	"io"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/pattern"
)

// Ignores has a work tree's .gitignore files and its info/exclude. It is not safe for concurrent use.
type Ignores struct {
	top    string
	locate func(canonical string) string
	// rules are by the directory that has them.
	rules map[string][]ignoreRule
}

type ignoreRule struct {
	pattern              string
	isNegated, isForDirs bool
}

// NewIgnores reads each file of rules from the path that locate gives for it, which is "" if there is none.
func NewIgnores(top string, locate func(canonical string) string) *Ignores {
	return &Ignores{top, locate, map[string][]ignoreRule{}}
}

// Covers reports whether a file is ignored, by its own name or by that of a directory above it.
func (g *Ignores) Covers(file string) bool {
	for path := file; len(path) > len(g.top); path = resolve.Dir(path) {
		if g.Names(path, path != file) {
			return true
		}
	}
	return false
}

// Names reports whether a rule ignores a path itself. The last rule that matches counts, in the nearest file with one.
func (g *Ignores) Names(canonical string, isDir bool) bool {
	for dir := resolve.Dir(canonical); resolve.Within(dir, g.top) && dir != "/"; dir = resolve.Dir(dir) {
		for _, rule := range slices.Backward(g.rulesOf(dir)) {
			isMatch, _ := doublestar.Match(rule.pattern, canonical[len(dir)+1:])
			if isMatch && (isDir || !rule.isForDirs) {
				return !rule.isNegated
			}
		}
	}
	return false
}

func (g *Ignores) rulesOf(dir string) []ignoreRule {
	rules, isKnown := g.rules[dir]
	if isKnown {
		return rules
	}
	text := g.read(dir + "/.gitignore")
	if dir == g.top {
		text = g.read(dir+"/.git/info/exclude") + "\n" + text
	}
	for line := range strings.Lines(text) {
		line = strings.TrimRight(strings.TrimPrefix(line, "\ufeff"), " \r\n")
		glob, isNegated := strings.CutPrefix(line, "!")
		glob, isForDirs := strings.CutSuffix(glob, "/")
		if glob == "" || line[0] == '#' {
			continue
		} else if !strings.Contains(glob, "/") {
			glob = "**/" + glob
		}
		rules = append(rules, ignoreRule{pattern.ForLibrary(strings.TrimPrefix(glob, "/")), isNegated, isForDirs})
	}
	g.rules[dir] = rules
	return rules
}

// read returns "" for a file that is absent or cannot be read, as git takes it.
func (g *Ignores) read(canonical string) string {
	const maxSize = 256 << 10
	file, _, err := OpenFile(g.locate(canonical))
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxSize))
	return string(data)
}
