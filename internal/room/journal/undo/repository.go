package undo

import (
	"io/fs"
	"path/filepath"
	"strings"
)

// spareObjects keeps the objects that the session added to a git repository which somebody else has used since. The
// later index, commits and branches may refer to those objects. It returns the repositories.
func (w *work) spareObjects() (spared []string) {
	isUsed := map[string]bool{}
	for _, it := range w.items {
		above, rest, isInside := strings.Cut(it.path+"/", "/.git/")
		if !isInside || !it.isChosen || it.Exists() {
			continue
		}
		dir := above + "/.git"
		if whole := w.byPath[dir]; !isAmongObjects(rest) && (whole == nil || whole.Exists()) {
			continue // a repository that the session made is kept whole
		}
		if _, isKnown := isUsed[dir]; !isKnown {
			isUsed[dir] = w.wasUsedByOthers(dir)
			if isUsed[dir] {
				spared = append(spared, dir)
			}
		}
		if isUsed[dir] {
			it.isChosen, it.err = false, nil
		}
	}
	return spared
}

// isAmongObjects takes a path from a git directory, with a trailing slash. Submodules and LFS have objects too.
func isAmongObjects(path string) bool {
	above, _, found := strings.Cut("/"+path, "/objects/")
	return found && !strings.Contains(above+"/", "/refs/")
}

func (w *work) wasUsedByOthers(dir string) (isUsed bool) {
	summary, _ := w.from.Summary()
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return nil //nolint:nilerr // git could not use the file either
		case entry.IsDir() && isAmongObjects(strings.TrimPrefix(path+"/", dir+"/")):
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		since := summary.Ended
		if w.byPath[path] == nil {
			since = w.from.Started
		}
		if info, err := entry.Info(); err == nil && info.ModTime().After(since) {
			isUsed = true
			return fs.SkipAll
		}
		return nil
	})
	return isUsed
}
