package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/advice"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/room/inquiry"
)

func operationNames() (names []string) {
	for _, op := range inquiry.Operations {
		names = append(names, string(op))
	}
	return names
}

func defineCheck(flags *pflag.FlagSet) action {
	var s scope
	s.define(flags)
	s.defineModes(flags)
	asJSON := flags.Bool("json", false, "print the decision record")
	return func(args []string) error {
		if len(args) == 0 {
			return usageError("check", "expected OPERATION TARGET")
		}
		if err := checkWords("operation", operationNames(), args[0]); err != nil {
			return err
		}
		op, targets := esauth.Operation(args[0]), slices.Clone(args[1:])
		for i := range targets {
			if i == 0 || op != esauth.Execute {
				targets[i] = fromHome(targets[i])
			}
		}
		var records []esauth.Record
		var err error
		hasScope := flags.NFlag() > 1 || flags.NFlag() == 1 && !flags.Changed("json")
		if !hasScope && supervisor.InSession() {
			records, err = checkOwnSession(op, targets)
		} else {
			records, err = s.check(op, targets)
		}
		if err != nil {
			return err
		}
		if resource := &records[0].Observation.Resource; resource.RequestedPath.Evidence != "" {
			resource.RequestedPath.Value = args[1]
		}
		if err := printEvaluation(records, *asJSON); err != nil || records[0].Policy.Decision != esauth.Deny {
			return err
		}
		return errNo
	}
}

// check answers for a run with these flags.
func (s *scope) check(op esauth.Operation, targets []string) (records []esauth.Record, err error) {
	s.selection.DryRun = true         // a question makes no directory, and copies no file
	s.cmd.OnWarning = func(string) {} // The warnings are about a run, and none follows.
	cmd, err := s.command(nil)
	if err != nil {
		return nil, err
	}
	if records, err = cmd.Check(op, targets...); err != nil {
		return nil, err
	}
	starts, err := cmd.DryRun()
	if err != nil {
		return nil, err
	}
	site := advice.NewSite(starts[0], cmd.Env)
	for i, r := range records {
		p := &records[i].Policy
		p.Caution = site.Caution(r)
		// Inside a session a model may be reading, and would pass risky flags on to the user.
		if p.Caution != "" && supervisor.InSession() {
			p.Flags, p.Suggestion = nil, ""
		}
	}
	return records, nil
}

func printEvaluation(records []esauth.Record, asJSON bool) error {
	if !asJSON {
		return report.WriteEvaluation(os.Stdout, report.StyleFor(os.Stdout), records)
	}
	for _, r := range records {
		if err := printJSON(r); err != nil {
			return fmt.Errorf("cannot print the record: %w", err)
		}
	}
	return nil
}
