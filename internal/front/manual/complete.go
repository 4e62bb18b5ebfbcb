package manual

import (
	"embed"
	"fmt"
	"slices"
	"strings"
)

// What a shell is to do, beside offering the candidates.
const (
	// Words: nothing more.
	Words = "words"
	// Files: complete a file name after the given prefix.
	Files = "files"
	// Program: complete the command line that starts at the given word.
	Program = "program"
)

// Completion is how the last word of a command line can go on.
type Completion struct {
	Kind       string
	Detail     string
	Candidates []string
}

// Complete is the logic of all three shells' scripts. The words follow "contain", and the last is being typed.
func Complete(commands []Command, words []string, profiles func() []string) Completion {
	typed, c, first := words[len(words)-1], commands[0], 0
	if len(words) == 1 && !strings.HasPrefix(typed, "-") {
		var names []string
		for _, c := range commands {
			names = append(names, c.Name)
		}
		return offer(typed, names)
	}
	if i := slices.IndexFunc(commands, func(c Command) bool { return c.Name == words[0] }); i >= 0 {
		c, first = commands[i], 1
	}
	operands := 0
	for i := first; i < len(words)-1; i++ {
		flag, isFlag := c.flag(words[i])
		switch {
		case isFlag && flag.Value != "" && i == len(words)-2:
			return completeValue(flag, typed, profiles)
		case isFlag && flag.Value != "":
			i++
		case c.RunsCommand && words[i] == "--":
			return Completion{Kind: Program, Detail: fmt.Sprint(i + 1)}
		case strings.HasPrefix(words[i], "-"):
		case c.RunsCommand:
			return Completion{Kind: Program, Detail: fmt.Sprint(i)}
		default:
			operands++
		}
	}
	switch {
	case strings.HasPrefix(typed, "-"):
		flags := []string{"--help"}
		for _, f := range c.Flags {
			flags = append(flags, "--"+f.Long)
		}
		return offer(typed, flags)
	case c.RunsCommand:
		return Completion{Kind: Program, Detail: fmt.Sprint(len(words) - 1)}
	case c.Name == "profiles":
		return offer(typed, profiles())
	case c.Words != nil && operands == 0:
		return offer(typed, c.Words)
	}
	return Completion{Kind: Files}
}

func (c Command) flag(word string) (Flag, bool) {
	for _, f := range c.Flags {
		if slices.Contains(f.spellings(), word) {
			return f, true
		}
	}
	return Flag{}, false
}

func completeValue(flag Flag, typed string, profiles func() []string) Completion {
	switch {
	case flag.Value == "SPEC" && (strings.HasPrefix(typed, "fs:ro:") || strings.HasPrefix(typed, "fs:rw:")):
		return Completion{Kind: Files, Detail: typed[:len("fs:ro:")]}
	case flag.Value == "SPEC":
		var stems []string
		for _, f := range Facets {
			stems = append(stems, strings.TrimRight(f.Form, "ABCDEFGHIJKLMNOPQRSTUVWXYZ[],.:"))
			if last := len(stems) - 1; stems[last] != f.Form {
				stems[last] += ":"
			}
		}
		return offer(typed, stems)
	case strings.HasSuffix(flag.Long, "profile") && !strings.ContainsAny(typed, "/."):
		return offer(typed, profiles())
	case strings.Contains(flag.Value, "FILE") || flag.Value == "DIR":
		return Completion{Kind: Files}
	case strings.Contains(flag.Value, "|"):
		return offer(typed, strings.Split(flag.Value, "|"))
	}
	return Completion{Kind: Words}
}

func offer(typed string, choices []string) Completion {
	isOther := func(choice string) bool { return !strings.HasPrefix(choice, typed) }
	return Completion{Kind: Words, Candidates: slices.DeleteFunc(slices.Clone(choices), isOther)}
}

// String is what the scripts read: the kind, the detail, then a candidate a line.
func (c Completion) String() string {
	return strings.Join(append([]string{c.Kind, c.Detail}, c.Candidates...), "\n") + "\n"
}

//go:embed scripts
var scripts embed.FS

// Shells are the shells that have a completion script.
var Shells = []string{"bash", "zsh", "fish"}

func Script(shell string) ([]byte, error) { return scripts.ReadFile("scripts/contain." + shell) }
