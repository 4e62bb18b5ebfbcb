// Command contain runs a command and its whole process tree under a capability grant.
package main

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/front/manual"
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

// subcommand is one way to call contain. Help, the man page and completion are made from the subcommands.
type subcommand struct {
	// define adds the flags, and returns what to do once they are parsed.
	define func(*pflag.FlagSet) action
	manual.Command
}

type action func(args []string) error

// subcommands returns every subcommand. The first is the default.
func subcommands() []subcommand {
	return []subcommand{
		{defineRun, manual.Command{
			Name: "run", Usage: "[run] [flags] -- COMMAND [ARG...]", RunsCommand: true,
			Summary: "Run a command under a grant. What is not granted is denied.",
			Examples: []string{
				"contain -P npm test",
				"contain --grant fs:rw:. --grant exec:full -- make",
				"contain -p go -g fs:rw:. -- go test ./...",
				"contain -g fs:ro:. -g net:connect:example.com:443 -- curl https://example.com",
				"contain -g fs:ro:. -g exec:allowlist:git -- sh -c 'git log | git shortlog'",
			},
		}},
		{defineSessions, manual.Command{
			Name: "sessions", Usage: "sessions", Words: []string{},
			Summary:  "List your live sessions.",
			Examples: []string{"contain sessions"},
		}},
		{defineAllow, manual.Command{
			Name: "allow", Usage: "allow [flags] [SPEC...]",
			Summary: "Add to a live session's grant. With no spec, pick from its denials.",
			Examples: []string{
				"contain allow", "contain allow net:connect:pypi.org:443 fs:ro:~/Datasets",
				"contain allow --save --unguard .env",
			},
		}},
		{defineRevoke, manual.Command{
			Name: "revoke", Usage: "revoke [flags] [SPEC...]",
			Summary:  "Take an addition back.",
			Examples: []string{"contain revoke net:connect:pypi.org:443"},
		}},
		{defineWhy, manual.Command{
			Name: "why", Usage: "why [PATH|HOST|KEY]",
			Summary:  "Inside a session, say what it was refused and what to ask the user for.",
			Examples: []string{"contain why", "contain why pypi.org"},
		}},
		{defineCheckpoint, manual.Command{
			Name: "checkpoint", Usage: "checkpoint [flags] [NAME]", Words: []string{},
			Summary:  "Mark a point in a live session that undo can go back to.",
			Examples: []string{"contain checkpoint", "contain checkpoint before the upgrade"},
		}},
		{defineChanges, manual.Command{
			Name: "changes", Usage: "changes [flags] [PATH...]",
			Summary:  "List what this project's latest session changed, and what is held.",
			Examples: []string{"contain changes", "contain changes --diff src", "contain changes --checkpoints"},
		}},
		{defineUndo, manual.Command{
			Name: "undo", Usage: "undo [flags] [PATH...]",
			Summary:  "Put back what it changed. With a conflict, changes nothing and exits 1.",
			Examples: []string{"contain undo --dry-run", "contain undo --last", "contain undo package.json"},
		}},
		{defineAccept, manual.Command{
			Name: "accept", Usage: "accept [flags] [PATH...]",
			Summary:  "Publish held changes, or copy a path out of a private directory.",
			Examples: []string{"contain accept", "contain accept .vscode .envrc", "contain accept /tmp/report.pdf"},
		}},
		{defineDiscard, manual.Command{
			Name: "discard", Usage: "discard [flags] [PATH...]",
			Summary:  "Drop held changes.",
			Examples: []string{"contain discard", "contain discard .git/hooks"},
		}},
		{defineProfiles, manual.Command{
			Name: "profiles", Usage: "profiles [NAME|FILE]",
			Summary:  "List the profiles, or show one.",
			Examples: []string{"contain profiles", "contain profiles go"},
		}},
		{defineLearn, manual.Command{
			Name: "learn", Usage: "learn [-o FILE] [flags] -- COMMAND [ARG...]", RunsCommand: true,
			Summary:  "Run a trusted command unenforced, and write a profile that allows it.",
			Examples: []string{"contain learn -o ~/build.toml -- make", "contain -p ~/build.toml -- make"},
		}},
		{defineCheck, manual.Command{
			Name: "check", Usage: "check [flags] OPERATION TARGET...", Words: operationNames(),
			Summary: "Say what a run would decide, and why. Exits 1 for deny, and otherwise 0.",
			Examples: []string{
				"contain check -g fs:rw:. read ./keys/id_ed25519",
				"contain check -g exec:allowlist:git -- execute git push",
				"contain check -p claude connect api.anthropic.com:443",
			},
		}},
		{defineLog, manual.Command{
			Name: "log", Usage: "log [flags] [FILE]",
			Summary: "Summarise an audit log, or with no FILE that of a live session.",
			Examples: []string{
				"contain log audit.jsonl", "contain log --report audit.jsonl",
				"contain log --follow --operation connect,execute audit.jsonl",
			},
		}},
		{defineCache, manual.Command{
			Name: "cache", Usage: "cache [list | prune | clear [DIR]]", Words: cacheActions,
			Summary:  "List the projects' caches and private directories, or remove some.",
			Examples: []string{"contain cache", "contain cache prune --days 7", "contain cache clear ~/Projects/app"},
		}},
		{defineDoctor, manual.Command{
			Name: "doctor", Usage: "doctor", Words: []string{},
			Summary:  "Try this host, and say who holds each operation. Exits 1 if a trial fails.",
			Examples: []string{"contain doctor"},
		}},
		{defineGrant, manual.Command{
			Name: "grant", Usage: "grant show A | covers A B | attenuate A B",
			Words:   []string{"show", "covers", "attenuate"},
			Summary: "Compare and narrow grants, each given as one quoted list of specs.",
			Examples: []string{
				"contain grant covers 'fs:rw:/work exec:full' 'fs:ro:/work/src'",
				"contain grant attenuate 'fs:rw:/work' 'fs:ro:/ pty:on'",
			},
		}},
		{defineCompletion, manual.Command{
			Name: "completion", Usage: "completion bash|zsh|fish", Words: manual.Shells,
			Summary:  "Print a shell's completion script.",
			Examples: []string{"source <(contain completion bash)"},
		}},
		{defineHelp, manual.Command{
			Name: "help", Usage: "help [COMMAND]", Words: []string{},
			Summary:  "Print a command's help, or the man page.",
			Examples: []string{"contain help learn", "contain help --man | man -l -"},
		}},
	}
}

func subcommandNames() (names []string) {
	for _, sub := range subcommands() {
		names = append(names, sub.Name)
	}
	return names
}

func findSubcommand(name string) (subcommand, bool) {
	for _, sub := range subcommands() {
		if sub.Name == name {
			return sub, true
		}
	}
	return subcommand{}, false
}

func (s subcommand) flagSet() (*pflag.FlagSet, action) {
	flags := pflag.NewFlagSet(s.Name, pflag.ContinueOnError)
	flags.SetInterspersed(!s.RunsCommand)
	flags.SetOutput(io.Discard)
	flags.SortFlags, flags.Usage = false, func() {}
	return flags, s.define(flags)
}
