package launcher

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/contain/contain/internal/front/changes"
)

func (c *Cmd) pruneJournals() {
	if c.journalRoot != "" {
		changes.Tidy(c.journalRoot)
	}
}

// FileChange is what a session has done to one path.
type FileChange struct {
	// Effect is added, modified, deleted or renamed.
	Effect string
	// Path is absolute. From is where a renamed file or directory was.
	Path, From string
	IsDir      bool
	// IsHeld says that the real path is unchanged until Accept.
	IsHeld bool

	change *changes.Change
}

// Patch returns the change as git apply takes it, with names from the project's root. That of a held change has
// placeholders for the real file's secrets, and may name a path in .git or outside the project.
func (f FileChange) Patch() (string, error) {
	if f.change == nil {
		return "", nil
	}
	return f.change.Patch()
}

func (c *Cmd) checkJournal() error {
	if c.ProcessState == nil || c.journalRoot == "" {
		return errors.New("launcher: there is no journal; " +
			"the command must have run to its end with Journal set, outside any session")
	}
	return nil
}

// Changes lists the paths that the finished session has changed, and that have not been put back. After those
// come all of the project's held changes, whichever session made them, since Accept would publish all.
func (c *Cmd) Changes() (all []FileChange, err error) {
	if err := c.checkJournal(); err != nil {
		return nil, err
	}
	list, err := changes.OfSession(c.session)
	for _, each := range append(list, changes.Held(c.journalRoot, nil)...) {
		if !each.IsSetAside {
			all = append(all, FileChange{string(each.Effect), each.Path, each.From, each.IsDir, each.IsHeld, each})
		}
	}
	return all, err
}

// Checkpoint marks a point in the running session, which contain undo --since can go back to, and returns its number.
func (c *Cmd) Checkpoint(name string) (int, error) {
	r := c.remote.Load()
	if r == nil || c.journalRoot == "" {
		return 0, errors.New("launcher: a checkpoint needs a running command with Journal set, outside any session")
	}
	select {
	case <-c.hasSession:
		return changes.Checkpoint(c.session, c.journalRoot, name)
	case <-r.listening.Done():
		return 0, os.ErrProcessDone
	}
}

// Undo puts back what the finished session changed, or only what lies at and beneath some paths. Relative paths start
// from Dir. If someone else has changed one of the paths too, Undo changes nothing, and its error names each conflict.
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
	return changes.Restore(c.session, isRedo, paths)
}
