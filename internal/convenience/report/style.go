package report

import (
	"os"

	"golang.org/x/term"
)

// Style is whether text is coloured. The zero value is plain.
type Style struct{ coloured bool }

// StyleFor colours only a terminal, and not one whose user has asked otherwise.
func StyleFor(f *os.File) Style {
	return Style{os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(f.Fd()))}
}

func (s Style) paint(code, text string) string {
	if !s.coloured {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// Bad marks an error or a denial.
func (s Style) Bad(text string) string { return s.paint("1;31", text) }

// Caution marks a warning.
func (s Style) Caution(text string) string { return s.paint("1;33", text) }

// Good marks what works, or is allowed.
func (s Style) Good(text string) string { return s.paint("32", text) }
