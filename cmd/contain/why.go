package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/front/why"
	"github.com/contain/contain/internal/lib/sidequery"
	"github.com/contain/contain/internal/room/inquiry"
)

func defineWhy(flags *pflag.FlagSet) action {
	asHook := flags.Bool("hook", false, "act as an agent's hook, before and after each tool call")
	return func(args []string) error {
		switch {
		case len(args) > 1 || len(args) == 1 && *asHook:
			return usageError("why", "expected one PATH, HOST or KEY, or none")
		case *asHook:
			return why.Hook(os.Stdin, os.Stdout, inquiry.Ask)
		}
		answer, err := inquiry.Ask(inquiry.Question{})
		if errors.Is(err, sidequery.ErrNoSession) {
			return fmt.Errorf("%w; from outside, contain allow shows a live session's denials", err)
		} else if err != nil {
			return err
		}
		text := "This command runs in a sandbox (contain), which has refused nothing lately.\n"
		here, _ := syscall.Getwd() // os.Getwd calls stat, which the session could refuse too
		target := fromHome(append(args, "")[0])
		if len(args) == 1 {
			answer.Recent = why.About(answer.Recent, target, here)
			text = "The sandbox (contain) has not refused " + report.Quote(args[0]) +
				" lately. contain check says what it would decide.\n"
		}
		if len(answer.Recent) > 0 {
			text = why.Explain(answer.Recent, answer.Live)
		}
		if overlaid := why.Overlay(target, here); overlaid != "" && len(answer.Recent) > 0 {
			text += overlaid
		} else if overlaid != "" {
			text = "This command runs in a sandbox (contain).\n" + overlaid
		}
		_, err = fmt.Print(text)
		return err
	}
}

func fromHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return os.Getenv("HOME") + path[1:]
	}
	return path
}

// checkOwnSession asks the supervisor, since a process inside cannot see all that its grant goes by.
func checkOwnSession(op esauth.Operation, targets []string) ([]esauth.Record, error) {
	here, err := syscall.Getwd()
	if err != nil {
		return nil, fmt.Errorf("cannot tell the working directory: %w", err)
	}
	answer, err := inquiry.Ask(inquiry.Question{
		Operation: op, Targets: targets, Dir: job.Text(here), SearchPath: job.Text(os.Getenv("PATH")), PID: os.Getpid(),
	})
	if err != nil {
		return nil, err
	}
	r := esauth.Record{Version: esauth.FormatVersion, Type: esauth.DecisionRecord, Session: answer.Session}
	r.Time = time.Now().UTC()
	r.Observation = esauth.Observation{Operation: op, Call: "check", Target: strings.Join(targets, " ")}
	r.Enforcement.Outcome = esauth.NoOutcome
	if told := answer.Denied; told != nil {
		r.Policy = esauth.Policy{Decision: esauth.Deny, Reason: told.Reason, Flags: told.Flags, Caution: told.Caution}
	} else {
		r.Policy = *answer.Allowed
	}
	return []esauth.Record{r}, nil
}
