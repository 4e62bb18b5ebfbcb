package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/room/journal/undo"
)

// maxTold is how many restored paths are named, and maxVersions how many earlier versions of each. A dry run names all.
const maxTold, maxVersions = 20, 3

func defineUndo(flags *pflag.FlagSet) action {
	var options undo.Options
	chosen := defineJournalFlags(flags)
	flags.BoolVar(&options.IsRedo, "redo", false, "take the latest undo back")
	flags.BoolVar(&options.Force, "force", false, "go on in spite of conflicts; --redo brings back what that replaces")
	flags.BoolVar(&options.DryRun, "dry-run", false, "list what would be done, and do nothing")
	return func(args []string) error {
		purpose := changes.ForAll
		if options.IsRedo {
			if purpose = changes.ForRedo; chosen.hasStretch() {
				return usageError("undo", "--redo does not go with --last or --since")
			}
		}
		j, err := chosen.find("undo", purpose, args)
		if errors.Is(err, changes.ErrNoChange) && !options.IsRedo {
			say(err.Error() + ", so there is nothing to restore")
			return nil
		} else if err != nil {
			return err
		}
		options.Stretch, options.Paths, options.Progress = chosen.stretch, j.paths, progress()
		// Ctrl-C ends the undo between two steps, so that it leaves no lock of git's behind.
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		result, err := changes.Undo(ctx, j.Journal, options)
		switch {
		case ctx.Err() != nil && err != nil:
			return errors.New("interrupted; run the same command again to finish, or contain undo --redo to go back")
		case errors.Is(err, undo.ErrNoUndo):
			return fmt.Errorf("%w; --session chooses another", err)
		case result == nil:
			return j.explainInUse(err)
		case len(result.Outcomes) == 0:
			j.sayNothingChanged("nothing to restore", result.Since)
			return err
		}
		if result.IsGuessed {
			warn("the session was killed, so what was changed between then and the first undo is taken for its work; " +
				"--redo brings all back")
		}
		for _, name := range j.unknownPaths(result.Outcomes) {
			warnf("%s does not exist, and the session has left nothing to restore there", name)
		}
		tellErr := j.tellResult(result, options) // a failed undo may have restored some paths
		return cmp.Or(err, tellErr)
	}
}

// unknownPaths returns the named paths that look like slips of the keyboard.
func (j journalled) unknownPaths(outcomes []undo.Outcome) (names []string) {
	for spellings := range slices.Chunk(j.paths, changes.SpellingsOfEach) {
		isKnown := func(path string) bool {
			_, err := os.Lstat(path)
			return err == nil || slices.ContainsFunc(outcomes, func(o undo.Outcome) bool {
				isRelated := func(other string) bool {
					return other != "" && (resolve.Within(other, path) || resolve.Within(path, other))
				}
				return isRelated(o.Path) || isRelated(o.To)
			})
		}
		if !slices.ContainsFunc(spellings, isKnown) {
			names = append(names, j.name(spellings[0], false))
		}
	}
	return names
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

func (j journalled) tellResult(result *undo.Result, options undo.Options) error {
	out := bufio.NewWriter(os.Stdout)
	isPlan := options.DryRun || result.IsRefused
	done, untold, conflicts, firm := 0, 0, 0, 0
	for _, o := range bulkLast(result.Outcomes) {
		if o.Trouble == nil {
			if done++; done <= maxTold || options.DryRun || o.Versions != nil {
				fmt.Fprintln(out, j.actionLine(o, isPlan, options.IsRedo))
				tellVersions(out, o.Versions, options.DryRun)
			} else {
				untold++
			}
			continue
		}
		label := "kept"
		if o.Trouble.IsConflict && result.IsRefused {
			if label, conflicts = "conflict", conflicts+1; o.Trouble.IsFirm {
				firm++
			}
		}
		fmt.Fprintf(out, "%s  %s: %s\n", label, j.outcomeName(o), report.Escape(o.Trouble.Reason))
		tellVersions(out, o.Versions, options.DryRun)
	}
	if untold > 0 {
		fmt.Fprintf(out, "and %d more\n", untold)
	}
	if err := out.Flush(); err != nil {
		return err
	}
	switch {
	case result.IsRefused:
		say(refusal(conflicts, firm, done, options.IsRedo))
	case done > 0 && !isPlan && !options.IsRedo:
		when := "before " + describeSession(j.Journal)
		if checkpoint := describeCheckpoint(result.Since); checkpoint != "" {
			when = "at " + checkpoint
		}
		say(fmt.Sprintf("%s put back as %s; contain undo --redo reverses that", report.Count(done, "path"), when))
	}
	if !isPlan && j.Store().IsDiskFull() {
		say("the disk is still full, since what undo removes is kept for --redo; " +
			"contain cache prune --days 0 removes every project's journals and caches")
	}
	if !result.IsComplete() {
		return errNo
	}
	return nil
}

func tellVersions(out io.Writer, versions []string, areAll bool) {
	for i, path := range versions {
		if i == maxVersions && !areAll {
			fmt.Fprintf(out, "  and %d more, which --dry-run names\n", len(versions)-i)
			return
		}
		fmt.Fprintf(out, "  an earlier version is %s\n", report.Escape(path))
	}
}

func refusal(conflicts, firm, others int, isRedo bool) string {
	reverse := "--redo"
	if isRedo {
		reverse = "the next undo"
	}
	text := "nothing was changed, because of " + report.Count(conflicts, "conflict")
	switch {
	case firm < conflicts && others > 0:
		return text + "; name the paths to undo, or add --force, which " + reverse + " can take back"
	case firm < conflicts:
		return text + "; --force goes on, and " + reverse + " can take that back"
	case others > 0:
		return text + "; name the paths to undo, or add --force to undo all but those in conflict"
	}
	return text
}

// bulkLast puts the troubles first, and a repository's own files and installed packages last.
func bulkLast(all []undo.Outcome) []undo.Outcome {
	ranks := make([][]undo.Outcome, 3)
	for _, o := range all {
		rank, isGits := 1, o.Git == nil && (o.IsInRepository || changes.IsInDotGit(o.Path))
		if o.Trouble != nil {
			rank = 0
		} else if isGits || strings.Contains(o.Path+"/", "/node_modules/") {
			rank = 2
		}
		ranks[rank] = append(ranks[rank], o)
	}
	return slices.Concat(ranks...)
}

func (j journalled) outcomeName(o undo.Outcome) string {
	if o.IsHeld {
		return j.name(o.Path, o.IsDir) + "  (held)"
	}
	return j.name(o.Path, o.IsDir)
}

func (j journalled) actionLine(o undo.Outcome, isPlan, isRedo bool) string {
	verb := map[undo.Action]string{undo.Restore: "restore", undo.Remove: "remove", undo.Rename: "rename"}[o.Action]
	line := verb + "d  "
	if isPlan {
		line = "would " + verb + "  "
	}
	line += j.outcomeName(o)
	switch {
	case o.Action == undo.Rename:
		line += " -> " + j.name(o.To, o.IsDir)
	case o.Git != nil && isRedo:
		line += "  (" + report.Escape(strings.Join(o.Git, ", ")) + ")"
	case o.Git != nil:
		line += "  (taking back: " + report.Escape(strings.Join(o.Git, ", ")) + ")"
	case o.IsInherited:
		line += "  (as it was last changed outside the session)"
	}
	return line
}
