package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/lib/pattern"
)

// WriteEvaluation prints decisions that were asked for and not enforced.
func WriteEvaluation(w io.Writer, style Style, records []esauth.Record) error {
	table := NewTable(w)
	o := records[0].Observation
	fmt.Fprintf(table, "Policy evaluation: nothing was tried or enforced.\n\noperation\t%s\n", o.Operation)
	if o.Target != "" {
		fmt.Fprintf(table, "target\t%s\n", Escape(o.Target))
	}
	if o.Argv != nil {
		fmt.Fprintf(table, "command\t%s\n", QuoteAll(o.Argv))
	}
	writeResource(table, "", o.Resource)
	writeResource(table, "to, ", o.Destination)
	for _, r := range records {
		p, whose := r.Policy, ""
		if r.Children {
			whose = "children's "
		}
		verdict := style.Good(string(p.Decision))
		if p.Decision == esauth.Deny {
			verdict = style.Bad(string(p.Decision))
		}
		fmt.Fprintf(table, "%sverdict\t%s: %s\n", whose, verdict, Escape(p.Reason))
		if p.Facet != "" {
			fmt.Fprintf(table, "%sfacet\t%s\n", whose, Escape(p.Facet))
		}
		if p.Guard != (esauth.Guard{}) {
			fmt.Fprintf(table, "%sguard\t%s\n", whose, NameOfGuard(p.Guard))
		}
		if p.Flags != nil {
			fmt.Fprintf(table, "to allow it\t%s\n", QuoteAll(p.Flags))
		}
		if p.Caution != "" {
			fmt.Fprintf(table, "caution\t%s\n", p.Caution)
		}
	}
	return table.Flush()
}

func writeResource(w io.Writer, role string, r esauth.Resource) {
	writeField(w, role+"requested", r.RequestedPath)
	writeField(w, role+"expanded", r.NormalizedPath)
	writeField(w, role+"resolved", r.CanonicalPath)
	writeField(w, role+"exists", r.Exists)
	writeField(w, role+"type", r.FileType)
	writeField(w, role+"device", r.Device)
	writeField(w, role+"inode", r.Inode)
	if !r.Exists.Value {
		writeField(w, role+"parent", r.ParentPath)
		writeField(w, role+"parent device", r.ParentDevice)
		writeField(w, role+"parent inode", r.ParentInode)
	}
}

func writeField[T any](w io.Writer, name string, f esauth.Field[T]) {
	if f.Evidence != "" {
		fmt.Fprintf(w, "%s\t%s\t(%s)\n", name, Escape(fmt.Sprint(f.Value)), f.Evidence)
	}
}

// NameOfGuard says where the user can find a guard.
func NameOfGuard(g esauth.Guard) string {
	switch {
	case g.Origin != policy.OriginGrant:
		return Escape(g.String() + ", of the profile " + g.Origin)
	case g.Pattern != "":
		return "--" + Escape(g.Kind) + " " + Quote(g.Pattern)
	}
	return Escape(g.Kind)
}

// CautionFor says what is lost by lifting a guard.
func CautionFor(g esauth.Guard) string {
	if kind := pattern.Kind(g.Kind); kind == pattern.Mask || kind == pattern.Hide || kind == pattern.HideDotenv {
		return "--unguard lets the command read and change any secret in the file"
	}
	return "--unguard lets the command change what may later run outside the sandbox, with all your rights"
}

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
