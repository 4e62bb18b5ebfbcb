package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/front/sessions"
	"github.com/contain/contain/internal/room/journal"
)

// journalled is a session's journal, and the paths in it that the user has named.
type journalled struct {
	*journal.Journal
	paths []string
}

func findJournal(id string, args []string) (j journalled, err error) {
	if supervisor.InSession() {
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
	j.Journal, err = changes.Find(id, changes.ProjectOf(here))
	return j, err
}

// name returns a path as it is printed: relative to the project's root, if the path is in the project.
func (j journalled) name(path string, isDir bool) string {
	if rest, ok := strings.CutPrefix(path, string(j.Project)+"/"); ok {
		path = rest
	} else if path == string(j.Project) {
		path = "."
	}
	if isDir {
		path += "/"
	}
	return report.Escape(path)
}

// sayNothingChanged points to the last session that did change something.
func (j journalled) sayNothingChanged(what string) {
	all, _ := changes.Of(string(j.Project)) // after a failure the hint is left out
	i := slices.IndexFunc(all, func(other *journal.Journal) bool {
		summary, _ := other.Summary()
		return summary.Paths > 0 && other.Started.Before(j.Started)
	})
	text := fmt.Sprintf("session %s has left %s", sessions.ShortID(j.Session), what)
	if i >= 0 && j.paths == nil {
		text += "; the one before is --session " + sessions.ShortID(all[i].Session)
	}
	say(text)
}

func defineChanges(flags *pflag.FlagSet) action {
	id := flags.String("session", "", "the session whose id starts with `ID`, and not the project's latest")
	showsAll := flags.Bool("all", false, "list what is in .git and in ignored directories too")
	asDiff := flags.Bool("diff", false, "print a patch that git apply takes")
	asJSON := flags.Bool("json", false, "print JSON")
	sessions := flags.Bool("sessions", false, "list the project's journals")
	return func(args []string) error {
		if *asDiff && *asJSON || *sessions && (flags.NFlag() > 1 || len(args) > 0) {
			return usageError("changes", "--diff does not go with --json, nor --sessions with anything else")
		}
		j, err := findJournal(*id, args)
		if err != nil {
			return err
		} else if *sessions {
			return printJournals(string(j.Project))
		}
		list, err := changes.List(j.Journal)
		if err != nil {
			return err
		}
		list = slices.DeleteFunc(list, func(c *changes.Change) bool {
			return j.paths != nil && !slices.ContainsFunc(j.paths, func(dir string) bool {
				return resolve.Within(c.Path, dir) || c.From != "" && resolve.Within(c.From, dir)
			})
		})
		var folded []*changes.Folded
		if !*showsAll && j.paths == nil {
			list, folded = changes.Fold(list, string(j.Project))
		}
		if *asJSON {
			return j.printJSON(list, folded)
		} else if len(list)+len(folded) == 0 {
			j.sayNothingChanged("no change")
		}
		out := bufio.NewWriter(os.Stdout)
		if *asDiff {
			err = j.writePatch(out, list, folded)
		} else {
			j.writeList(out, list, folded)
		}
		flushErr := out.Flush() // a patch that leaves a file out is still printed
		return cmp.Or(flushErr, err)
	}
}

func (j journalled) printJSON(list []*changes.Change, folded []*changes.Folded) error {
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
	return printJSON(map[string]any{
		"session": j.Session, "project": string(j.Project), "running": changes.IsRunning(j.Journal),
		"changes": entries, "folded": append([]*changes.Folded{}, folded...),
	})
}

func (j journalled) writeList(out io.Writer, list []*changes.Change, folded []*changes.Folded) {
	for _, c := range list {
		name := j.name(c.Path, c.IsDir)
		if c.From != "" {
			name = j.name(c.From, false) + " -> " + name
		}
		if c.IsStale {
			name += "  (changed again since)"
		}
		fmt.Fprintf(out, "%-8s  %s\n", c.Effect, name)
	}
	for _, f := range folded {
		n := f.Counts
		counts := report.Effects(n[journal.Added], n[journal.Modified], n[journal.Deleted], n[journal.Renamed])
		fmt.Fprintf(out, "%-8s  %s  (%s)\n", journal.Modified, j.name(f.Path, true), counts)
	}
}

// writePatch fails if it had to leave a file out.
func (j journalled) writePatch(out io.Writer, list []*changes.Change, folded []*changes.Folded) (failure error) {
	style, isShown := report.StyleFor(os.Stdout), term.IsTerminal(int(os.Stdout.Fd()))
	for _, c := range list {
		if c.IsDir && !c.HadContents() || strings.Contains(c.Path+"/", "/.git/") {
			continue
		}
		patch, err := changes.Patch(c, string(j.Project))
		if err != nil {
			warnf("the patch leaves out %s: %v", c.Path, err)
			failure = errNo
		} else if c.IsStale {
			warnf("the patch of %s includes what was changed since the session", c.Path)
		}
		if isShown {
			patch = style.Patch(patch)
		}
		fmt.Fprint(out, patch)
	}
	for _, f := range folded {
		if filepath.Base(f.Path) != ".git" {
			say(fmt.Sprintf("the patch leaves out the ignored %s; --all includes it", f.Path))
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
			paths = map[bool]string{true: "running", false: "killed"}[changes.IsRunning(j)]
		}
		started := j.Started.Local().Format(time.DateTime)
		command := report.Shorten(report.QuoteAll(j.Command), maxCommand)
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", sessions.ShortID(j.Session), started, paths, command)
	}
	return table.Flush()
}
