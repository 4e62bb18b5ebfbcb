package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/front/report"
)

var cacheActions = []string{"list", "prune", "clear"}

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
		since := time.Now().AddDate(0, 0, -int(min(*days, 1<<16)))
		switch verb := append(args, "list")[0]; {
		case verb == "list" && len(args) <= 1:
			return printKept(all, *asJSON)
		case verb == "prune" && len(args) == 1:
			chosen = stale(all, since)
		case verb == "clear" && len(args) <= 2:
			if chosen, err = keptFor(all, append(args, ".")[1]); err != nil {
				return err
			}
		default:
			return cmp.Or(checkWords("action", cacheActions, verb), usageError("cache", "too many arguments"))
		}
		removed := map[bool]string{false: "removed ", true: "would remove "}[*dryRun]
		for _, k := range chosen {
			if waiting := k.Waiting(); waiting > 0 {
				say(removed + report.Count(waiting, "held change") + " of " + cmp.Or(k.Root, k.Key))
			}
			if !*dryRun {
				err = errors.Join(err, k.Remove())
			}
		}
		journals, failure := pruneJournals(all, chosen, args[0] == "clear", since, *dryRun)
		if journals > 0 {
			say(removed + report.Count(journals, "journal"))
		}
		if journals > 0 && chosen == nil && !*asJSON {
			return failure
		}
		printErr := printRemoved(chosen, *dryRun, *asJSON) // a failure leaves the other projects removed
		return cmp.Or(errors.Join(err, failure), printErr)
	}
}

// pruneJournals removes the old journals, and every journal of a project that is cleared. A project whose directory is
// gone keeps its journals, since undo may be wanted for exactly that.
func pruneJournals(all, chosen []*project.Kept, clears bool, since time.Time, isDry bool) (removed int, err error) {
	if oldest := time.Now().Add(-changes.MaxAge); clears {
		all, since = chosen, time.Now().AddDate(1, 0, 0)
	} else if since.Before(oldest) {
		since = oldest
	}
	for _, k := range all {
		count, failure := changes.Prune(k.Key, since, isDry)
		if removed, err = removed+count, errors.Join(err, failure); !isDry {
			err = errors.Join(err, changes.RemoveIfEmpty(k.Key))
		}
	}
	return removed, err
}

// stale chooses only what has been unused since a time, because a project that seems gone may have been renamed, or be
// on an unmounted disk. It spares the private directories and the held changes of a project that still exists, since
// nothing could make them again.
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
	here, _ := os.Getwd() // after a failure, a relative path names no project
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
	table := report.NewTable(os.Stdout)
	fmt.Fprintln(table, "CACHES\tPRIVATE\tJOURNALS\tLAST USED\tPROJECT")
	mb := func(bytes int64) string { return fmt.Sprintf("%.1f MB\t", float64(bytes)/1e6) }
	for _, k := range all {
		name := report.Escape(cmp.Or(k.Root, k.Key))
		if k.Gone {
			name += " (gone)"
		}
		sizes := mb(k.CacheBytes) + mb(k.PrivateBytes) + mb(k.JournalBytes)
		fmt.Fprintf(table, "%s%s\t%s\n", sizes, k.LastUsed.Format(time.DateOnly), name)
	}
	return table.Flush()
}
