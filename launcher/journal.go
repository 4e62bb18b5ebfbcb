package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/project"
)

// addJournal makes the directory of the project's journals, unless this is a dry run.
// Only a profile settles for having no journal.
func (c converter) addJournal(req *job.Request, isDry bool) (err error) {
	s := &c.rooms.Journal
	if c.JournalLimit < 0 {
		return errors.New("the journal's limit cannot be negative")
	} else if s.Wanted == nil || supervisor.InSession() || req.Mode == ModeLearn {
		return nil // such a session needs no directory, and the room says why it keeps no journal
	}
	root := project.Root(string(req.Dir))
	key := project.Key(root)
	if project.Journals() == "" {
		err = errors.New("set HOME or XDG_STATE_HOME")
	} else if !isDry {
		if err = os.MkdirAll(project.Journals()+"/"+key, 0o700); err == nil {
			c.journalKey, c.projectRoot, err = key, root, project.NoteUse(project.Journals(), root)
		}
	}
	switch {
	case err == nil:
		s.Dir, s.Caches, s.Project = job.Text(changes.Dir(key)), job.Text(project.Caches()), job.Text(root)
		s.Limit = cmp.Or(c.JournalLimit, changes.DefaultLimit)
	case s.Wanted.IsTyped:
		return fmt.Errorf("there is no place for the journal: %w", err)
	default:
		c.warnf("this session's changes cannot be undone, since there is no place for its journal: %v", err)
		s.Wanted = nil
	}
	return nil
}

func (c *Cmd) pruneJournals() {
	if c.journalKey != "" {
		_, _ = changes.Prune(c.journalKey, time.Now(), false) // contain cache prune says what fails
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
	if c.ProcessState == nil || c.journalKey == "" {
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
	j, err := changes.Find(c.session, c.projectRoot)
	if err != nil {
		return nil, err
	}
	list, err := changes.List(j)
	for _, each := range list {
		all = append(all, FileChange{string(each.Effect), each.Path, each.From, each.IsDir, each, c.projectRoot})
	}
	return all, err
}

// Undo puts back what the finished session changed, or only what lies at and beneath some paths, which start from Dir.
// It keeps a path that has changed again since, and names that path in the error.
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
	return changes.Restore(c.session, c.projectRoot, isRedo, paths)
}
