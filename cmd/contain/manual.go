package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/convenience/manual"
	"github.com/contain/contain/internal/convenience/profile"
)

// version is set by the linker in a release build.
var version string

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}

func printVersion() error {
	_, err := fmt.Printf("contain %s %s/%s\n", currentVersion(), runtime.GOOS, runtime.GOARCH)
	return err
}

func printHelp(w io.Writer, sub subcommand) error {
	flags, _ := sub.flagSet()
	fmt.Fprintf(w, "%s\n\nUsage:\n  contain %s\n", sub.Summary, sub.Usage)
	if flags.HasFlags() {
		fmt.Fprintf(w, "\nFlags:\n%s", flags.FlagUsages())
	}
	if sub.Name == "run" {
		fmt.Fprint(w, "\nFacets:\n")
		for _, f := range manual.Facets {
			fmt.Fprintf(w, "  %-26s %s\n", f.Form, f.Help)
		}
		fmt.Fprint(w, "\nOther commands (each takes --help):\n")
		for _, other := range subcommands()[1:] {
			fmt.Fprintf(w, "  %-11s %s\n", other.Name, other.Summary)
		}
	}
	_, err := fmt.Fprint(w, "\nExamples:\n")
	for _, example := range sub.Examples {
		fmt.Fprintf(w, "  %s\n", example)
	}
	return err
}

func defineHelp(flags *pflag.FlagSet) action {
	man := flags.Bool("man", false, "print the man page, in roff")
	return func(args []string) error {
		if *man {
			_, err := fmt.Print(manual.Man(describeAll(), currentVersion()))
			return err
		}
		name := append(args, "run")[0]
		sub, ok := findSubcommand(name)
		if !ok {
			return unknownWord("command", name, subcommandNames())
		}
		return printHelp(os.Stdout, sub)
	}
}

func defineCompletion(*pflag.FlagSet) action {
	return func(args []string) error {
		switch {
		case len(args) > 1 && args[0] == "words": // what the scripts call
			_, err := fmt.Print(manual.Complete(describeAll(), args[1:], profile.Names))
			return err
		case len(args) != 1:
			return usageError("completion", "expected bash, zsh or fish")
		case !slices.Contains(manual.Shells, args[0]):
			return unknownWord("shell", args[0], manual.Shells)
		}
		script, err := manual.Script(args[0])
		if err == nil {
			_, err = os.Stdout.Write(script)
		}
		return err
	}
}

func describeAll() (commands []manual.Command) {
	for _, sub := range subcommands() {
		c := sub.Command
		flags, _ := sub.flagSet()
		flags.VisitAll(func(f *pflag.Flag) {
			value, help := pflag.UnquoteUsage(f)
			c.Flags = append(c.Flags, manual.Flag{Long: f.Name, Short: f.Shorthand, Value: value, Help: help})
		})
		commands = append(commands, c)
	}
	return commands
}
