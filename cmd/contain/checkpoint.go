package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/core/supervisor"
	"github.com/contain/contain/internal/front/changes"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/front/prompthook"
	"github.com/contain/contain/internal/lib/sidequery"
)

func defineCheckpoint(flags *pflag.FlagSet) action {
	id := flags.String("session", "", "the live session whose id starts with `ID`, and not the project's")
	asHook := flags.Bool("hook", false, "act as an agent's hook at each prompt, and take the name from the prompt")
	return func(args []string) error {
		switch {
		case *asHook && len(args) > 0:
			return usageError("checkpoint", "--hook takes the name from the prompt, so expected no NAME")
		case *asHook:
			prompthook.Run(os.Stdin, os.Stdout, func(name string) error { return markPrompt(*id, name) })
			return nil
		}
		number, err := markCheckpoint(*id, strings.Join(args, " "))
		if err != nil {
			return err
		}
		_, err = fmt.Println("checkpoint", number)
		return err
	}
}

func markCheckpoint(id, name string) (number int, err error) {
	if supervisor.InSession() {
		return changes.Checkpoint(id, "", name) // a search for the project's root could meet denials
	}
	here, err := workingDir()
	if err != nil {
		return 0, err
	}
	return changes.Checkpoint(id, project.Root(here), name)
}

// markPrompt does nothing for an agent that has no journal. A hook in the user's own settings also runs when the agent
// is not contained, and must not then mark some other session of the project.
func markPrompt(id, name string) error {
	if id == "" && !supervisor.InSession() {
		return nil
	}
	_, err := markCheckpoint(id, name)
	if errors.Is(err, sidequery.ErrNoAnswer) {
		return nil
	}
	return err
}
