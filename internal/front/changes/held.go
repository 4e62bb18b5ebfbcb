package changes

import (
	"cmp"
	"path"
	"slices"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/mask"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/room/overlay/held"
)

// Held lists a project's held changes and the versions that were set aside, at and beneath some canonical paths.
// Nil selects all.
func Held(root string, paths []string) (all []*Change) {
	if project.Held() == "" {
		return nil
	}
	store := held.Peek(project.HeldFor(root))
	for _, w := range store.Waiting() {
		if paths != nil && !slices.ContainsFunc(paths, func(top string) bool { return resolve.Within(w.Path, top) }) {
			continue
		}
		c := &Change{Path: w.Path, IsHeld: true, IsSetAside: w.IsSetAside}
		c.Effect, c.IsDir = EffectOf(w)
		c.heldPatch = func() (string, error) { return Snap(store, w, held.MaxText).Patch(root) }
		if w.IsSetAside && !c.IsDir {
			c.File = w.File
		} else if w.Mask == mask.GitConfig {
			c.Keys = Snap(store, w, held.MaxText).Keys()
		}
		all = append(all, c)
	}
	return all
}

// Touched keeps those of some held changes that the listing's stretch had a part in.
func (l *Listing) Touched(all []*Change) []*Change {
	isTouched := map[string]bool{}
	for _, stored := range l.survey.StoreFiles() {
		isTouched[held.NameOf(string(l.header.Held), stored)] = true
	}
	return slices.DeleteFunc(all, func(c *Change) bool { return !isTouched[c.Path] })
}

// maxUnfolded is how many held paths of one directory are listed one by one.
const maxUnfolded = 20

// FoldHeld counts the changes in each large directory, and drops each directory that came or went along with a listed
// path. Unlike Fold it does not go by what git ignores, since a hook or an editor's task must be seen.
func FoldHeld(all []*Change) (plain []*Change, folded []*Folded) {
	// tops has the outermost new or deleted directory at or above each such directory.
	tops, sizes, isParent := map[string]string{}, map[string]int{}, map[string]bool{}
	for _, c := range all {
		if isParent[path.Dir(c.Path)] = true; c.IsDir && c.Effect != history.Modified {
			tops[c.Path] = cmp.Or(tops[path.Dir(c.Path)], c.Path)
		}
	}
	all = slices.DeleteFunc(slices.Clone(all), func(c *Change) bool { return tops[c.Path] != "" && isParent[c.Path] })
	groupOf := func(c *Change) string { return cmp.Or(tops[path.Dir(c.Path)], path.Dir(c.Path)) }
	for _, c := range all {
		sizes[groupOf(c)]++
	}
	byDir := map[string]*Folded{}
	for _, c := range all {
		dir := groupOf(c)
		if sizes[dir] <= maxUnfolded || c.IsSetAside {
			plain = append(plain, c)
			continue
		} else if byDir[dir] == nil {
			byDir[dir] = &Folded{Path: dir, Counts: map[history.Effect]int{}, IsHeld: true}
			folded = append(folded, byDir[dir])
		}
		byDir[dir].Counts[c.Effect]++
	}
	return plain, folded
}
