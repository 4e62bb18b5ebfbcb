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

	"github.com/spf13/pflag"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/logs"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/front/sessions"
)

type logFlags struct {
	filter                         logs.Filter
	list, asReport, follow, asJSON bool
}

func defineLog(flags *pflag.FlagSet) action {
	var f logFlags
	flags.StringSliceVar(&f.filter.Sessions, "session", nil,
		"only the session whose id starts with `ID`; each filter takes several values")
	flags.StringSliceVar(&f.filter.Operations, "operation", nil, "only this `OPERATION`")
	flags.StringSliceVar(&f.filter.Decisions, "decision", nil, "only this decision: `allow|deny|not-governed`")
	flags.StringSliceVar(&f.filter.Outcomes, "outcome", nil, "only this outcome: `blocked|allowed|passed|none`")
	flags.StringArrayVar(&f.filter.Programs, "program", nil, "only calls by the program `NAME`")
	flags.StringArrayVar(&f.filter.Paths, "path", nil, "only `FILE`, or what lies beneath it")
	flags.BoolVar(&f.filter.NoProbes, "no-probes", false, "leave out what programs try and do without")
	flags.BoolVar(&f.list, "list", false, "print each decision and not the totals")
	flags.BoolVar(&f.asReport, "report", false, "print each run's closing report, whole")
	flags.BoolVarP(&f.follow, "follow", "f", false, "list the decisions, or the reports, as they are written")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON; with --list, the records themselves")
	return func(args []string) error {
		switch {
		case len(args) > 1 || len(args) == 0 && len(f.filter.Sessions) > 1:
			return usageError("log", "expected one FILE, - for standard input, or one live session")
		case f.asReport && (f.list || f.asJSON):
			return usageError("log", "--report goes with neither --list nor --json")
		}
		if err := completeFilter(&f.filter); err != nil {
			return err
		}
		in, name, err := f.open(args)
		if err != nil {
			return err
		}
		defer in.Close()
		out := bufio.NewWriter(os.Stdout)
		err = f.print(out, in, name)
		flushErr := out.Flush() // a failed write also fails print, and is then the cause to report
		return cmp.Or(flushErr, err)
	}
}

func (f *logFlags) open(args []string) (in io.ReadCloser, name string, err error) {
	switch {
	case len(args) == 0:
		here, err := workingDir()
		if err != nil {
			return nil, "", fmt.Errorf("%w; or name a FILE", err)
		}
		s, err := sessions.Find(strings.Join(f.filter.Sessions, ""), here)
		if err != nil {
			return nil, "", fmt.Errorf("%w; or name a FILE", err)
		}
		f.filter.Sessions = nil // a session's log has its child sessions too
		in, err = s.Log(f.follow)
		return in, "session " + s.ID, err
	case args[0] == "-":
		return os.Stdin, args[0], nil
	}
	in, err = os.Open(args[0])
	return in, args[0], err
}

func (f *logFlags) print(out *bufio.Writer, in io.Reader, name string) error {
	if f.follow {
		in, f.list = logs.Follow(in, out.Flush), !f.asReport
	}
	summary := logs.NewSummary()
	format := advice.Format{Prefix: prefix, IsWhole: true}
	replay := advice.Replay{Out: out, Format: format, Filter: f.filter, NamesRuns: f.follow}
	damage, err := logs.Read(in, func(e *logs.Entry, line []byte) (err error) {
		switch {
		case f.asReport:
			err = replay.Add(e, line)
		case !f.filter.Matches(e):
		case !f.list:
			summary.Add(e)
		case e.Type != esauth.DecisionRecord && e.Type != esauth.ChangeRecord:
		case f.asJSON:
			_, err = fmt.Fprintf(out, "%s\n", line)
		default:
			_, err = fmt.Fprintln(out, report.Line(e))
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	summary.TornLines = damage.Lines
	if damage.Lines > 0 {
		warnf("passed over %s, the first at line %d", report.Count(damage.Lines, "torn record"), damage.First)
	}
	switch {
	case f.asReport:
		return replay.Close()
	case f.list:
		return nil
	case f.asJSON:
		return printJSON(summary)
	}
	return report.WriteSummary(out, summary)
}

// completeFilter refuses a value that would silently match nothing.
func completeFilter(f *logs.Filter) error {
	err := cmp.Or(
		checkWords("operation", operationNames(), f.Operations...),
		checkWords("decision", []string{"allow", "deny", "not-governed"}, f.Decisions...),
		checkWords("outcome", []string{"blocked", "allowed", "passed", "none"}, f.Outcomes...),
	)
	if err != nil {
		return err
	}
	if slices.Contains(f.Sessions, "") {
		return errors.New("--session has an empty id in its list")
	}
	f.Programs = withParts(f.Programs, func(string) bool { return false })
	if f.Paths == nil {
		return nil
	}
	here, err := workingDir()
	if err != nil {
		return err
	}
	f.Paths = withParts(f.Paths, func(name string) bool {
		file, _ := profile.Absolute(name, here)
		_, err := os.Lstat(file)
		return err == nil
	})
	for i, name := range f.Paths {
		if name, err = profile.Absolute(name, here); err != nil {
			return err
		}
		f.Paths[i] = resolve.Canonical(name)
	}
	return nil
}

// withParts takes each value both as one name with commas in it and as a list, unless isOneName settles that.
func withParts(values []string, isOneName func(string) bool) (names []string) {
	for _, value := range values {
		names = append(names, value)
		if !isOneName(value) {
			names = append(names, strings.Split(value, ",")...)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
