package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/job"
	"github.com/contain/contain/internal/core/terminal"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/launcher"
)

// Everything that contain itself says goes through this file, to stderr, with any control characters spelled out.

const prefix = "contain: "

// errNo is the answer of a subcommand that replies by its exit status.
var errNo = errors.New("no")

func say(message string) { fmt.Fprintln(terminal.Stderr, prefix+report.Escape(message)) }

func warn(message string) {
	fmt.Fprintln(terminal.Stderr, prefix+report.StyleFor(os.Stderr).Caution("warning:")+" "+report.Escape(message))
}

func warnf(format string, args ...any) { warn(fmt.Sprintf(format, args...)) }

// conclude prints an error, and returns the exit status for it.
func conclude(err error) int {
	if err == nil {
		return 0
	}
	if errors.Is(err, errNo) {
		return 1
	}
	if exit, ok := errors.AsType[*launcher.ExitError](err); ok {
		return exit.Status
	}
	fmt.Fprintln(terminal.Stderr, report.StyleFor(os.Stderr).Bad(prefix)+report.Escape(err.Error()+hint(err)))
	if start, ok := errors.AsType[*launcher.StartError](err); ok {
		return start.Status
	}
	return job.StatusFailure
}

func usageError(name, problem string) error {
	help := "contain " + name + " --help"
	if name == "run" {
		help = "contain --help"
	}
	return fmt.Errorf("%s; see %s", problem, help)
}

// hint offers the spec that a mistyped one was probably meant to be.
func hint(err error) string {
	bad, ok := errors.AsType[*grant.SpecError](err)
	if !ok {
		return ""
	}
	parts := strings.SplitN(bad.Spec, ":", 3)
	head := strings.Join(parts[:min(2, len(parts))], ":")
	heads := strings.Fields("fs:ro fs:rw exec:full exec:allowlist exec:argv-exact pty:on net:connect net:listen " +
		"import:full import:prefix eval:on ffi:on")
	if meant := report.Closest(head, heads); meant != "" && meant != head && !strings.HasSuffix(head, ":off") {
		return fmt.Sprintf("; did you mean %q?", meant+bad.Spec[len(head):])
	}
	return ""
}

// checkWords refuses the first word that is not among the choices.
func checkWords(what string, choices []string, words ...string) error {
	i := slices.IndexFunc(words, func(word string) bool { return !slices.Contains(choices, word) })
	if i < 0 {
		return nil
	}
	if meant := report.Closest(words[i], choices); meant != "" {
		return fmt.Errorf("unknown %s %q; did you mean %q?", what, words[i], meant) //nolint:staticcheck // a question
	}
	return fmt.Errorf("unknown %s %q; there are %s", what, words[i], strings.Join(choices, ", "))
}

func flagError(sub subcommand, flags *pflag.FlagSet, err error) error {
	problem := err.Error()
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		if meant := report.Closest(unknown.GetSpecifiedName(), names); meant != "" {
			problem += " (did you mean --" + meant + "?)"
		}
	}
	return usageError(sub.Name, problem)
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
