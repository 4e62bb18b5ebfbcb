package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/contain/contain/internal/convenience/changes"
	"github.com/contain/contain/internal/convenience/project"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/supervisor"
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
			c.journalKey, err = key, project.NoteUse(project.Journals(), root)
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
