package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/front/sessions"
	"github.com/contain/contain/internal/room/journal"
	"github.com/contain/contain/internal/room/journal/format"
	"github.com/contain/contain/internal/room/journal/history"
	"github.com/contain/contain/internal/room/journal/undo"
)

type changesFlags struct {
	*journalFlags
	showsAll, asDiff, asJSON, listsSessions, listsCheckpoints bool
}

func defineChanges(flags *pflag.FlagSet) action {
	f := changesFlags{journalFlags: defineJournalFlags(flags)}
	flags.BoolVar(&f.showsAll, "all", false, "list what is in .git and in ignored directories too")
	flags.BoolVar(&f.asDiff, "diff", false, "print a patch that git apply takes")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	flags.BoolVar(&f.listsSessions, "sessions", false, "list the project's journals")
	flags.BoolVar(&f.listsCheckpoints, "checkpoints", false, "list the session's checkpoints, and what followed each")
	return func(args []string) error { return f.run(args) }
}

func (f *changesFlags) run(args []string) error {
	purpose := changes.ForAll
	switch {
	case f.asDiff && f.asJSON || f.listsSessions && (f.flags.NFlag() > 1 || len(args) > 0):
		return usageError("changes", "--diff does not go with --json, nor --sessions with anything else")
	case f.listsCheckpoints && (f.asDiff || f.showsAll || f.hasStretch() || len(args) > 0):
		return usageError("changes", "--checkpoints goes only with --session and --json")
	case f.listsCheckpoints:
		purpose = changes.ForParts
	case f.listsSessions:
		purpose = changes.ForListing
	}
	j, err := f.find("changes", purpose, args)
	lacksJournal := errors.Is(err, changes.ErrNoChange) || errors.Is(err, changes.ErrNoJournal)
	if lacksJournal && purpose == changes.ForAll && f.session == "" && !f.hasStretch() {
		if held := changes.Held(j.root, j.paths); held != nil {
			return f.print(j, 0, nil, nil, held)
		}
	}
	switch {
	case errors.Is(err, changes.ErrNoChange) && f.asJSON:
		return j.printJSON(0, nil, nil)
	case errors.Is(err, changes.ErrNoChange):
		say(err.Error())
		return nil
	case err != nil:
		return err
	case f.listsSessions:
		return printJournals(j.root)
	}
	outline, err := undo.Read(j.Journal)
	if err != nil {
		return j.explainInUse(err)
	} else if f.listsCheckpoints {
		return j.printCheckpoints(outline, f.asJSON)
	}
	return f.printChanges(j, outline)
}

func (f *changesFlags) printChanges(j journalled, outline *format.Outline) error {
	listing, err := changes.List(outline, f.stretch)
	if err != nil {
		return err
	} else if j.paths != nil {
		listing.Select(j.paths)
	}
	list, folded := listing.Fold(!f.showsAll && j.paths == nil)
	held := changes.Held(j.root, j.paths)
	if f.session != "" || f.hasStretch() {
		held = listing.Touched(held)
	}
	switch checkpoint := describeCheckpoint(outline.Start(listing.Since)); {
	case f.asJSON:
	case len(list)+len(folded)+len(held) == 0:
		j.sayNothingChanged("no change", outline.Start(listing.Since))
	case checkpoint != "":
		say("since " + checkpoint)
	}
	return f.print(j, listing.Since, list, folded, held)
}

// print puts the held changes after the real ones. A patch leaves none of them out for being many.
func (f *changesFlags) print(
	j journalled, since int, list []*changes.Change, folded []*changes.Folded, held []*changes.Change,
) (err error) {
	if !f.showsAll && j.paths == nil && !f.asDiff {
		var dirs []*changes.Folded
		held, dirs = changes.FoldHeld(held)
		folded = append(folded, dirs...)
	}
	if list = append(list, held...); f.asJSON {
		return j.printJSON(since, list, folded)
	}
	out := bufio.NewWriter(os.Stdout)
	if f.asDiff {
		err = j.writePatch(out, list, folded)
	} else {
		j.writeList(out, list, folded)
	}
	flushErr := out.Flush() // a patch that leaves a file out is still printed
	return cmp.Or(flushErr, err)
}

func (j journalled) printJSON(since int, list []*changes.Change, folded []*changes.Folded) error {
	type entry struct {
		*changes.Change
		// JSON cannot carry a name that is not UTF-8.
		PathBytes []byte `json:"path_bytes,omitempty"`
	}
	entries := []entry{}
	for _, c := range list {
		next := entry{Change: c}
		if !utf8.ValidString(c.Path) {
			next.PathBytes = []byte(c.Path)
		}
		entries = append(entries, next)
	}
	object := j.jsonObject()
	object["changes"], object["folded"] = entries, append([]*changes.Folded{}, folded...)
	if since > 0 {
		object["since"] = since
	}
	return printJSON(object)
}

func (j journalled) jsonObject() map[string]any {
	if j.Journal == nil {
		return map[string]any{"session": "", "project": j.root, "running": false}
	}
	return map[string]any{"session": j.Session, "project": j.root, "running": j.IsRunning()}
}

func (j journalled) writeList(out io.Writer, list []*changes.Change, folded []*changes.Folded) {
	for _, c := range list {
		name := j.name(c.Path, c.IsDir)
		if c.From != "" {
			name = j.name(c.From, c.IsDir) + " -> " + name
		}
		if c.IsEdited {
			name += "  (and modified)"
		}
		if c.IsStale {
			name += "  (changed again since)"
		}
		fmt.Fprintf(out, "%-8s  %s%s\n", c.Effect, name, report.Escape(heldRemark(c)))
	}
	for _, f := range folded {
		n := f.Counts
		words := slices.Clone(f.Git)
		if len(n) > 0 {
			counts := report.Effects(n[history.Added], n[history.Modified], n[history.Deleted], n[history.Renamed])
			words = append(words, counts)
		}
		summary := report.Escape(strings.Join(words, ", "))
		if f.IsHeld {
			summary = "held: " + summary
		}
		fmt.Fprintf(out, "%-8s  %s  (%s)\n", history.Modified, j.name(f.Path, true), summary)
	}
}

func heldRemark(c *changes.Change) string {
	switch {
	case c.File != "":
		return "  (set aside; the held version is " + c.File + ")"
	case c.IsSetAside:
		return "  (set aside)"
	case c.Keys != nil:
		return "  (held: " + strings.Join(c.Keys, ", ") + ")"
	case c.IsHeld:
		return "  (held)"
	}
	return ""
}

// writePatch fails if it had to leave a file out.
func (j journalled) writePatch(out io.Writer, list []*changes.Change, folded []*changes.Folded) (failure error) {
	style, isShown := report.StyleFor(os.Stdout), term.IsTerminal(int(os.Stdout.Fd()))
	for _, c := range list {
		if c.IsSetAside {
			say("the patch leaves out the version of " + c.Path + " that was set aside")
			continue
		} else if !c.IsHeld && changes.IsInDotGit(c.Path) && changes.IsInDotGit(cmp.Or(c.From, c.Path)) {
			continue
		}
		patch, err := c.Patch()
		if err != nil {
			warnf("the patch leaves out %s: %v", c.Path, err)
			failure = errNo
		} else if c.HasOthersWork() {
			warnf("the patch of %s includes what someone else has changed", c.Path)
		}
		if isShown {
			patch = style.Patch(patch)
		}
		fmt.Fprint(out, patch)
	}
	for _, f := range folded {
		if len(f.Counts) > 0 && !changes.IsInDotGit(f.Path) {
			say("the patch leaves out " + f.Path + ", which is ignored or is a git directory; --all includes it")
		}
	}
	return failure
}

func printJournals(root string) error {
	all, err := changes.Of(root)
	if err != nil {
		return err
	}
	table := report.NewTable(os.Stdout)
	fmt.Fprintln(table, "ID\tSTARTED\tPATHS\tCOMMAND")
	for _, j := range all {
		summary, isSealed := j.Summary()
		paths := fmt.Sprint(summary.Paths)
		if !isSealed {
			paths = map[bool]string{true: "running", false: "killed"}[j.IsRunning()]
		}
		started := j.Started.Local().Format(time.DateTime)
		command := report.Shorten(report.QuoteAll(j.Command), maxCommand)
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", sessions.ShortID(j.Session), started, paths, command)
	}
	return table.Flush()
}

// checkpoint is a line of contain changes --checkpoints.
type checkpoint struct {
	Number       int       `json:"number"`
	Name         string    `json:"name"`
	Time         time.Time `json:"time"`
	IsFromInside bool      `json:"inside"`
	IsUndone     bool      `json:"undone"`
	// Changes are those from this checkpoint to the next.
	Changes *esauth.Changes `json:"changes"`
}

func (j journalled) printCheckpoints(outline *format.Outline, asJSON bool) error {
	var all []checkpoint
	for _, part := range history.Parts(outline) {
		h, err := part.History()
		if err != nil {
			return err
		}
		start := part.Start
		all = append(all, checkpoint{
			Number: start.Number, Name: string(start.Name), Time: start.Time, IsFromInside: start.IsFromInside,
			IsUndone: part.IsUndone, Changes: journal.Tally(h),
		})
	}
	if asJSON {
		object := j.jsonObject()
		object["checkpoints"] = all
		return printJSON(object)
	}
	all[0].Name = "(start)"
	table := report.NewTable(os.Stdout)
	fmt.Fprintln(table, "N\tTIME\tNAME\tCHANGED AFTER IT")
	for _, c := range all {
		changed := cmp.Or(strings.TrimPrefix(report.Changes(c.Changes), "files: "), "nothing")
		if c.IsUndone {
			changed += " (undone)"
		}
		when, name := c.Time.Local().Format(time.DateTime), report.Escape(cmp.Or(c.Name, "-"))
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\n", c.Number, when, name, report.Escape(changed))
	}
	return table.Flush()
}
