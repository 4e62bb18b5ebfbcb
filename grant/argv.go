package grant

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/google/shlex"
)

// wordSeparator joins a command line into one comparable string. No spec contains it.
const wordSeparator = "\x00"

// parseArgv splits a command line and returns its words, joined by wordSeparator.
func parseArgv(line string) (string, error) {
	words, err := splitWords(line)
	if err != nil {
		return "", fmt.Errorf("the command line is unfinished (%w); close the quote or double the backslash", err)
	}
	// shlex drops comments, which would grant a line other than the one written.
	// It drops nothing once each "#" is a NUL, so a comment makes the splits differ.
	disguise := func(text string) string { return strings.ReplaceAll(text, "#", "\x00") }
	whole, err := splitWords(disguise(line))
	if err != nil || !slices.EqualFunc(words, whole, func(a, b string) bool { return disguise(a) == b }) {
		return "", errors.New(`a word starts with "#", which would begin a comment; put it in single quotes`)
	}
	if len(words) == 0 || words[0] == "" {
		return "", errors.New("the program name is empty; start the command line with the program")
	}
	return strings.Join(words, wordSeparator), nil
}

// splitWords is shlex.Split for any bytes. shlex replaces what is not UTF-8,
// so each byte passes through it as a rune of its own.
func splitWords(line string) ([]string, error) {
	runes := make([]rune, len(line))
	for i := range len(line) {
		runes[i] = rune(line[i])
	}
	words, err := shlex.Split(string(runes))
	if err != nil {
		return nil, err
	}
	for i, word := range words {
		raw := make([]byte, 0, len(word))
		for _, r := range word {
			raw = append(raw, byte(r))
		}
		words[i] = string(raw)
	}
	return words, nil
}

// joinArgv writes a line that parseArgv and a POSIX shell both split into words.
func joinArgv(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if word == "" || strings.ContainsFunc(word, needsQuotes) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("%+,-./:=@_", r)
}
