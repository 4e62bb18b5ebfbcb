package main

import (
	"io"

	"github.com/contain/contain/internal/convenience/manual"
	"github.com/spf13/pflag"
)

// subcommand is one way to call contain. Help, the man page and completion
// are made from these.
type subcommand struct {
	name     string
	usage    string
	summary  string
	examples []string
	// words are what may come first after it, for completion.
	words []string
	// runsCommand says that a command line follows, at whose first word the flags end.
	runsCommand bool
	// define adds the flags, and returns what to do once they are parsed.
	define func(*pflag.FlagSet) action
}

type action func(args []string) error

// subcommands lists them all. The first is meant if none is named.
func subcommands() []subcommand {
	return []subcommand{
		{
			name: "run", usage: "[run] [flags] -- COMMAND [ARG...]", runsCommand: true, define: defineRun,
			summary: "Run a command under a grant. What is not granted is denied.",
			examples: []string{
				"contain --grant fs:rw:. --grant exec:full -- make",
				"contain -p go -g fs:rw:. -- go test ./...",
				"contain -g fs:ro:. -g net:connect:example.com:443 -- curl https://example.com",
				"contain -g fs:ro:. -g exec:allowlist:git -- sh -c 'git log | git shortlog'",
			},
		},
		{
			name: "profiles", usage: "profiles [NAME|FILE]", define: defineProfiles,
			summary: "List the profiles, or show one.",
			examples: []string{
				"contain profiles",
				"contain profiles go",
			},
		},
		{
			name: "learn", usage: "learn [-o FILE] [flags] -- COMMAND [ARG...]", runsCommand: true, define: defineLearn,
			summary:  "Run a trusted command unenforced, and write a profile that allows it.",
			examples: []string{"contain learn -o ~/build.toml -- make", "contain -p ~/build.toml -- make"},
		},
		{
			name: "check", usage: "check [flags] OPERATION TARGET...", words: operationNames(), define: defineCheck,
			summary: "Say what policy would decide, and why. Exits 0 for allow and 1 for deny.",
			examples: []string{
				"contain check -g fs:rw:. read ./keys/id_ed25519",
				"contain check -g exec:allowlist:git -- execute git push",
				"contain check -p claude connect api.anthropic.com:443",
			},
		},
		{
			name: "log", usage: "log [flags] FILE", define: defineLog,
			summary:  "Summarise an audit log by session and operation.",
			examples: []string{"contain log audit.jsonl", "contain log --list --outcome blocked audit.jsonl"},
		},
		{
			name: "doctor", usage: "doctor", words: []string{}, define: defineDoctor,
			summary:  "Try this host, and say who holds each operation. Exits 1 if a trial fails.",
			examples: []string{"contain doctor"},
		},
		{
			name: "grant", words: []string{"show", "covers", "attenuate"}, usage: "grant show A | covers A B | attenuate A B", define: defineGrant,
			summary: "Compare and narrow grants, each given as one quoted list of specs.",
			examples: []string{
				"contain grant covers 'fs:rw:/work exec:full' 'fs:ro:/work/src'",
				"contain grant attenuate 'fs:rw:/work' 'fs:ro:/ pty:on'",
			},
		},
		{
			name: "completion", usage: "completion bash|zsh|fish", words: manual.Shells, define: defineCompletion,
			summary:  "Print a shell's completion script.",
			examples: []string{"source <(contain completion bash)"},
		},
		{
			name: "help", usage: "help [COMMAND]", words: []string{}, define: defineHelp,
			summary:  "Print a command's help, or the man page.",
			examples: []string{"contain help learn", "contain help --man | man -l -"},
		},
	}
}

func subcommandNames() (names []string) {
	for _, sub := range subcommands() {
		names = append(names, sub.name)
	}
	return names
}

func findSubcommand(name string) (subcommand, bool) {
	for _, sub := range subcommands() {
		if sub.name == name {
			return sub, true
		}
	}
	return subcommand{}, false
}

func (s subcommand) flagSet() (*pflag.FlagSet, action) {
	flags := pflag.NewFlagSet(s.name, pflag.ContinueOnError)
	flags.SetInterspersed(!s.runsCommand)
	flags.SetOutput(io.Discard)
	flags.SortFlags, flags.Usage = false, func() {}
	return flags, s.define(flags)
}
