package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/front/report"
)

func defineCache(flags *pflag.FlagSet) action {
	days := flags.Uint("days", 30, "with prune, keep what was used in the last `N` days")
	dryRun := flags.Bool("dry-run", false, "list what would be removed, and remove nothing")
	asJSON := flags.Bool("json", false, "print JSON")
	return func(args []string) error {
		all, err := project.List()
		if err != nil {
			return fmt.Errorf("cannot list the caches: %w", err)
		}
		var chosen []*project.Kept
		switch verb := append(args, "list")[0]; {
		case verb == "list" && len(args) <= 1:
			return printKept(all, *asJSON)
		case verb == "prune" && len(args) == 1:
			chosen = stale(all, time.Now().AddDate(0, 0, -int(min(*days, 1<<16))))
		case verb == "clear" && len(args) <= 2:
			if chosen, err = keptFor(all, append(args, ".")[1]); err != nil {
				return err
			}
		case verb == "list" || verb == "prune" || verb == "clear":
			return usageError("cache", "too many arguments")
		default:
			return unknownWord("action", verb, []string{"list", "prune", "clear"})
		}
		for _, k := range chosen {
			if !*dryRun {
				err = errors.Join(err, k.Remove())
			}
		}
		journals, failure := pruneJournals(all, chosen, args[0] == "clear", *dryRun)
		if journals > 0 {
			say(map[bool]string{false: "removed ", true: "would remove "}[*dryRun] + report.Count(journals, "journal"))
		}
		return cmp.Or(errors.Join(err, failure), printRemoved(chosen, *dryRun, *asJSON))
	}
}

// pruneJournals removes the old ones, and all those of a project that is cleared. One that is gone may be what undo is wanted for.
func pruneJournals(all, chosen []*project.Kept, clears, isDry bool) (removed int, err error) {
	if clears {
		all = chosen
	}
	for _, k := range all {
		now := time.Now()
		if clears || k.Gone && !changes.HasAny(k.Key) {
			now = now.AddDate(1, 0, 0) // all are old by then
		}
		count, failure := changes.Prune(k.Key, now, isDry)
		removed, err = removed+count, errors.Join(err, failure)
		if entries, unread := os.ReadDir(changes.Dir(k.Key)); unread == nil && !isDry && !slices.ContainsFunc(entries, fs.DirEntry.IsDir) {
			err = errors.Join(err, os.RemoveAll(changes.Dir(k.Key)))
		}
	}
	return removed, err
}

// stale chooses only what has been unused since then, because a project that seems gone may have been renamed, or be on
// a disk that is away. It spares the private directories of a project that still exists, since nothing could make them again.
func stale(all []*project.Kept, since time.Time) (chosen []*project.Kept) {
	for _, k := range all {
		switch {
		case !k.LastUsed.Before(since):
		case k.Gone:
			chosen = append(chosen, k)
		case k.CacheBytes > 0:
			chosen = append(chosen, k.CachesAlone())
		}
	}
	return chosen
}

func keptFor(all []*project.Kept, name string) ([]*project.Kept, error) {
	here, _ := os.Getwd() // a path that needs it then names no project
	dir, err := profile.Absolute(name, here)
	if err != nil {
		return nil, err
	}
	root := project.Root(dir)
	for _, k := range all {
		if k.Key == project.Key(root) || k.Key == name {
			return []*project.Kept{k}, nil
		}
	}
	return nil, fmt.Errorf("nothing is kept for %s; contain cache lists the projects", root)
}

func printRemoved(removed []*project.Kept, isDry, asJSON bool) error {
	switch {
	case asJSON:
	case len(removed) == 0:
		fmt.Println("Nothing is stale.")
		return nil
	case isDry:
		fmt.Println("Would remove:")
	default:
		fmt.Println("Removed:")
	}
	return printKept(removed, asJSON)
}

func printKept(all []*project.Kept, asJSON bool) error {
	if asJSON {
		return printJSON(append([]*project.Kept{}, all...))
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CACHES\tPRIVATE\tJOURNALS\tLAST USED\tPROJECT")
	megabytes := func(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }
	for _, k := range all {
		name := report.Escape(cmp.Or(k.Root, k.Key))
		if k.Gone {
			name += " (gone)"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", megabytes(k.CacheBytes), megabytes(k.PrivateBytes), megabytes(k.JournalBytes), k.LastUsed.Format(time.DateOnly), name)
	}
	return table.Flush()
}
