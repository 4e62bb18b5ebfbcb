package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/convenience/advice"
	"github.com/contain/contain/internal/convenience/check"
	"github.com/contain/contain/internal/convenience/profile"
	"github.com/contain/contain/internal/convenience/report"
	"github.com/contain/contain/launcher"
)

func operationNames() (names []string) {
	for _, op := range check.Operations {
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
		if !slices.Contains(operationNames(), args[0]) {
			return unknownWord("operation", args[0], operationNames())
		}
		cmd, err := s.command(nil, func(set *profile.Set) error { return set.Create(func(string) {}) }) // or it would deny what a run allows
		if err != nil {
			return err
		}
		cmd.OnWarning = func(string) {} // they are about a run
		op, targets := esauth.Operation(args[0]), slices.Clone(args[1:])
		for i, target := range targets {
			if (target == "~" || strings.HasPrefix(target, "~/")) && (i == 0 || op != esauth.Execute) {
				targets[i] = os.Getenv("HOME") + target[1:]
			}
		}
		records, err := cmd.Check(op, targets...)
		if err != nil {
			return err
		}
		if resource := &records[0].Observation.Resource; resource.RequestedPath.Evidence != "" {
			resource.RequestedPath.Value = args[1]
		}
		if err := printEvaluation(cmd, records, *asJSON); err != nil || records[0].Policy.Decision != esauth.Deny {
			return err
		}
		return errNo
	}
}

func printEvaluation(cmd *launcher.Cmd, records []esauth.Record, asJSON bool) error {
	if !asJSON {
		starts, err := cmd.DryRun()
		if err != nil {
			return err
		}
		return report.WriteEvaluation(os.Stdout, report.StyleFor(os.Stdout), records, advice.NewSite(starts[0], cmd.Env).Caution)
	}
	for _, r := range records {
		if err := printJSON(r); err != nil {
			return fmt.Errorf("cannot print the record: %w", err)
		}
	}
	return nil
}
