package report

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func awkwardWords() []string {
	pieces := append(
		strings.Split("a7é-=~'\"\\$`%*?[]{}!#&;|<>() \t\n\r\x1b\x01\x7f\u009b\u202e\ufffd", ""),
		"\xff",
		"\xc3",
		"$(echo)",
		`\n`,
		"%s",
	)
	random := rand.New(rand.NewPCG(1, 1))
	words := append([]string{""}, pieces...)
	for range 300 {
		var word strings.Builder
		for range 2 + random.IntN(5) {
			word.WriteString(pieces[random.IntN(len(pieces))])
		}
		words = append(words, word.String())
	}
	return words
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf) })
}

func TestShellReadsBackWhatWasQuoted(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("this host lacks bash")
	}
	byShell := map[string][]string{}
	for _, word := range awkwardWords() {
		assert.True(t, isPrintable(Quote(word)), "%q", word)
		// A final newline needs $'...', which older versions of dash lack.
		if !strings.HasSuffix(word, "\n") {
			byShell["/bin/sh"] = append(byShell["/bin/sh"], word)
		}
		byShell["bash"] = append(byShell["bash"], word)
	}
	for shell, words := range byShell {
		cmd := exec.CommandContext(t.Context(), shell, "-c", `printf '%s\000' `+QuoteAll(words))
		cmd.Dir = t.TempDir()
		output, err := cmd.Output()
		require.NoError(t, err, shell)
		assert.Equal(t, words, strings.Split(strings.TrimSuffix(string(output), "\x00"), "\x00"), shell)
	}
	assert.Equal(t, "fs:ro:/home/u/a-b.txt", Quote("fs:ro:/home/u/a-b.txt"))
}

func TestEscapeSpellsOutOnlyWhatATerminalWouldActOn(t *testing.T) {
	for text, want := range map[string]string{
		`café "日本" it's`: `café "日本" it's`,
		"\x1b[2J\r\n":    `\x1b[2J\r\n`,
		"\u009b\u202e":   `\u009b\u202e`,
		"\xff\x7f":       `\xff\x7f`,
	} {
		assert.Equal(t, want, Escape(text))
	}
	for _, word := range awkwardWords() {
		assert.True(t, isPrintable(Escape(word)), "%q", word)
	}
}

func TestClosest(t *testing.T) {
	choices := []string{"grant", "profile", "go", "git"}
	for word, want := range map[string]string{
		"grnat": "grant", "profil": "profile", "gti": "git", "python": "", "": "",
	} {
		assert.Equal(t, want, Closest(word, choices), word)
	}
}
