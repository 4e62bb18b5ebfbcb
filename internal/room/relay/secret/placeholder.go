package secret

import (
	"bytes"
	"slices"
	"strings"

	"github.com/contain/contain/internal/lib/mask"
)

// shape is what a session may know of a value. Only the shape and the length decide which bytes of a stream wait. If
// the value itself did, a session could have the host echo its guesses, and learn from each delay which was right.
type shape struct {
	// public is the length of the start that is no secret.
	public int
	// distinctive is the length of the shortest start that ordinary text does not have. A text that ends after that
	// start has been cut off within the value.
	distinctive int
	// letters are the bytes that can follow the public start.
	letters alphabet
}

// wordlikePrefixes are the public prefixes that ordinary text has too, as in "task-list", "hf_hub" or any JSON in
// base64.
var wordlikePrefixes = []string{"", "sk-", "npm_", "pypi-", "hf_", "gsk_", "xai-", jwtPrefix}

const jwtPrefix = mask.JWTPrefix

func shapeOf(value string) shape {
	prefix := mask.PublicPrefix(value)
	s := shape{public: len(prefix), distinctive: len(prefix), letters: textLetters}
	if slices.Contains(wordlikePrefixes, prefix) {
		s.distinctive = min(MinLength, len(value))
	}
	if prefix == jwtPrefix {
		s.distinctive = max(s.distinctive, strings.LastIndex(value, ".")) // an issuer's tokens all start alike
	}
	if rest := value[len(prefix):]; hexLetters.hasAll(rest) {
		s.letters = hexLetters
	} else if tokenLetters.hasAll(rest) {
		s.letters = tokenLetters
	}
	return s
}

// alphabet is one of a few fixed sets of bytes, so that it tells next to nothing of a value.
type alphabet uint8

const (
	hexLetters alphabet = iota
	tokenLetters
	textLetters
)

func (a alphabet) has(c byte) bool {
	isDigit := '0' <= c && c <= '9'
	switch a {
	case hexLetters:
		return isDigit || 'a' <= c && c <= 'f' || c == '-'
	case tokenLetters:
		return isDigit || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || strings.IndexByte("_.+/=~-", c) >= 0
	}
	return c >= ' '
}

func (a alphabet) hasAll(text string) bool {
	return !slices.ContainsFunc([]byte(text), func(c byte) bool { return !a.has(c) })
}

// firstUnfinished returns the first index from which data has the shape of an unfinished value, or len(data).
func (p pair) firstUnfinished(data []byte) int {
	prefix, earliest := p.value[:p.public], max(0, len(data)-len(p.value)+1)
	word := len(data)
	for word > earliest && p.letters.has(data[word-1]) {
		word--
	}
	for at := max(earliest, word-len(prefix)); at < len(data); at++ {
		if bytes.HasPrefix(data[at:], prefix) || bytes.HasPrefix(prefix, data[at:]) {
			return at
		}
	}
	return len(data)
}
