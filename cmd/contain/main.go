// Command contain runs a command and its whole process tree under a capability grant.
package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/launcher"
)

func main() {
	status := contain(os.Args[1:])
	launcher.PassOnInterrupt()
	os.Exit(status)
}

// contain returns the exit status.
func contain(args []string) int {
	sub := subcommands()[0]
	if len(args) > 0 {
		if named, ok := findSubcommand(args[0]); ok {
			sub, args = named, args[1:]
		}
	}
	flags, action := sub.flagSet()
	err := flags.Parse(args)
	if rest := flags.Args(); err == nil && isAskTime(args, rest) {
		err = flags.Parse(append([]string{"--ask=" + rest[0]}, rest[1:]...))
	}
	switch {
	case errors.Is(err, pflag.ErrHelp):
		err = printHelp(sub)
	case err != nil:
		err = flagError(sub, flags, err)
		if flags.Lookup(resultFlag) != nil {
			recordUsageError(args, err)
		}
	default:
		err = action(flags.Args())
	}
	return conclude(err)
}

// isAskTime reports whether the word taken for the command is the optional value of --ask. No program is called "30s".
func isAskTime(args, rest []string) bool {
	if len(rest) == 0 || len(rest) == len(args) || args[len(args)-len(rest)-1] != "--ask" {
		return false
	}
	_, err := time.ParseDuration(rest[0])
	return err == nil
}
