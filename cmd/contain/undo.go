package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/front/sessions"
	"github.com/contain/contain/internal/room/journal"
	"github.com/contain/contain/internal/room/journal/undo"
)

// maxTold is how many restored paths are named. A dry run names them all.
const maxTold = 20

func defineUndo(flags *pflag.FlagSet) action {
	var options undo.Options
	id := flags.String("session", "", "the session whose id starts with `ID`, and not the project's latest")
	redo := flags.Bool("redo", false, "take the latest undo back")
	flags.BoolVar(&options.Force, "force", false,
		"restore a path that has changed since, too; --redo brings that change back")
	flags.BoolVar(&options.DryRun, "dry-run", false, "list what would be done, and do nothing")
	return func(args []string) error {
		j, err := findJournal(*id, args)
		if err != nil {
			return err
		}
		options.Paths, options.Progress = j.paths, progress()
		restore := undo.Undo
		if *redo {
			restore = undo.Redo
		}
		result, err := restore(j.Journal, options)
		if errors.Is(err, journal.ErrInUse) {
			id := sessions.ShortID(j.Session)
			return fmt.Errorf("session %s is still running, or is being undone; wait for its end", id)
		} else if result.IsLate {
			warn("the session was killed, so what was changed between then and the first undo is taken for its work; " +
				"--redo brings all back")
		}
		for _, dir := range result.Repositories {
			say(fmt.Sprintf("git has used %s since, so what the session added to its objects stays", dir))
		}
		if err == nil && len(result.Outcomes) == 0 {
			j.sayNothingChanged("nothing to restore")
		}
		tellErr := j.tellOutcomes(result.Outcomes, options.DryRun, *redo) // a failed undo may have restored some paths
		return cmp.Or(err, tellErr)
	}
}

// progress says how far the work is, every few seconds.
func progress() func(done, all int) {
	const interval = 2 * time.Second
	next := time.Now().Add(interval)
	return func(done, all int) {
		if time.Now().After(next) {
			say(fmt.Sprintf("%d%% restored", 100*done/all))
			next = time.Now().Add(interval)
		}
	}
}

func (j journalled) tellOutcomes(all []undo.Outcome, isDry, wasRedo bool) error {
	out := bufio.NewWriter(os.Stdout)
	verbs := map[bool]string{false: "restored", true: "removed"}
	if isDry {
		verbs = map[bool]string{false: "would restore", true: "would remove"}
	}
	// A repository's own files and installed packages come last.
	isBulk := func(o undo.Outcome) bool {
		return strings.Contains(o.Path+"/", "/.git/") || strings.Contains(o.Path+"/", "/node_modules/")
	}
	plain := slices.DeleteFunc(slices.Clone(all), isBulk)
	all = append(plain, slices.DeleteFunc(all, func(o undo.Outcome) bool { return !isBulk(o) })...)
	done, changed := 0, 0
	for _, o := range all {
		if errors.Is(o.Err, undo.ErrChanged) {
			changed++
		}
		if o.Err != nil {
			fmt.Fprintf(out, "kept  %s: %s\n", j.name(o.Path, o.IsDir), report.Escape(o.Err.Error()))
		} else if done++; done <= maxTold || isDry {
			fmt.Fprintf(out, "%s  %s\n", verbs[o.IsRemoved], j.name(o.Path, o.IsDir))
		}
	}
	if done > maxTold && !isDry {
		fmt.Fprintf(out, "and %d more\n", done-maxTold)
	}
	if err := out.Flush(); err != nil {
		return err
	}
	if done > 0 && !isDry && !wasRedo {
		say(report.Count(done, "path") + " put back; contain undo --redo reverses that")
	}
	if changed > 0 {
		say(report.Count(changed, "path") + " changed since; --force restores those too")
	}
	if done < len(all) {
		return errNo
	}
	return nil
}
