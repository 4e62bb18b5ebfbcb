package manual

import (
	"embed"
	"fmt"
	"slices"
	"strings"
)

// completion is what the scripts read: what to do, a detail, and then a candidate a line. What to do is one of:
//   - "words": only offer the candidates;
//   - "files": complete a file name after the prefix in the detail;
//   - "program": complete the command line that starts at the word whose index is the detail.
func completion(kind string, detail any, candidates ...string) string {
	return strings.Join(append([]string{kind, fmt.Sprint(detail)}, candidates...), "\n") + "\n"
}

// Complete is the logic of all three shells' scripts. The words follow "contain", and the last is being typed.
func Complete(commands []Command, words []string, profiles func() []string) string {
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
		at := slices.IndexFunc(c.Flags, func(f Flag) bool { return slices.Contains(f.spellings(), words[i]) })
		takesValue := at >= 0 && c.Flags[at].Value != ""
		switch {
		case takesValue && i == len(words)-2:
			return completeValue(c.Flags[at], typed, profiles)
		case takesValue:
			i++
		case c.RunsCommand && words[i] == "--":
			return completion("program", i+1)
		case strings.HasPrefix(words[i], "-"):
		case c.RunsCommand:
			return completion("program", i)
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
		return completion("program", len(words)-1)
	case c.Name == "profiles":
		return offer(typed, profiles())
	case c.Words != nil && operands == 0:
		return offer(typed, c.Words)
	}
	return completion("files", "")
}

func completeValue(flag Flag, typed string, profiles func() []string) string {
	switch {
	case flag.Value == "SPEC" && (strings.HasPrefix(typed, "fs:ro:") || strings.HasPrefix(typed, "fs:rw:")):
		return completion("files", typed[:len("fs:ro:")])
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
		return completion("files", "")
	case strings.Contains(flag.Value, "|"):
		return offer(typed, strings.Split(flag.Value, "|"))
	}
	return completion("words", "")
}

func offer(typed string, choices []string) string {
	isOther := func(choice string) bool { return !strings.HasPrefix(choice, typed) }
	return completion("words", "", slices.DeleteFunc(slices.Clone(choices), isOther)...)
}

//go:embed scripts
var scripts embed.FS

// Shells are the shells that have a completion script.
var Shells = []string{"bash", "zsh", "fish"}

func Script(shell string) ([]byte, error) { return scripts.ReadFile("scripts/contain." + shell) }
