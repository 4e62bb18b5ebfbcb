package undo

import (
	"bytes"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/gitstate"
	"github.com/contain/contain/internal/room/journal/disk"
	"github.com/contain/contain/internal/room/journal/history"
)

// keepBuildsHonest gives a restored source file the present time, and not its old one, if something may have been built
// from the session's version. Otherwise make and cargo would take that output for up to date. A restored output keeps
// its old time, or it could pass for newer than a source that it lacks.
func (p *plan) keepBuildsHonest() {
	sources := sourceFinder{plan: p, trees: map[string]*workTree{}}
	var restored []*item
	for _, it := range p.chosen {
		isFile := it.isChosen && it.Was != nil && it.Was.Before.IsFile() && it.Repository == nil
		isFile = isFile && !p.isUnderHeld(it.OldPath())
		if isFile && (it.Was != it.Is || it.Was.HasNewContents() || !it.isListed) && sources.isSource(it) {
			restored = append(restored, it)
		}
	}
	if restored == nil || !p.leavesNewerFile() {
		return
	}
	now := time.Now().UnixNano()
	for _, it := range restored {
		if it.Was.Before.Modified = now; !it.isListed {
			it.Was.Before.Modified = it.now.Modified
		}
	}
}

// isUnderHeld reports whether a held version of a real file may come back too. A new time would set that version aside.
func (p *plan) isUnderHeld(canonical string) bool {
	return p.options.HeldAt != nil && p.Find(p.options.HeldAt(canonical)) != nil
}

// leavesNewerFile reports whether a file that was written in the project during the stretch, or since, will stay.
func (p *plan) leavesNewerFile() (found bool) {
	linked := map[uint64]bool{}
	for _, it := range p.chosen {
		if it.isChosen && it.now.Links > 1 {
			linked[it.now.Inode] = true
		}
	}
	_ = filepath.WalkDir(string(p.journal.Project), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			if err == nil && (entry.Name() == ".git" || slices.Contains(otherRepositories, entry.Name())) {
				return fs.SkipDir
			}
			return nil
		}
		st, _ := resolve.Lstat(path)
		if st.Modified < p.Began.UnixNano() || linked[st.ID.Ino] || entry.Name() == ".git" {
			return nil
		}
		if s := p.Find(path); s == nil || p.items[s] == nil || !p.items[s].isChosen && p.items[s].Repository == nil {
			found = true
			return fs.SkipAll
		}
		return nil
	})
	return found
}

// sourceFinder takes a file for a source if git tracks it, or if it is text that git does not ignore.
type sourceFinder struct {
	*plan
	// trees is by directory, and is nil for a directory that is in no repository.
	trees map[string]*workTree
}

type workTree struct {
	isTracked func(canonical string) bool
	ignores   *gitdata.Ignores
}

func (f sourceFinder) isSource(it *item) bool {
	path := it.OldPath()
	if tree := f.treeOf(resolve.Dir(path)); tree != nil && tree.isTracked(path) {
		return true
	} else if tree != nil && tree.ignores.Covers(path) {
		return false
	}
	const sampleSize = 4 << 10
	head, _ := disk.ReadHead(f.Original(it.Was), sampleSize)
	return bytes.IndexByte(head, 0) < 0
}

func (f sourceFinder) treeOf(dir string) *workTree {
	tree, isKnown := f.trees[dir]
	if isKnown {
		return tree
	}
	if top, gitDir := gitdata.Above(dir); top == dir {
		tree = f.readTree(top, gitDir)
	} else if top != "" {
		tree = f.treeOf(top)
	}
	f.trees[dir] = tree
	return tree
}

// readTree also counts as tracked the paths that the session has taken out of the index.
func (f sourceFinder) readTree(top, gitDir string) *workTree {
	repository, err := gitstate.Open(gitDir)
	if err != nil {
		return nil
	}
	isInIndex, err := repository.Tracked()
	if err != nil {
		return nil
	}
	wasInIndex := map[string]bool{}
	isOwn := func(r *history.Repository) bool { return !r.Dir.IsGone() && r.Path() == gitDir }
	if i := slices.IndexFunc(f.Repositories, isOwn); i >= 0 {
		for _, fact := range f.Repositories[i].Facts {
			wasInIndex[fact.Name] = fact.Kind == gitstate.Entry && fact.Old != ""
		}
	}
	isTracked := func(canonical string) bool {
		name := strings.TrimPrefix(canonical, top+"/")
		return wasInIndex[name] || isInIndex(name)
	}
	return &workTree{isTracked, gitdata.NewIgnores(top, f.OriginalAt)}
}
