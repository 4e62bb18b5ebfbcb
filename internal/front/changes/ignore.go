package changes

import (
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/history"
)

// ignores reads .gitignore files without git, which would obey the session's settings. It only decides what is folded.
type ignores struct {
	root    string
	history *history.History
	// before and now have the rules by the directory that has them.
	before, now map[string][]rule
	folds       map[string]string
}

type rule struct {
	pattern   string
	isNegated bool
}

func newIgnores(root string, h *history.History) *ignores {
	return &ignores{root, h, map[string][]rule{}, map[string][]rule{}, map[string]string{}}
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
	if fold == "" && (path.Base(canonical) == ".git" || g.isFolded(canonical)) {
		fold = canonical
	}
	g.folds[canonical] = fold
	return fold
}

// isFolded does not let a session hide its work in a directory of the user's by having git ignore that directory.
func (g *ignores) isFolded(dir string) bool {
	if !g.isIgnored(dir, false) {
		return false
	}
	s := g.history.Find(dir)
	return s != nil && s.Was == nil && s.Is.IsDir() && s.Is.IsNew || g.isIgnored(dir, true)
}

// isIgnored goes by the last rule that matches, in the nearest file that has one.
func (g *ignores) isIgnored(dir string, isBefore bool) bool {
	for holder := path.Dir(dir); resolve.Within(holder, g.root) && holder != "/"; holder = path.Dir(holder) {
		rules := g.rulesOf(holder, isBefore)
		for i := len(rules) - 1; i >= 0; i-- {
			if isMatch, _ := doublestar.Match(rules[i].pattern, dir[len(holder)+1:]); isMatch {
				return !rules[i].isNegated
			}
		}
	}
	return false
}

func (g *ignores) rulesOf(dir string, isBefore bool) []rule {
	known := g.now
	if isBefore {
		known = g.before
	}
	rules, isKnown := known[dir]
	if isKnown {
		return rules
	}
	text := g.read(dir+"/.gitignore", isBefore)
	if dir == g.root {
		text = g.read(dir+"/.git/info/exclude", isBefore) + "\n" + text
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
	known[dir] = rules
	return rules
}

// read returns the text that a file has, or had before the session. It is empty if there is none.
func (g *ignores) read(canonical string, isBefore bool) string {
	const maxSize = 256 << 10
	if isBefore {
		if s := g.history.Find(canonical); s != nil && s.Was == nil && s.Is != nil {
			return ""
		} else if s != nil && s.HasChanged() {
			canonical = g.history.Original(s.Was)
		}
	}
	data, _ := disk.ReadHead(canonical, maxSize)
	return string(data)
}
