package changes

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/room/journal"
)

// Change is the net effect on one path.
type Change struct {
	Effect journal.Effect `json:"change"`
	// Path is where the file is now, and From is where a renamed file was.
	Path  string `json:"path"`
	From  string `json:"from,omitempty"`
	IsDir bool   `json:"directory,omitempty"`
	// IsStale says that the path has changed again since the session ended.
	IsStale bool `json:"changed_since,omitempty"`

	// before is a file with the earlier contents, or "".
	before               string
	oldMode, newMode     uint32
	oldTarget, newTarget journal.Name
	oldID, newID         resolve.ID
}

// List compares each journalled path with what it holds now. So what has been undone is left out.
func List(j *journal.Journal) (all []*Change, err error) {
	livesAt := map[resolve.ID]string{}
	err = j.Each(func(e *journal.Original, end *journal.End) error {
		if e.Path == "" || end != nil && end.IsSame {
			return nil
		}
		now, _ := journal.Look(string(e.Path)) // the state says that it is unknown
		effect := journal.EffectOf(e, &now, j.HasSameContents(e, &now))
		if effect == journal.Unchanged {
			return nil
		}
		c := &Change{
			Effect: effect, Path: string(e.Path), IsDir: now.IsDir() || !now.Exists() && e.IsDir(),
			oldMode: e.Mode, newMode: now.Mode, oldTarget: e.Target, newTarget: now.Target, newID: now.ID(),
			IsStale: hasChangedSince(end, &now),
		}
		if c.IsStale && !e.Exists() && !end.Exists() {
			return nil // the session made and removed it, and this one is somebody else's
		}
		if j.IsMoved(e) {
			c.oldID = e.ID()
		} else if e.IsFile() {
			c.before = j.Contents(e.File)
		}
		all = append(all, c)
		if now.IsFile() {
			livesAt[now.ID()] = c.Path
		}
		return nil
	})
	slices.SortFunc(all, func(a, b *Change) int { return strings.Compare(a.Path, b.Path) })
	return pairRenames(all, livesAt), err
}

func hasChangedSince(end *journal.End, now *journal.State) bool {
	if end == nil || end.IsUnknown {
		return false
	}
	isRewritten := now.IsFile() && (end.Modified != now.Modified || end.Size != now.Size)
	return isRewritten || end.Mode != now.Mode || end.Target != now.Target
}

func pairRenames(all []*Change, livesAt map[resolve.ID]string) []*Change {
	gone := map[resolve.ID]*Change{}
	for _, c := range all {
		if c.oldID == (resolve.ID{}) {
			continue
		}
		c.before = livesAt[c.oldID]
		if c.Effect == journal.Deleted {
			gone[c.oldID] = c
		}
	}
	for _, c := range all {
		if from := gone[c.newID]; from != nil && c.Effect == journal.Added {
			c.Effect, c.From, c.oldMode, from.Effect = journal.Renamed, from.Path, from.oldMode, journal.Unchanged
			delete(gone, c.newID)
		}
	}
	return slices.DeleteFunc(all, func(c *Change) bool { return c.Effect == journal.Unchanged })
}

// Folded counts the changes beneath a .git directory, or beneath a directory that git ignores.
type Folded struct {
	Path   string                 `json:"path"`
	Counts map[journal.Effect]int `json:"counts"`
}

// Fold takes the changes in .git and in ignored directories out of a list. It also drops each directory that was added
// or deleted along with a listed path.
func Fold(all []*Change, root string) (plain []*Change, folded []*Folded) {
	rules, byDir, implied := newIgnores(root), map[string]*Folded{}, map[string]bool{}
	for _, c := range all {
		dir := rules.foldOf(c.Path, c.IsDir)
		if dir == "" || c.From != "" && rules.foldOf(c.From, false) == "" {
			plain = append(plain, c)
		} else {
			if byDir[dir] == nil {
				byDir[dir] = &Folded{dir, map[journal.Effect]int{}}
				folded = append(folded, byDir[dir])
			}
			byDir[dir].Counts[c.Effect]++
		}
		implied[path.Dir(c.Path)], implied[path.Dir(cmp.Or(c.From, c.Path))] = true, true
	}
	isImplied := func(c *Change) bool { return c.IsDir && c.Effect != journal.Modified && implied[c.Path] }
	return slices.DeleteFunc(plain, isImplied), folded
}

// HadContents reports whether the path was a file or a symlink.
func (c *Change) HadContents() bool {
	return c.oldMode&unix.S_IFMT == unix.S_IFREG || c.oldTarget != ""
}

// Spellings returns the names that a journal may have for the paths that a user gives.
func Spellings(paths []string, dir string) (names []string, err error) {
	for _, each := range paths {
		// The name is kept unresolved too, since the session may have replaced an ancestor directory by a symlink.
		name, err := profile.Absolute(each, resolve.Canonical(dir))
		if err != nil {
			return nil, err
		}
		name = path.Clean(name)
		names = append(names, name, path.Join(resolve.Canonical(path.Dir(name)), path.Base(name)))
	}
	return names, nil
}
