package containtest

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/launcher"
)

// Report describes what a command was refused, its warnings and any limit that it reached, or returns "".
func Report(cmd *launcher.Cmd) string {
	var notable []esauth.Record
	hasFailed, sieve := cmd.ProcessState != nil && !cmd.ProcessState.Success(), advice.NewSieve(cmd.Args, nil)
	for _, r := range cmd.Records() {
		sieve.Mark(&r)
		matters := !r.Observation.Routine || hasFailed && r.Observation.MayMatter
		if r.Enforcement.Outcome == esauth.Blocked && matters {
			notable = append(notable, r)
		}
	}
	var parts []string
	if notable != nil {
		parts = append(parts, "these were blocked:"+list(notable))
	}
	for _, warning := range cmd.Warnings() {
		if notable != nil || hasFailed && cmd.ProcessState.Exited() {
			parts = append(parts, "warning: "+report.Escape(warning))
		}
	}
	if cmd.ProcessState != nil && (parts != nil || cmd.ProcessState.Ending().Limit != "") {
		parts = append([]string{cmd.ProcessState.String()}, parts...)
	}
	return strings.Join(parts, "\n")
}

// list gives each denial one line, and the routine ones last.
func list(blocked []esauth.Record) string {
	const most = 20
	var lines []string
	seen := map[string]bool{}
	for _, isRoutine := range []bool{false, true} {
		for _, r := range blocked {
			o := r.Observation
			target := cmp.Or(o.Target, o.Resource.CanonicalPath.Value, o.Resource.RequestedPath.Value, o.Call)
			line := fmt.Sprintf("%s %q: %s", o.Operation, target, remedy(r.Policy))
			if o.Routine == isRoutine && !seen[line] {
				seen[line], lines = true, append(lines, line)
			}
		}
	}
	if lines == nil {
		return " none"
	} else if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	return "\n\t" + strings.Join(lines, "\n\t")
}

// remedy names the fields that would allow an operation.
func remedy(p esauth.Policy) string {
	fields := map[string]string{option.Children.Flag: option.Children.Field + "." + option.Grant.Field}
	for _, name := range []option.Name{option.Grant, option.Unguard, option.Private, option.Hardlinks} {
		fields[name.Flag] = name.Field
	}
	var needs []string
	for _, flag := range advice.FlagsOf(p.Flags) {
		needs = append(needs, fmt.Sprintf("%q in %s", flag.Value, fields[flag.Name]))
	}
	if needs == nil {
		return report.Escape(p.Reason)
	}
	return "needs " + strings.Join(needs, " and ")
}
