// Package report prints records, and keeps text from a contained program from acting on a terminal or a shell.
package report

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/contain/contain/esauth"
)

// WouldDeny is what a denial is called when nothing enforced it.
const WouldDeny = "Observed — Policy Would Deny"

func isHazard(r rune) bool { return r == utf8.RuneError || !unicode.IsGraphic(r) }

// NewTable returns a writer that aligns tab-separated columns once it is flushed.
func NewTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// Escape makes text safe to print: control characters, direction marks and bytes that are not UTF-8 are spelled out.
func Escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if isHazard(r) {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}

// EscapeLine is Escape for a line of a file, whose tabs stay.
func EscapeLine(line string) string {
	pieces := strings.Split(line, "\t")
	for i := range pieces {
		pieces[i] = Escape(pieces[i])
	}
	return strings.Join(pieces, "\t")
}

// Quote returns a word that is safe to print, and that a POSIX shell reads back as the given text.
func Quote(word string) string {
	isSpecial := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-+./:,@=", r)
	}
	switch {
	case word != "" && word[0] != '=' && !strings.ContainsFunc(word, isSpecial):
		return word
	case !strings.ContainsFunc(word, isHazard):
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	var octal strings.Builder
	for i, b := range []byte(word) {
		if b >= utf8.RuneSelf || isSpecial(rune(b)) || i == 0 && b == '-' {
			fmt.Fprintf(&octal, `\%03o`, b)
		} else {
			octal.WriteByte(b)
		}
	}
	if strings.HasSuffix(word, "\n") {
		return "$'" + octal.String() + "'" // a substitution would drop the newline; dash lacks this form
	}
	return `"$(printf '` + octal.String() + `')"`
}

func QuoteAll[Word ~string](words []Word) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(string(word))
	}
	return strings.Join(quoted, " ")
}

// Shorten keeps the ends of a long name.
func Shorten(text string, most int) string {
	runes := []rune(text)
	if len(runes) <= most {
		return text
	}
	return string(runes[:most/2]) + "…" + string(runes[len(runes)-most/2+1:])
}

// Count puts a number before a noun.
func Count[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Style is whether text is coloured. The zero value is plain.
type Style struct{ coloured bool }

// StyleFor colours only a terminal, and only if NO_COLOR and TERM allow it.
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

func (s Style) Caution(text string) string { return s.paint("1;33", text) }

// Good marks what works, or is allowed.
func (s Style) Good(text string) string { return s.paint("32", text) }

// Patch makes a patch safe to show on a terminal, in colour.
func (s Style) Patch(patch string) string {
	var text strings.Builder
	for line := range strings.Lines(patch) {
		shown := EscapeLine(strings.TrimSuffix(line, "\n"))
		if code := map[byte]string{'+': "32", '-': "31", '@': "36", 'd': "1"}[line[0]]; code != "" {
			shown = s.paint(code, shown)
		}
		text.WriteString(shown + "\n")
	}
	return text.String()
}

// Effects puts the counts of changed files into words.
func Effects(added, modified, deleted, renamed int) string {
	return nonZero([]int{added, modified, deleted, renamed}, "added", "modified", "deleted", "renamed")
}

// Changes words what a session has changed. It returns "" for no change.
func Changes(c *esauth.Changes) string {
	var parts []string
	if files := Effects(c.Added, c.Modified, c.Deleted, c.Renamed); files != "" {
		parts = append(parts, "files: "+files)
	} else if c.Directories > 0 && c.Git == nil {
		parts = append(parts, "only directories changed")
	}
	if c.Git != nil {
		parts = append(parts, "git: "+strings.Join(c.Git, ", "))
	}
	return strings.Join(parts, "; ")
}

// nonZero lists each count that is not zero, with its label.
func nonZero[N int | uint64](counts []N, labels ...string) string {
	var parts []string
	for i, n := range counts {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, labels[i]))
		}
	}
	return strings.Join(parts, ", ")
}

// Closest returns the choice that a word is most likely a mistyping of, or "".
func Closest(word string, choices []string) string {
	best, limit := "", min(3, 1+len(word)/3)
	for _, choice := range choices {
		if len(word) > len(choice)+limit {
			continue
		}
		if d := distance(word, choice); d <= limit {
			best, limit = choice, d-1
		}
	}
	return best
}

// distance counts the insertions, deletions, changes and swaps between two words.
func distance(a, b string) int {
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			if i == 0 || j == 0 {
				cost[i][j] = i + j
				continue
			}
			change := cost[i-1][j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			cost[i][j] = min(change, cost[i-1][j]+1, cost[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				cost[i][j] = min(cost[i][j], cost[i-2][j-2]+1)
			}
		}
	}
	return cost[len(a)][len(b)]
}
