package changes

import (
	"io"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/room/journal"
)

// ignores reads .gitignore files without git, which would obey the session's settings. It only decides what is folded.
type ignores struct {
	root  string
	rules map[string][]rule // by the directory that has them
	folds map[string]string
}

type rule struct {
	pattern   string
	isNegated bool
}

func newIgnores(root string) *ignores {
	return &ignores{root: root, rules: map[string][]rule{}, folds: map[string]string{}}
}

// foldOf returns the highest directory at or above a path that is a .git or is ignored, or "".
func (g *ignores) foldOf(canonical string, isDir bool) string {
	if !isDir {
		canonical = path.Dir(canonical)
	}
	fold, isKnown := g.folds[canonical]
	if isKnown || canonical == "/" || canonical == g.root {
		return fold
	}
	fold = g.foldOf(path.Dir(canonical), true)
	if fold == "" && (path.Base(canonical) == ".git" || g.isIgnored(canonical)) {
		fold = canonical
	}
	g.folds[canonical] = fold
	return fold
}

// isIgnored goes by the last rule that matches, in the nearest file that has one.
func (g *ignores) isIgnored(dir string) bool {
	for holder := path.Dir(dir); resolve.Within(holder, g.root) && holder != "/"; holder = path.Dir(holder) {
		rules := g.rulesOf(holder)
		for i := len(rules) - 1; i >= 0; i-- {
			if isMatch, _ := doublestar.Match(rules[i].pattern, dir[len(holder)+1:]); isMatch {
				return !rules[i].isNegated
			}
		}
	}
	return false
}

func (g *ignores) rulesOf(dir string) []rule {
	rules, isKnown := g.rules[dir]
	if isKnown {
		return rules
	}
	text := readHead(dir + "/.gitignore")
	if dir == g.root {
		text = readHead(dir+"/.git/info/exclude") + "\n" + text
	}
	for line := range strings.Lines(text) {
		line = strings.TrimRight(strings.TrimPrefix(line, "\ufeff"), " \r\n")
		glob, isNegated := strings.CutPrefix(line, "!")
		glob = strings.TrimSuffix(glob, "/")
		if glob == "" || line[0] == '#' {
			continue
		} else if !strings.Contains(glob, "/") {
			glob = "**/" + glob
		}
		rules = append(rules, rule{pattern.ForLibrary(strings.TrimPrefix(glob, "/")), isNegated})
	}
	g.rules[dir] = rules
	return rules
}

func readHead(canonical string) string {
	const maxSize = 256 << 10
	file, err := journal.OpenFile(canonical)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxSize))
	return string(data)
}
