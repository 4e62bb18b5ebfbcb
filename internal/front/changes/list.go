package changes

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/lib/gitdir"
	"github.com/contain/contain/internal/lib/gitstate"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/room/journal/undo"
)

// Change is the net effect on one path.
type Change struct {
	Effect history.Effect `json:"change"`
	// Path is where the file is now, and From is where a renamed file was.
	Path  string `json:"path"`
	From  string `json:"from,omitempty"`
	IsDir bool   `json:"directory,omitempty"`
	// IsEdited says that a renamed file has other contents too.
	IsEdited bool `json:"edited,omitempty"`
	// IsStale says that someone has changed the path again since the session did.
	IsStale bool `json:"changed_since,omitempty"`
	// IsHeld says that the change waits for the user. IsSetAside says that sessions no longer see it, and then File is
	// where the held version lies.
	IsHeld     bool   `json:"held,omitempty"`
	IsSetAside bool   `json:"set_aside,omitempty"`
	File       string `json:"file,omitempty"`
	// Keys are the held settings of git's.
	Keys []string `json:"keys,omitempty"`

	of        history.Change
	listing   *Listing
	heldPatch func() (string, error)
}

// Listing is what a stretch of a session has changed, and has not been put back.
type Listing struct {
	Changes []*Change
	// Git has, by the path of a git directory, words for what has happened to its refs and its index.
	Git map[string][]string
	// Since is the checkpoint at which the stretch starts.
	Since int

	root   string
	header *format.Header
	survey *undo.Survey
}

// List compares the history with the disk, so what is as it was before the session is left out.
func List(o *format.Outline, stretch undo.Stretch) (*Listing, error) {
	survey, err := stretch.Survey(o)
	if err != nil {
		return nil, err
	}
	l := &Listing{Git: map[string][]string{}, Since: survey.Since, root: string(o.Project), survey: survey}
	l.header = &o.Header
	for _, of := range survey.RealChanges() {
		if !l.survey.IsWanted(of) {
			continue
		}
		c := &Change{Effect: of.Effect, Path: of.Path(), IsDir: of.IsDir(), of: of, listing: l}
		if c.IsStale = l.survey.IsStale(of.Slot); of.Effect == history.Renamed {
			c.From, c.IsEdited = of.From.OldPath(), of.Slot.Is.HasNewContents()
		}
		l.Changes = append(l.Changes, c)
	}
	for _, r := range survey.Repositories {
		if words := undo.Pending(r); words != nil {
			l.Git[r.Path()] = words
		}
	}
	return l, nil
}

// Select keeps what lies at and beneath some canonical paths.
func (l *Listing) Select(paths []string) {
	isNamed := func(canonical string) bool {
		contains := func(dir string) bool { return resolve.Within(canonical, dir) }
		return canonical != "" && slices.ContainsFunc(paths, contains)
	}
	l.Changes = slices.DeleteFunc(l.Changes, func(c *Change) bool {
		return !isNamed(c.Path) && !isNamed(c.From) && !isNamed(c.of.Slot.OldPath())
	})
	maps.DeleteFunc(l.Git, func(dir string, _ []string) bool { return !isNamed(dir) })
}

// Folded counts the changes beneath a git directory, or beneath a directory that git ignores.
type Folded struct {
	Path   string                 `json:"path"`
	Counts map[history.Effect]int `json:"counts"`
	// Git words what has happened to a git directory's refs and index.
	Git    []string `json:"git,omitempty"`
	IsHeld bool     `json:"held,omitempty"`
}

// Fold returns the changes to list one by one, and a line for each git directory. With foldsFiles it also counts there
// the files in git directories and in ignored ones, and drops each directory that came or went along with a listed
// path.
func (l *Listing) Fold(foldsFiles bool) (plain []*Change, folded []*Folded) {
	byDir := map[string]*Folded{}
	foldInto := func(dir string) *Folded {
		if byDir[dir] == nil {
			byDir[dir] = &Folded{Path: dir, Counts: map[history.Effect]int{}}
		}
		return byDir[dir]
	}
	for dir, words := range l.Git {
		foldInto(dir).Git = words
	}
	rules, implied := newIgnores(l.root, l.survey.History), map[string]bool{}
	isTracked := sync.OnceValue(l.tracked)
	for _, c := range l.Changes {
		dir := ""
		if r := c.of.Slot.Repository; foldsFiles && r != nil && !r.Dir.IsGone() {
			if c.of.From == nil || c.of.From.Repository == r {
				dir = r.Path()
			}
		} else if foldsFiles && (c.From == "" || rules.foldOf(c.From, c.IsDir) != "") {
			dir = rules.foldOf(c.Path, c.IsDir)
		}
		if dir != "" && c.Effect != history.Added && isTracked()(strings.TrimPrefix(c.Path, l.root+"/")) {
			dir = "" // git ignores no file that it tracks
		}
		if dir == "" {
			plain = append(plain, c)
		} else {
			foldInto(dir).Counts[c.Effect]++
		}
		implied[path.Dir(c.Path)], implied[path.Dir(cmp.Or(c.From, c.Path))] = foldsFiles, foldsFiles
	}
	isImplied := func(c *Change) bool {
		return c.IsDir && (c.Effect == history.Added || c.Effect == history.Deleted) && implied[c.Path]
	}
	byPath := func(a, b *Folded) int { return cmp.Compare(a.Path, b.Path) }
	return slices.DeleteFunc(plain, isImplied), slices.SortedFunc(maps.Values(byDir), byPath)
}

// tracked returns whether the project's index has a path. If the index cannot be read, it has none.
func (l *Listing) tracked() func(string) bool {
	if repository, err := gitstate.Open(gitdir.DirOf(l.root)); err == nil {
		if has, err := repository.Tracked(); err == nil {
			return has
		}
	}
	return func(string) bool { return false }
}

// SpellingsOfEach is how many names Spellings returns for one path.
const SpellingsOfEach = 2

// Spellings returns the names that a journal may have for the paths that a user gives.
func Spellings(paths []string, dir string) (names []string, err error) {
	for _, each := range paths {
		if each == "" {
			return nil, errors.New("a path cannot be empty")
		}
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

// IsInDotGit reports whether a path is at or beneath a .git, where git apply takes none.
func IsInDotGit(canonical string) bool { return strings.Contains(canonical+"/", "/.git/") }
