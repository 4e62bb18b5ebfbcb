package launcher

import (
	"errors"
	"path/filepath"
	"time"

	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/project"
)

func (c *Cmd) pruneJournals() {
	if c.journalRoot != "" {
		_, _ = changes.Prune(project.Key(c.journalRoot), time.Now(), false) // contain cache prune reports failures.
	}
}

// FileChange is what a session has done to one path.
type FileChange struct {
	// Effect is added, modified, deleted or renamed.
	Effect string
	// Path is absolute. From is where a renamed file was.
	Path, From string
	IsDir      bool

	change *changes.Change
	root   string
}

// Patch returns the change as git apply takes it, with names from the project's root.
func (f FileChange) Patch() (string, error) {
	if f.change == nil || f.IsDir && !f.change.HadContents() {
		return "", nil
	}
	return changes.Patch(f.change, f.root)
}

func (c *Cmd) checkJournal() error {
	if c.ProcessState == nil || c.journalRoot == "" {
		return errors.New("launcher: there is no journal; " +
			"the command must have run to its end with Journal set, outside any session")
	}
	return nil
}

// Changes lists the paths that the finished session has changed, and that have not been put back.
func (c *Cmd) Changes() (all []FileChange, err error) {
	if err := c.checkJournal(); err != nil {
		return nil, err
	}
	j, err := changes.Find(c.session, c.journalRoot)
	if err != nil {
		return nil, err
	}
	list, err := changes.List(j)
	for _, each := range list {
		all = append(all, FileChange{string(each.Effect), each.Path, each.From, each.IsDir, each, c.journalRoot})
	}
	return all, err
}

// Undo puts back what the finished session changed, or only what lies at and beneath some paths. Relative paths start
// from Dir. A path that has changed again since the session is kept, and named in the error.
func (c *Cmd) Undo(paths ...string) error { return c.restore(false, paths) }

// Redo takes the latest Undo back.
func (c *Cmd) Redo() error { return c.restore(true, nil) }

func (c *Cmd) restore(isRedo bool, paths []string) error {
	if err := c.checkJournal(); err != nil {
		return err
	}
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return err
	}
	if paths, err = changes.Spellings(paths, dir); err != nil {
		return err
	}
	return changes.Restore(c.session, c.journalRoot, isRedo, paths)
}
