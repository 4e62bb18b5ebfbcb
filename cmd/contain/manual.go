package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/front/manual"
	"github.com/contain/contain/internal/front/profile"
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

func printHelp(sub subcommand) error {
	flags, _ := sub.flagSet()
	fmt.Printf("%s\n\nUsage:\n  contain %s\n", sub.Summary, sub.Usage)
	if flags.HasFlags() {
		fmt.Printf("\nFlags:\n%s", flags.FlagUsages())
	}
	if sub.Name == "run" {
		fmt.Print("\nFacets:\n")
		for _, f := range manual.Facets {
			fmt.Printf("  %-26s %s\n", f.Form, f.Help)
		}
		fmt.Print("\nOther commands (each takes --help):\n")
		for _, other := range subcommands()[1:] {
			fmt.Printf("  %-11s %s\n", other.Name, other.Summary)
		}
	}
	_, err := fmt.Print("\nExamples:\n")
	for _, example := range sub.Examples {
		fmt.Printf("  %s\n", example)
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
			return checkWords("command", subcommandNames(), name)
		}
		return printHelp(sub)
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
			return checkWords("shell", manual.Shells, args[0])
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
