package main

import (
	"bufio"
	"fmt"
	"os"

	"github.com/google/shlex"
	"github.com/spf13/pflag"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/front/report"
)

func defineGrant(flags *pflag.FlagSet) action {
	asJSON := flags.Bool("json", false, "print JSON")
	return func(args []string) error {
		operands := map[string]int{"show": 1, "covers": 2, "attenuate": 2}
		if len(args) == 0 || operands[args[0]] == 0 || len(args) != 1+operands[args[0]] {
			return usageError("grant", "expected show A, covers A B or attenuate A B, each grant as one argument")
		}
		var grants []grant.Grant
		for _, list := range args[1:] {
			specs, err := shlex.Split(list)
			if err != nil {
				return fmt.Errorf("cannot split %q into specs: %w", list, err)
			}
			g, err := grant.Parse(specs...)
			if err != nil {
				return err
			}
			grants = append(grants, g)
		}
		switch args[0] {
		case "covers":
			return printAnswer(grants[0].Covers(grants[1]), *asJSON)
		case "attenuate":
			return printSpecs(grants[0].Attenuate(grants[1]), *asJSON)
		}
		return printSpecs(grants[0], *asJSON)
	}
}

func printAnswer(yes, asJSON bool) error {
	if asJSON {
		if err := printJSON(yes); err != nil {
			return err
		}
	}
	if !yes {
		return errNo
	}
	return nil
}

func printSpecs(g grant.Grant, asJSON bool) error {
	if asJSON {
		return printJSON(g.Specs())
	}
	out := bufio.NewWriter(os.Stdout)
	for _, spec := range g.Specs() {
		fmt.Fprintln(out, report.Escape(spec))
	}
	return out.Flush()
}
