package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/room/journal"
	"github.com/contain/contain/internal/room/journal/undo"
)

// addJournal makes the directory of the project's journals, unless this is a dry run. Only a profile settles for having none.
func (c *Cmd) addJournal(req *job.Request, isDry bool) error {
	all := c.allSettings()
	i := slices.IndexFunc(all, func(p SettingProfile) bool { return p.Journal })
	switch {
	case c.JournalLimit < 0:
		return errors.New("the journal's limit cannot be negative")
	case i < 0:
		return nil
	case supervisor.InSession() || req.Mode == ModeLearn:
		if c.Journal {
			c.warn("this session keeps no journal: one is kept only by an outermost session that is enforced, for all inside it")
		}
		return nil
	}
	root := project.Root(string(req.Dir))
	key := project.Key(root)
	var err error
	if project.Journals() == "" {
		err = errors.New("set HOME or XDG_STATE_HOME")
	} else if !isDry {
		if err = os.MkdirAll(project.Journals()+"/"+key, 0o700); err == nil {
			c.journalKey, c.projectRoot, err = key, root, project.NoteUse(project.Journals(), root)
		}
	}
	switch {
	case err == nil:
		req.Journal = &job.Journal{
			Dir: job.Text(changes.Dir(key)), Caches: job.Text(project.Caches()), Project: job.Text(root), Origin: job.Text(all[i].Name),
			Limit: cmp.Or(c.JournalLimit, changes.DefaultLimit),
		}
	case c.Journal:
		return fmt.Errorf("there is no place for the journal: %w", err)
	default:
		c.warn("this session's changes cannot be undone, since there is no place for its journal: " + err.Error())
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

func (c *Cmd) findJournal() (*journal.Journal, error) {
	if c.ProcessState == nil || c.journalKey == "" {
		return nil, errors.New("launcher: there is no journal; the command must have run to its end with Journal set, outside any session")
	}
	return changes.Find(c.session, c.projectRoot)
}

// Changes lists the paths that the finished session has changed, and that have not been put back.
func (c *Cmd) Changes() (all []FileChange, err error) {
	j, err := c.findJournal()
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
// It keeps a path that has changed again since, and names it in the error.
func (c *Cmd) Undo(paths ...string) error { return c.restore(undo.Undo, paths) }

// Redo takes the latest Undo back.
func (c *Cmd) Redo() error { return c.restore(undo.Redo, nil) }

func (c *Cmd) restore(action func(*journal.Journal, undo.Options) (undo.Result, error), paths []string) error {
	j, err := c.findJournal()
	if err != nil {
		return err
	}
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return err
	}
	var options undo.Options
	if options.Paths, err = changes.Spellings(paths, dir); err != nil {
		return err
	}
	result, err := action(j, options)
	for _, outcome := range result.Outcomes {
		if outcome.Err != nil {
			err = errors.Join(err, fmt.Errorf("%s is kept: %w", outcome.Path, outcome.Err))
		}
	}
	return err
}
