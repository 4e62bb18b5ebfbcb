package advice

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/settings"
)

// command is the user's own command line. Unlike a denial, a contained program cannot choose what it says.
type command []string

// isAmong reports whether a word is in a list that spaces separate.
func isAmong(word, list string) bool {
	for each := range strings.FieldsSeq(list) {
		if each == word {
			return true
		}
	}
	return false
}

// mentions reports whether an argument has the text as a whole word or path.
func (c command) mentions(text string) bool {
	isWordy := func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
	return text != "" && slices.ContainsFunc(c, func(arg string) bool {
		pieces := strings.Split(arg, text)
		for i := 1; i < len(pieces); i++ {
			before, after := pieces[i-1], pieces[i]
			if strings.TrimRightFunc(before, isWordy) == before && strings.TrimLeftFunc(after, isWordy) == after {
				return true
			}
		}
		return false
	})
}

func (c command) mentionsAny(list string) bool {
	return slices.ContainsFunc(strings.Fields(list), c.mentions)
}

// hasArgument reports whether an argument, or an option's value, is a path at or beneath this one.
func (c command) hasArgument(path string) bool {
	return slices.ContainsFunc(c, func(arg string) bool {
		if _, value, isOption := strings.Cut(arg, "="); isOption && !strings.Contains(arg, " ") {
			arg = value
		}
		return resolve.Within(arg, path)
	})
}

const (
	shells   = "sh bash dash zsh ksh ash"
	builtins = "[ cd echo false kill printf pwd test true"
)

var (
	quoted = settings.Pattern(`'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?s:<<.*)|(?m:(?:^|\s)#.*)`)
	// firstWords finds the name of each simple command.
	firstWords = settings.Pattern(`(?:^|[;&|(\n])(?:\s*(?:(?:then|do|else|elif|if|while|until|exec|!|\{)\s|` +
		`\w+=[^\s(;]*\s))*\s*([\w./+-]+=?)`)
)

// scriptWords returns what a script that is given with sh -c would run, as far as can be told without running it.
func (c command) scriptWords() (words []string) {
	isScriptOption := func(arg string) bool { return strings.HasPrefix(arg, "-") && strings.HasSuffix(arg, "c") }
	at := slices.IndexFunc(c, isScriptOption)
	if at < 1 || at+1 == len(c) || !isAmong(filepath.Base(c[0]), shells) {
		return nil
	}
	for _, found := range firstWords().FindAllStringSubmatch(quoted().ReplaceAllString(c[at+1], "''"), -1) {
		if word := found[1]; !isAmong(word, builtins) && !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return words
}

// findProgram returns the canonical file that a command's name stands for, or "".
func (s *Site) findProgram(name string) string {
	if strings.Contains(name, "/") && !filepath.IsAbs(name) {
		name = filepath.Join(s.Dir, name)
	}
	file, err := exec.LookPath(name)
	if err != nil {
		return ""
	}
	return resolve.Canonical(file)
}
