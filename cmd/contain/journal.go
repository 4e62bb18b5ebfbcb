package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/front/sessions"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/undo"
)

// journalFlags are those with which contain changes and contain undo choose a session, and a part of its work.
type journalFlags struct {
	flags   *pflag.FlagSet
	session string
	stretch undo.Stretch
}

func defineJournalFlags(flags *pflag.FlagSet) *journalFlags {
	f := &journalFlags{flags: flags}
	flags.StringVar(&f.session, "session", "", "the session whose id starts with `ID`, and not the project's latest")
	flags.BoolVar(&f.stretch.IsLast, "last", false, "only the newest part between checkpoints that changed something")
	flags.Func("since", "only what was changed after checkpoint `N`", func(text string) (err error) {
		if f.stretch.Since, err = strconv.Atoi(text); err != nil {
			return errors.New("expected a checkpoint's number, as contain changes --checkpoints lists it")
		}
		return nil
	})
	return f
}

func (f *journalFlags) hasStretch() bool { return f.stretch.IsLast || f.flags.Changed("since") }

// journalled is a session's journal, and the paths in it that the user has named.
type journalled struct {
	*format.Journal
	// root is the project, which is all that is set if the project has no journal.
	root  string
	paths []string
}

func (f *journalFlags) find(command string, purpose changes.Purpose, args []string) (j journalled, err error) {
	if f.stretch.IsLast && f.flags.Changed("since") {
		return j, usageError(command, "--last does not go with --since")
	} else if f.session == "" && f.flags.Changed("session") {
		return j, usageError(command, "--session needs an ID")
	} else if supervisor.InSession() {
		return j, errors.New("only the user can see and undo changes, and not from inside a session")
	}
	here, err := workingDir()
	if err != nil {
		return j, err
	}
	here = resolve.Canonical(here)
	if j.paths, err = changes.Spellings(args, here); err != nil {
		return j, err
	}
	if j.root = changes.ProjectOf(here); f.session != "" {
		j.Journal, err = changes.Find(f.session)
	} else {
		if f.hasStretch() {
			purpose = changes.ForParts
		}
		var overlapping []*format.Journal
		j.Journal, overlapping, err = changes.Latest(j.root, purpose)
		j.nameOthers(overlapping)
	}
	if j.Journal != nil {
		j.root = string(j.Project)
	}
	return j, err
}

func (j journalled) nameOthers(overlapping []*format.Journal) {
	const maxNamed = 3
	var names []string
	for _, other := range overlapping[:min(len(overlapping), maxNamed)] {
		names = append(names, describeSession(other))
	}
	if more := len(overlapping) - maxNamed; more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	if names != nil {
		say(fmt.Sprintf("this is %s; %s ran at the same time, and --session chooses",
			describeSession(j.Journal), strings.Join(names, ", ")))
	}
}

func describeSession(j *format.Journal) string {
	const maxShown = 40
	if j.Command == nil {
		return "session " + sessions.ShortID(j.Session)
	}
	command := report.Shorten(report.QuoteAll(j.Command), maxShown)
	return fmt.Sprintf("session %s (%s)", sessions.ShortID(j.Session), command)
}

// describeCheckpoint returns "" for the start of a session.
func describeCheckpoint(start *format.Section) string {
	if start == nil || start.Number == 0 {
		return ""
	} else if start.Name == "" {
		return fmt.Sprintf("checkpoint %d", start.Number)
	}
	return fmt.Sprintf("checkpoint %d (%s)", start.Number, start.Name)
}

// name returns a path as it is printed: relative to the project's root, if the path is in the project.
func (j journalled) name(path string, isDir bool) string {
	if rest, ok := strings.CutPrefix(path, j.root+"/"); ok {
		path = rest
	} else if path == j.root {
		path = "."
	}
	if isDir {
		path += "/"
	}
	return report.Escape(path)
}

// sayNothingChanged says where it has looked. It points to the session before, if all of this one was meant.
func (j journalled) sayNothingChanged(what string, since *format.Section) {
	text := fmt.Sprintf("session %s has left %s", sessions.ShortID(j.Session), what)
	var names []string
	for _, path := range slices.Compact(slices.Clone(j.paths)) {
		name := j.name(path, false)
		if _, err := os.Lstat(path); err != nil {
			name += " (which does not exist)"
		}
		names = append(names, name)
	}
	if names != nil {
		text += " at " + strings.Join(names, ", ")
	}
	checkpoint := describeCheckpoint(since)
	if checkpoint != "" {
		text += " since " + checkpoint
	}
	all, _ := changes.Of(j.root) // after a failure the hint is left out
	i := slices.IndexFunc(all, func(each *format.Journal) bool { return each.Dir == j.Dir })
	if i+1 < len(all) && checkpoint == "" && names == nil {
		text += "; the one before is --session " + sessions.ShortID(all[i+1].Session)
	}
	say(text)
}

// explainInUse words the error of a journal that another process has kept locked.
func (j journalled) explainInUse(err error) error {
	if !errors.Is(err, format.ErrInUse) {
		return err
	}
	return fmt.Errorf("session %s is being undone, or was stopped in the middle of a change; try again later",
		sessions.ShortID(j.Session))
}
