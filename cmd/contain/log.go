package main

import (
	"bufio"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/convenience/logs"
	"github.com/contain/contain/internal/convenience/profile"
	"github.com/contain/contain/internal/convenience/report"
	"github.com/contain/contain/internal/core/resolve"
)

func defineLog(flags *pflag.FlagSet) action {
	var filter logs.Filter
	flags.StringVar(&filter.Session, "session", "", "only the session whose id starts with `ID`")
	flags.StringVar(&filter.Operation, "operation", "", "only this `OPERATION`")
	flags.StringVar(&filter.Decision, "decision", "", "only this decision: `allow|deny|not-governed`")
	flags.StringVar(&filter.Outcome, "outcome", "", "only this outcome: `blocked|allowed|passed|none`")
	flags.StringVar(&filter.Program, "program", "", "only calls by the program `NAME`")
	flags.StringVar(&filter.Path, "path", "", "only `FILE`, or what lies beneath it")
	list := flags.Bool("list", false, "print each decision and not the totals")
	asJSON := flags.Bool("json", false, "print JSON; with --list, the records themselves")
	return func(args []string) error {
		if len(args) != 1 {
			return usageError("log", "expected one FILE, or - for standard input")
		}
		if err := completeFilter(&filter); err != nil {
			return err
		}
		file := os.Stdin
		if args[0] != "-" {
			var err error
			if file, err = os.Open(args[0]); err != nil {
				return err
			}
			defer file.Close()
		}
		out, summary := bufio.NewWriter(os.Stdout), logs.NewSummary()
		defer out.Flush()
		damage, err := logs.Read(file, func(e *logs.Entry, line []byte) (err error) {
			switch {
			case !filter.Matches(e):
			case !*list:
				summary.Add(e)
			case e.Type == esauth.DecisionRecord && *asJSON:
				_, err = fmt.Fprintf(out, "%s\n", line)
			case e.Type == esauth.DecisionRecord:
				_, err = fmt.Fprintln(out, report.Line(e))
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		summary.TornLines = damage.Lines
		if damage.Lines > 0 {
			warn(fmt.Sprintf("passed over %s, the first at line %d", report.Count(damage.Lines, "torn record"), damage.First))
		}
		switch {
		case *list:
			return nil
		case *asJSON:
			return printJSON(summary)
		}
		return report.WriteSummary(out, summary)
	}
}

// completeFilter refuses a value that would silently match nothing.
func completeFilter(f *logs.Filter) error {
	for _, field := range []struct {
		name, value string
		choices     []string
	}{
		{"operation", f.Operation, operationNames()},
		{"decision", f.Decision, []string{"allow", "deny", "not-governed"}},
		{"outcome", f.Outcome, []string{"blocked", "allowed", "passed", "none"}},
	} {
		if field.value != "" && !slices.Contains(field.choices, field.value) {
			return unknownWord(field.name, field.value, field.choices)
		}
	}
	if f.Path == "" {
		return nil
	}
	here, err := os.Getwd()
	if err == nil {
		f.Path, err = profile.Absolute(f.Path, here)
	}
	f.Path = resolve.Canonical(f.Path)
	return err
}
