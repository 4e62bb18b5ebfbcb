package main

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/front/doctor"
	"github.com/contain/contain/internal/front/report"
)

func defineDoctor(flags *pflag.FlagSet) action {
	asJSON := flags.Bool("json", false, "print JSON")
	return func(args []string) error {
		if len(args) != 0 {
			return usageError("doctor", "it takes no arguments")
		}
		d, err := doctor.Examine()
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(d)
		} else {
			err = printDiagnosis(d)
		}
		if err == nil && !d.Healthy() {
			return errNo
		}
		return err
	}
}

func printDiagnosis(d *doctor.Diagnosis) error {
	style, table := report.StyleFor(os.Stdout), report.NewTable(os.Stdout)
	if d.Release != "" {
		_ = printVersion()
		fmt.Fprintf(table, "%s; paste all of this into a bug report\n", report.Escape(d.Release))
	}
	fmt.Fprintf(table, "host: %s\n\n", d.Host)
	for _, t := range d.Trials {
		if t.Skipped {
			fmt.Fprintf(table, "skip  %s: %s\n", t.Name, t.Problem)
		} else if t.Passed {
			fmt.Fprintf(table, "%s    %s\n", style.Good("ok"), t.Name)
		} else {
			fmt.Fprintf(table, "%s  %s: %s\n", style.Bad("FAIL"), t.Name, report.Escape(t.Problem))
		}
	}
	if len(d.Operations) > 0 {
		fmt.Fprintf(table, "\nIn %s mode, each operation is held by:\n", d.Mode)
	}
	for _, row := range d.Operations {
		fmt.Fprintf(table, "  %s\t%s\t%s\n", row.Operation, row.Holder, row.Limit)
	}
	for _, gap := range d.Gaps {
		fmt.Fprintf(table, "\n%s %s\nfix: %s\n", style.Caution("gap:"), report.Escape(gap.Problem), gap.Fix)
	}
	return table.Flush()
}
