package changes

import (
	"path"

	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/room/journal/history"
)

// ignores decides what is folded.
type ignores struct {
	root        string
	history     *history.History
	before, now *gitdata.Ignores
	folds       map[string]string
}

func newIgnores(root string, h *history.History) *ignores {
	asItIs := func(canonical string) string { return canonical }
	before, now := gitdata.NewIgnores(root, h.OriginalAt), gitdata.NewIgnores(root, asItIs)
	return &ignores{root, h, before, now, map[string]string{}}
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
	if !g.now.Names(dir, true) {
		return false
	}
	s := g.history.Find(dir)
	return s != nil && s.Was == nil && s.Is.IsDir() && s.Is.IsNew || g.before.Names(dir, true)
}
