package advice

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/front/report"
)

const (
	maxLines = 15
	// maxSensitive more lines are kept for reads of credentials.
	maxSensitive = 3
	maxName      = 160 // characters of a path
)

// line is the denials of one kind that one remedy would lift.
type line struct {
	*remedy
	// fix is the last column, and others counts the denials beyond the first.
	fix    string
	others int
}

// writeSections lists what was blocked, and then what nothing enforced.
func (s *Site) writeSections(text *strings.Builder, format Format, all []*remedy, dropped int) {
	blocked := slices.DeleteFunc(slices.Clone(all), func(r *remedy) bool { return !r.isBlocked })
	observed := slices.DeleteFunc(slices.Clone(all), func(r *remedy) bool { return r.isBlocked })
	if len(blocked) > 0 {
		heading := report.Count(len(blocked)+dropped, "operation") + " blocked"
		if blocked[0].tier == probe {
			heading += ", of a kind that programs often do without"
		}
		s.writeTable(text, format, heading+qualify(all), blocked, dropped)
		dropped = 0
	}
	if len(observed) > 0 {
		heading := report.Count(len(observed)+dropped, "operation") + ": " + report.WouldDeny
		s.writeTable(text, format, heading, observed, dropped)
	}
}

// qualify says so if the list is only what macOS has logged.
func qualify(all []*remedy) string {
	if slices.ContainsFunc(all, func(r *remedy) bool { return r.isFromLog }) {
		return " (as the system logged them; possibly incomplete)"
	}
	return ""
}

// linesOf groups ranked remedies, and counts the remedies that there is no room for.
func linesOf(all []*remedy, isWhole bool) (lines []*line, unlisted int) {
	type key struct {
		operation esauth.Operation
		fix       string
	}
	byKey := map[key]*line{}
	for _, r := range all {
		k := key{r.operation, r.fix()}
		switch {
		case byKey[k] != nil:
			byKey[k].others++
		case isWhole || len(lines) < maxLines || r.tier == sensitive && len(lines) < maxLines+maxSensitive:
			byKey[k] = &line{remedy: r, fix: k.fix}
			lines = append(lines, byKey[k])
		default:
			unlisted++
		}
	}
	return lines, unlisted
}

func (r *remedy) fix() string {
	switch {
	case r.risk != nil:
		return "[risky: exposes " + r.risk.Exposes + "] " + quote(r.flags...)
	case r.flags != nil:
		return quote(r.flags...)
	case r.operation == esauth.Unknown && strings.HasPrefix(r.reason, "no facet"):
		return "(cannot be granted)"
	}
	return "(" + report.Escape(r.reason) + ")"
}

// row joins a line's columns.
func (s *Site) row(l *line, separator string) string {
	operation, program := report.Escape(string(l.operation)), report.Escape(cmp.Or(l.process.Name, "?"))
	target := s.targetOf(l.denial)
	if l.others > 0 {
		target += fmt.Sprintf(" and %d more", l.others)
	}
	return "  " + strings.Join([]string{operation, target, program, l.fix}, separator) + "\n"
}

func (d *denial) guardLine() string {
	return fmt.Sprintf("    %s (%s)\n", report.Escape(d.reason), report.NameOfGuard(d.guard))
}

func (s *Site) writeTable(text *strings.Builder, format Format, heading string, all []*remedy, dropped int) {
	lines, unlisted := linesOf(all, format.IsWhole)
	var rows strings.Builder
	table := report.NewTable(&rows)
	for _, l := range lines {
		fmt.Fprint(table, s.row(l, "\t"))
	}
	_ = table.Flush()
	text.WriteString(format.Prefix + heading + "\n")
	var said, cautions []string
	for i, row := range slices.Collect(strings.Lines(rows.String())) {
		text.WriteString(row)
		switch l := lines[i]; {
		case l.isGuarded():
			text.WriteString(l.guardLine())
			cautions = append(cautions, report.CautionFor(l.guard))
		case l.advice != "" && !slices.Contains(said, l.advice):
			said = append(said, l.advice)
			text.WriteString("    " + l.advice + "\n")
		}
	}
	if unlisted > 0 {
		fmt.Fprintf(text, "  and %d more; --report lists them\n", unlisted)
	}
	if dropped > 0 {
		fmt.Fprintf(text, "  and %d earlier; --audit FILE records them all\n", dropped)
	}
	slices.Sort(cautions)
	for _, caution := range slices.Compact(cautions) {
		fmt.Fprintf(text, "  Caution: %s.\n", caution)
	}
}

// targetOf names what was denied, and how the program spelled it if a symlink makes that another name.
func (s *Site) targetOf(d *denial) string {
	target := report.Escape(report.Shorten(cmp.Or(d.target, d.call), maxName))
	switch isProgram := d.operation == esauth.Execute && d.target != ""; {
	case isProgram && d.requested != "":
		return target + " (" + s.name(d.requested) + ")"
	case isProgram || d.path == "":
		return target
	}
	target = s.name(d.path)
	if d.requested != "" {
		target += " (via " + s.name(d.requested) + ")"
	}
	if d.destination != "" {
		target += " to " + s.name(d.destination)
	}
	return target
}
