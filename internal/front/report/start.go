package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
)

// WriteStarts prints what start records say: each facet with its origin, and what enforces each operation.
func WriteStarts(w io.Writer, starts []esauth.Record) error {
	table := NewTable(w)
	first := starts[0]
	if len(first.Command) > 0 {
		fmt.Fprintf(table, "command: %s\n", QuoteAll(first.Command))
	}
	fmt.Fprintf(table, "mode: %s\n", first.Mode)
	for _, start := range starts {
		if start.Children {
			fmt.Fprintln(table, "\ngrant of the programs that it starts:")
		} else {
			fmt.Fprintln(table, "\ngrant:")
		}
		for _, g := range start.Grant {
			origin := Escape(g.Origin)
			if kind, _, _ := strings.Cut(g.Spec, ":"); kind == "import" || kind == "eval" || kind == "ffi" {
				origin += " (not governed: passed on in CONTAIN_GRANT)"
			}
			fmt.Fprintf(table, "  %s\t%s\n", Escape(g.Spec), origin)
		}
	}
	if len(first.Guards) > 0 {
		fmt.Fprintln(table, "\nguards:")
	}
	for _, g := range first.Guards {
		origin := Escape(g.Origin)
		if g.Session != "" {
			origin += " (of an enclosing session)"
		}
		fmt.Fprintf(table, "  %s\t%s\n", Escape(g.String()), origin)
	}
	if len(first.Settings) > 0 {
		fmt.Fprintln(table, "\nsettings:")
	}
	for _, s := range first.Settings {
		fmt.Fprintf(table, "  %s\t%s\n", Escape(strings.TrimSpace(s.Kind+" "+s.Value)), Escape(s.Origin))
	}
	fmt.Fprintln(table, "\nheld by:")
	for _, op := range slices.Sorted(maps.Keys(first.HeldBy)) {
		fmt.Fprintf(table, "  %s\t%s\n", op, first.HeldBy[op])
	}
	return table.Flush()
}
